schema: 1
name: lazy
extends: cpu
description: PyTorch's lazy tensors, run by TorchScript
device_type: lazy
imports: torch._lazy.ts_backend
setup: torch._lazy.ts_backend:init
compile: false

fallbacks:
  - {to: cpu, basis: measured, reason: An operator with no lowering runs eagerly on the CPU.}
