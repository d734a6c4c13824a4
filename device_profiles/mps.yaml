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
  # By the list of dtypes in PyTorch's c10/metal/common.h.
  - {dtype: [float8_e5m2, "float8_*fnuz", float4_e2m1fn_x2], reason: The backend has no such format.}
  - {dtype: float8_e4m3fn, when: {torch: "<2.15"}, reason: The backend has no such format.}
  - {dtype: float8_e8m0fnu, when: {torch: "<2.16"}, reason: The backend has no such format.}
  - {dtype: [uint16, uint32, uint64], when: {torch: "<2.9"}, reason: The backend has no such dtype.}

# MPSFallback.mm sends these to the CPU, whatever PYTORCH_ENABLE_MPS_FALLBACK says.
fallbacks:
  - to: cpu
    op: [nn.functional.embedding, nn.functional.embedding_bag]
    check: [max_norm.*, founding.*, opinfo.*, empties.*, derivatives.*, invalid_calls.*]
    basis: source
    reason: With max_norm it calls embedding_renorm_, which PyTorch runs on the CPU.
  - &svd
    to: cpu
    op: [linalg.pinv, linalg.svd, pca_lowrank, pinverse, svd, svd_lowrank]
    when: {torch: "<2.16"}
    basis: source
    reason: It calls linalg_svd, which PyTorch runs on the CPU.
  - {<<: *svd, op: linalg.lstsq, check: ["*.*gradient*", "*.*backward*"]}

conventions:
  renorm_epsilon: {value: add-1e-7, basis: source}
  normalize_epsilon: {value: underflows, dtype: float16, basis: source}
  # Nothing is known of these two, so they are as on the CPU. An exact device passes either way.
  square_range: {value: unscaled, basis: assumed}
  centring: {value: scale-first, basis: assumed}
  subnormals: {value: flushed, basis: assumed}
  lerp_form: {value: [one-sided-fused, one-sided-unfused], mode: eager, basis: source}

# By native_functions.yaml in torch 2.11, 2.13 and 2.16.
unsupported_capabilities:
  sparse: The backend lacks some kernels for COO tensors, and nearly all for compressed ones.
