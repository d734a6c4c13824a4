# Starts in half the time, since it does not load Dynamo.
schema: 1
name: sim
extends: sim.yaml
environment: {SIM_COMPILER: "off"}
compile: false
