schema: 1
name: cpu
description: PyTorch's own CPU kernels, and Inductor's C++ backend
device_type: cpu

conventions:
  renorm_epsilon: {value: add-1e-7, basis: measured}
  normalize_epsilon: {value: underflows, basis: measured, dtype: float16}
  square_range: {value: unscaled, basis: measured}
  centring: {value: scale-first, basis: measured}
