# The exhaustive level in miniature.
schema: 1
name: sim
extends: sim.yaml
setup: simdevice.miniature:start
