schema: 1
name: xpu
extends: xpu
device_type: sim
setup: simdevice.vendors:xpu
