schema: 1
name: rocm
extends: rocm
device_type: sim
setup: simdevice.vendors:rocm
