schema: 1
name: sim
extends: sim.yaml
imports: [model_faults]
setup: model_faults:start
