# Read from source. This profile has not met real hardware.
schema: 1
name: npu
description: Huawei Ascend chips before A5, through torch-npu
device_type: npu
hardware: {except_chip: Ascend950*}
same_release_as_torch: torch-npu
imports: torch_npu

details:
  torch_npu: torch_npu.__version__
  runtime: torch_npu.npu.utils.get_cann_version(CANN)
  driver: torch_npu.npu.utils.get_cann_version(DRIVER)

switches:
  torch.npu.matmul.allow_hf32: false
  torch.npu.conv.allow_hf32: false

cpu_fallback: warns
fallback_warning: Now this kernel is running on CPU  # of sinc, gcd and others, with an old CANN
environment:
  # Either of these would mute the warning of a fallback.
  TORCH_NPU_WARNING_DISABLE: "0"
  RANK: "0"

unsupported:
  - {dtype: [float64, complex128], reason: Ascend chips have no float64 arithmetic.}
  - {dtype: bfloat16, when: {lacks: bfloat16}, reason: This chip has no bfloat16 arithmetic.}
  - {dtype: "float8_*fnuz", reason: Ascend chips have no such format.}
  - dtype: [float8_e4m3fn, float8_e5m2, float8_e8m0fnu, float4_e2m1fn_x2]
    when: {chip: [Ascend310*, Ascend910*]}
    reason: Ascend chips before A5 have no floats of fewer than 16 bits.
  # By ScaledMmKernelNpuOpApi.cpp in op-plugin.
  - check: scaled_products.scale_result
    dtype: [float8_e4m3fn, float8_e5m2]
    reason: The backend refuses scale_result, and an 8-bit result.
  # By ProcessGroupHCCL.cpp in torch-npu, which widens these only for all_reduce and reduce.
  - op: [reduce_scatter, reduce_scatter_tensor]
    dtype: [uint8, bool]
    reason: HCCL reduces no unsigned bytes.

