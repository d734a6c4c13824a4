# Read from source. This profile has not met real hardware.
schema: 1
name: npu-a5
extends: npu
description: Huawei's Ascend A5 (950), through torch-npu
hardware: {chip: Ascend950*}

# The dynamic cases run under `default`, with group autotuning off, and again with it on.
environment: {INDUCTOR_ASCEND_SYMBOLIC_GROUP_AUTOTUNE: "0"}
configurations:
  group-autotune:
    mode: dynamic
    environment: {INDUCTOR_ASCEND_SYMBOLIC_GROUP_AUTOTUNE: "1"}

fallbacks:
  - to: simt_only
    rule: require
    op: [argmax, argmin, max, min, var, std, var_mean]
    mode: dynamic
    when: {versions: {torch_npu: ">=2.9.0.post6,<2.9.1"}}
    basis: source
    reason: These releases keep dynamic index and Welford reductions off the tuned template.

conventions:
  renorm_epsilon:
    - {value: floor, basis: source}
    - value: add-1e-7
      op: renorm
      mode: [compiled, dynamic]
      when: {backend: inductor}
      basis: source
      note: Inductor uses PyTorch's own decomposition.
  lerp_form: {value: [signed-fused, signed-unfused], mode: eager, basis: source}
