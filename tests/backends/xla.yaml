schema: 1
name: xla
extends: cpu
description: torch-xla, on XLA's CPU runtime
device_type: xla
imports: torch_xla
environment: {PJRT_DEVICE: CPU, TPU_SKIP_MDS_QUERY: "1", ENABLE_RUNTIME_UPTIME_TELEMETRY: "0"}
compile: {backend: openxla}
