schema: 1
name: sim
extends: cpu
device_type: sim
imports: [simdevice]
setup: simdevice:start
compile: {backend: sim}
