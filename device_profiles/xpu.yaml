# Read from source. This profile has not met real hardware.
schema: 1
name: xpu
description: Intel GPUs, with PyTorch's own XPU kernels
device_type: xpu
hardware: {build: xpu}

details:
  runtime: torch.version.xpu
  driver: properties.driver_version
  architecture: properties.architecture

switches:
  torch.backends.mkldnn.allow_tf32: false

cpu_fallback: warns
environment:
  # Without it the backend warns once in a process, and names no operator.
  PYTORCH_DEBUG_XPU_FALLBACK: "1"

unsupported:
  - dtype: [float64, complex128]
    when: {lacks: float64}
    reason: This GPU has no float64 arithmetic.
  - {dtype: bfloat16, when: {lacks: bfloat16}, reason: This GPU has no bfloat16 arithmetic.}

# The backend's list names ATen kernels. These are the operators that call them.
fallbacks:
  - to: cpu
    op: [cholesky_inverse, cholesky_solve, hash_tensor, linalg.cholesky*, linalg.eig*,
         linalg.ldl_*, linalg.lstsq, linalg.lu, lu_unpack, matrix_exp, ormqr, triangular_solve]
    basis: source
    reason: The backend lists its kernel among those that always run on the CPU.
  - to: cpu
    op: [svd, svd_lowrank, pca_lowrank, pinverse, norm, linalg.svd*, linalg.pinv, linalg.cond,
         linalg.norm, linalg.matrix_norm, linalg.matrix_rank]
    basis: source
    reason: The backend computes singular values on the CPU.
  - to: cpu
    op: [lu, lu_solve, linalg.lu_factor*, linalg.lu_solve]
    check: opinfo.gradients
    basis: source
    reason: The gradient calls lu_unpack, which the backend runs on the CPU.

conventions:
  renorm_epsilon:
    - {value: add-1e-7, basis: source}
    - value: add-machine-epsilon
      op: [nn.functional.embedding, nn.functional.embedding_bag]
      basis: source
  normalize_epsilon: {value: underflows, dtype: float16, basis: source}
  # Nothing is known of these two, so they are as on the CPU. An exact device passes either way.
  square_range: {value: unscaled, basis: assumed}
  centring: {value: scale-first, basis: assumed}
  lerp_form:
    - {value: [two-sided-fused, two-sided-unfused], basis: source}
    - {value: two-sided-fused, mode: eager, basis: source, note: Built with -ffp-contract=fast.}
    - value: [one-sided-fused, one-sided-unfused]
      op: _foreach_lerp
      check: [arithmetic.form_with_scalar, arithmetic.end_points]
      mode: [compiled, dynamic]
      when: {backend: inductor, torch: "<2.14"}
      basis: source
