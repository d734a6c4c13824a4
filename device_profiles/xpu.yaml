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

# Every Intel GPU has bfloat16, even one without the instructions that convert it.
unsupported:
  - dtype: [float64, complex128]
    when: {lacks: float64}
    reason: This GPU has no float64 arithmetic.
  - dtype: [float8_e4m3fnuz, float8_e5m2fnuz]
    mode: [compiled, dynamic]
    when: {backend: inductor}
    reason: Triton has these formats only for AMD's GPUs.
  # By CopyKernel.cpp in the release branches of torch-xpu-ops.
  - dtype: [float8_e8m0fnu, float4_e2m1fn_x2]
    when: {torch: "<2.10"}
    reason: The backend cannot copy this format.

fallbacks:
  # Written by `python -m tools.fallbacks`, from the list in XPUFallback.cpp of torch-xpu-ops: its
  # release branches 2.8 to 2.14, and for 2.15 its main branch.
  - <<: &derived
      to: cpu
      basis: source
      reason: "It calls a kernel that the backend lists among those that run on the CPU."
    op: [cholesky_inverse, cholesky_solve, linalg.cholesky, linalg.cholesky_ex, linalg.cond,
         linalg.eig, linalg.eigh, linalg.eigvals, linalg.eigvalsh, linalg.ldl_factor,
         linalg.ldl_factor_ex, linalg.ldl_solve, linalg.lstsq, linalg.lu, linalg.matrix_norm,
         linalg.matrix_rank, linalg.norm, linalg.pinv, linalg.svd, linalg.svdvals, lu_unpack,
         matrix_exp, norm, ormqr, pca_lowrank, pinverse, svd, svd_lowrank, triangular_solve]
  - <<: *derived
    check: ["*.*gradient*", "*.*backward*"]
    op: [linalg.lu_solve, lu_solve]
  - <<: *derived
    when: {torch: "<2.11"}
    op: [__rmatmul__, dot, inner, linalg.vecdot, matmul, optim.LBFGS, tensordot, vdot]
  - <<: *derived
    when: {torch: "<2.12"}
    op: [linalg.solve_triangular]
  - <<: *derived
    when: {torch: "<2.14"}
    op: [cholesky]
  - <<: *derived
    when: {torch: "<2.15"}
    op: [geqrf, linalg.householder_product, linalg.qr, qr]
  - <<: *derived
    when: {torch: "<2.9"}
    op: [linalg.inv, linalg.inv_ex, linalg.matrix_power, linalg.tensorinv]
  - <<: *derived
    when: {torch: ">=2.9"}
    op: [hash_tensor]
  # The list has these too, but the torch that was traced does not.
  - <<: *derived
    when: {torch: ">=2.14"}
    op: [linalg.matrix_sqrth, linalg.polar]

  # These have kernels, which copy their operands to the CPU.
  - to: cpu
    op: [linalg.det, linalg.inv, linalg.inv_ex, linalg.lu_factor, linalg.lu_factor_ex,
         linalg.matrix_power, linalg.slogdet, linalg.solve, linalg.solve_ex, linalg.tensorinv,
         linalg.tensorsolve, logdet, lu]
    when: {torch: ">=2.9"}
    basis: source
    reason: The backend computes the LU factors of a single matrix on the CPU.
  - to: cpu
    op: [geqrf, linalg.qr, qr]
    when: {torch: ">=2.15"}
    basis: source
    reason: The backend's kernel for geqrf runs on the CPU.
  - to: cpu
    op: mode
    basis: source
    reason: The backend finds the mode of more than 512 elements on the CPU.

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

# By ScaledBlas.cpp in PyTorch, and mha_fwd.cpp in torch-xpu-ops. XCCL has every collective.
unsupported_capabilities:
  block_scales: Only recent releases take a scale for each block of 128 terms.
  mx_scales: &swizzled The kit swizzles these scales, as only NVIDIA's kernels take them.
  nvfp4_scales: *swizzled
  flash_attention: Only Ponte Vecchio and Battlemage have it, and only in builds with SYCL-TLA.
