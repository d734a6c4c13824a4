schema: 1
name: mps
extends: mps
device_type: sim
setup: simdevice.vendors:mps
