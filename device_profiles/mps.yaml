# Read from source. This profile has not met real hardware.
schema: 1
name: mps
description: Apple GPUs, through Metal
device_type: mps
cpu_fallback: warns

details:
  runtime: platform.platform()

environment:
  PYTORCH_MPS_FAST_MATH: "0"

unsupported:
  - {dtype: [float64, complex128], reason: Metal has no float64.}

conventions:
  renorm_epsilon: {value: add-1e-7, basis: source}
  normalize_epsilon: {value: underflows, dtype: float16, basis: source}
  # Nothing is known of these two, so they are as on the CPU. An exact device passes either way.
  square_range: {value: unscaled, basis: assumed}
  centring: {value: scale-first, basis: assumed}
  subnormals: {value: flushed, basis: assumed}
  lerp_form: {value: [one-sided-fused, one-sided-unfused], mode: eager, basis: source}
