schema: 1
name: sim
extends: cpu
device_type: sim
imports: [simdevice]
setup: simdevice:start
compile: {backend: sim}

# Graphs run the eager kernels, so what the CPU declares for Inductor does not hold here.
conventions:
  lerp_form: {value: [two-sided-fused, two-sided-unfused], note: as the host's vector unit has it}