fallbacks:
  # Written by `python -m tools.fallbacks`, from npu_native_functions_by_codegen.yaml in each wheel
  # of torch-npu from 2.8.0 to 2.14.0.
  - <<: &derived
      to: cpu
      basis: source
      reason: "It calls an overload for which this release of torch-npu has no kernel."
    op: [_batch_norm_with_update, _foreach_lgamma, _native_batch_norm_legit, _segment_reduce,
         cauchy, cholesky, cholesky_inverse, cholesky_solve, conj_physical, copysign, digamma,
         fft.ihfft2, fft.ihfftn, fmax, fmin, frexp, geometric, geqrf, hash_tensor, heaviside, hypot,
         i0, igamma, igammac, index_reduce, lcm, lgamma, linalg.cholesky_ex, linalg.det, linalg.eig,
         linalg.eigh, linalg.eigvals, linalg.eigvalsh, linalg.householder_product, linalg.inv,
         linalg.inv_ex, linalg.ldl_factor, linalg.ldl_factor_ex, linalg.ldl_solve, linalg.lstsq,
         linalg.lu, linalg.lu_factor, linalg.lu_factor_ex, linalg.lu_solve, linalg.matrix_power,
         linalg.matrix_rank, linalg.pinv, linalg.slogdet, linalg.solve, linalg.solve_ex,
         linalg.tensorinv, linalg.tensorsolve, log_normal, logcumsumexp, logdet, lu, lu_solve,
         lu_unpack, matrix_exp, mode, mvlgamma, nextafter, nn.functional.fractional_max_pool2d,
         nn.functional.fractional_max_pool3d, nn.functional.huber_loss,
         nn.functional.multi_margin_loss, nonzero_static, ormqr, polygamma, scatter,
         signal.windows.kaiser, special.airy_ai, special.bessel_j0, special.bessel_j1,
         special.bessel_y0, special.bessel_y1, special.chebyshev_polynomial_t,
         special.chebyshev_polynomial_u, special.chebyshev_polynomial_v,
         special.chebyshev_polynomial_w, special.entr, special.erfcx, special.hermite_polynomial_h,
         special.hermite_polynomial_he, special.i0e, special.i1, special.i1e,
         special.laguerre_polynomial_l, special.legendre_polynomial_p, special.log_ndtr,
         special.modified_bessel_i0, special.modified_bessel_i1, special.modified_bessel_k0,
         special.modified_bessel_k1, special.ndtri, special.polygamma,
         special.scaled_modified_bessel_k0, special.scaled_modified_bessel_k1,
         special.shifted_chebyshev_polynomial_t, special.shifted_chebyshev_polynomial_u,
         special.shifted_chebyshev_polynomial_v, special.shifted_chebyshev_polynomial_w,
         special.spherical_bessel_j0, special.xlog1py, special.zeta]
  - <<: *derived
    check: ["*.*gradient*", "*.*backward*"]
    op: [nn.functional.embedding_bag, nn.functional.multilabel_margin_loss, nn.functional.pdist,
         sgn]
  - <<: *derived
    op: [nn.FractionalMaxPool2d, nn.FractionalMaxPool3d, nn.HuberLoss, nn.MultiMarginLoss]
  - <<: *derived
    check: overloads.*
    op: [beta, binomial, fake_quantize_per_channel_affine, fake_quantize_per_tensor_affine, gamma,
         nn.utils.weight_norm, poisson]
  - <<: *derived
    check: modules.gradients
    op: nn.MultiLabelMarginLoss
  - <<: *derived
    check: modules.evaluation
    op: [nn.Transformer, nn.TransformerEncoder, nn.TransformerEncoderLayer]
  - <<: *derived
    check: ["*.forms", "*.layouts", "*.strided"]
    op: [fft.ifft, fft.ihfft, max, min, scatter_add, searchsorted]
  - <<: *derived
    when: {versions: {torch_npu: "<2.10.0.post4,!=2.9.0.post6,!=2.9.0.post8,!=2.9.0.post9"}}
    op: [log_softmax]
  - <<: *derived
    when: {versions: {torch_npu: "<2.12.0.post3,!=2.9.0.post9,!=2.10.0.post7,!=2.11.0.post3"}}
    op: [bitwise_left_shift, bitwise_right_shift, scatter_reduce]
  - <<: *derived
    when: {versions: {torch_npu: "<2.12.0.post3,!=2.9.0.post9,!=2.10.0.post7,!=2.11.0.post3"}}
    check: [optimizers.fused, updates.steps, optim.steps, autocast.scaler_with_fused_step]
    op: [optim.Adam, optim.SGD, GradScaler]
  - <<: *derived
    when: {versions: {torch_npu: "<2.9.0.post2,!=2.8.0.post4,!=2.8.0.post5"}}
    op: [linalg.cholesky, nn.functional.gelu]

  # These have kernels, which copy their operands to the CPU.
  - to: cpu
    op: scatter_reduce
    when: {versions: {torch_npu: ">=2.9.0.post9"}}
    basis: source
    reason: Its kernel runs on the CPU, except for a float32 sum with include_self before A5.
  - to: cpu
    op: [var, std, var_mean, std_mean]
    check: [welford.arguments, reductions.*, opinfo.*, programs.*, empties.*, derivatives.*]
    when: {versions: {torch_npu: ">=2.9.0.post6,!=2.9.1,!=2.10.0,!=2.10.0.post2"}}
    basis: source
    reason: With a fractional correction, its kernel runs on the CPU.
  - &older-chips
    to: cpu
    op: [_upsample_bilinear2d_aa, istft, logit]
    when: {chip: [Ascend910A, Ascend910B, Ascend910Pro*, Ascend910PremiumA, Ascend310*]}
    basis: source
    reason: On the first 910 and on the 310 series, a kernel that it calls runs on the CPU.
  - <<: *older-chips
    op: [nn.BCELoss, nn.functional.binary_cross_entropy, unfold, unfold_copy]
    check: ["*.*gradient*", "*.*backward*"]
  - &older-cann
    to: cpu
    op: istft
    when: {versions: {runtime: "<8.3"}}
    basis: source
    reason: Before CANN 8.3, the kernel of unfold_backward runs on the CPU.
  - {<<: *older-cann, op: [unfold, unfold_copy], check: ["*.*gradient*", "*.*backward*"]}

conventions:
  renorm_epsilon:
    value: add-1e-7
    basis: assumed
    note: The formula is CANN's, whose documentation and tests disagree. The probe settles it.
  normalize_epsilon: {value: underflows, dtype: float16, basis: source}
  # Nothing is known of these two, so they are as on the CPU. An exact device passes either way.
  square_range: {value: unscaled, basis: assumed}
  centring: {value: scale-first, basis: assumed}
  lerp_form:
    - value: [one-sided-fused, one-sided-unfused]
      mode: eager
      basis: assumed
      note: As CANN's documentation has it.
    - value: [two-sided-fused, two-sided-unfused]
      op: lerp
      mode: [compiled, dynamic]
      when: {backend: inductor}
      basis: source

unsupported_capabilities:
  # By op_plugin_functions.yaml and ScaledMmV2KernelNpuOpApi.cpp in op-plugin.
  sparse: The backend has kernels for only a few sparse operators.
  fnuz_products: Ascend chips have no fnuz formats.
  block_scales: The backend takes blocks of 1 x 128 elements, but not of 128 x 128.
  mx_scales: The kit swizzles these scales, as only NVIDIA's kernels take them.
  nvfp4_scales: The backend has no such recipe.
  # By torch-npu's list of supported APIs for torch 2.13.
  complex32: &stored-only The backend can store it, but lists it for next to no operator.
  uint16: *stored-only
  uint32: *stored-only
  uint64: *stored-only
  # By CANN's documentation of HCCL.
  product_reduction: HCCL has none on A5, and none for bfloat16 on the earlier chips.
