schema: 1
name: cuda
description: NVIDIA GPUs, and Inductor's Triton backend
device_type: cuda

conventions:
  renorm_epsilon: {value: add-1e-7, basis: measured}
  normalize_epsilon: {value: underflows, dtype: float16, basis: measured}
  square_range: {value: unscaled, basis: measured}
