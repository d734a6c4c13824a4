# Confirmed defects of stock PyTorch on CUDA. docs/findings.md has a reproducer for each.
schema: 1
entries:
  - &strided-weight
    check: max_norm.layouts
    op: &embeddings [nn.functional.embedding, nn.functional.embedding_bag]
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: With max_norm, an embedding's rows are rescaled as if its weight were contiguous.
    issue: https://github.com/pytorch/pytorch/pull/195208
  - <<: *strided-weight
    dtype: float32
    mode: compiled

  - check: max_norm.orders
    op: *embeddings
    when: {torch: ">=2.8"}
    xfail: fail
    reason: An embedding's max_norm is wrong unless norm_type is 1 or even.

  - check: max_norm.batches
    op: nn.functional.embedding
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: A row that several sequences of a batch look up is rescaled by racing blocks.

  - check: welford.strided_statistics
    op: nn.functional.batch_norm
    dtype: [float32, float64]
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Through cuDNN, batch_norm does not update running statistics that are not contiguous.
    issue: https://github.com/pytorch/pytorch/issues/33867

  - &narrow-index
    check: [extremes.block_edges, extremes.ties, extremes.limits]
    op: [argmax, argmin, max, min]
    dtype: int8
    mode: [compiled, dynamic]
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor casts the index of an extreme to the values' dtype, in which it may not fit.
  - {<<: *narrow-index, check: extremes.every_shape, op: [argmax, argmin]}
  - {<<: *narrow-index, check: extremes.every_shape, op: [argmax, argmin], dtype: int16, mode: dynamic}
  - {<<: *narrow-index, check: extremes.layouts, op: argmin, mode: compiled}
  - {<<: *narrow-index, check: [extremes.block_edges, extremes.ties], op: [max, min], dtype: bool, mode: compiled}

  - check: arithmetic.rounding_modes
    op: div
    dtype: [float16, bfloat16, float32]
    mode: compiled
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor floors an approximate quotient, so that 49 // -7 gives -8.

  # The full level.
  - check: [unary.every_value, sweeps.every_float32]
    op: nn.functional.hardswish
    dtype: [bfloat16, float32, float64]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: hardswish multiplies by 6 before it divides, and so overflows.

  - check: [unary.every_value, sweeps.every_float32]
    op: [i0, special.i1, special.modified_bessel_i0, special.modified_bessel_i1]
    dtype: float32
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The modified Bessel functions multiply by exp(x), which overflows before their result does.
    issue: https://github.com/pytorch/pytorch/issues/192293

  - check: [windows.strided, opinfo.forms]
    op: [nn.functional.avg_pool2d, nn.functional.avg_pool3d]
    dtype: [bfloat16, float16, float32, float64]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Average pooling ignores the strides of out=.
    issue: https://github.com/pytorch/pytorch/issues/84577

  - check: sorting.special_values
    op: [sort, argsort, topk]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The radix sort orders a NaN by its sign bit.
    issue: https://github.com/pytorch/pytorch/issues/190781

  - check: [opinfo.forms, opinfo.samples, opinfo.scales, unary.every_length, unary.every_value, unary.layouts, unary.special_values]
    op: [nn.functional.hardsigmoid, nn.functional.hardswish]
    dtype: float64
    when: {torch: ">=2.8"}
    xfail: fail
    reason: hardsigmoid and hardswish multiply by a 1/6 that is rounded to float32.

  - check: unary.every_value
    op: polygamma
    dtype: bfloat16
    when: {torch: ">=2.8"}
    xfail: fail
    reason: polygamma's series underflows before its result does.

  - check: products.strided
    op: addbmm
    dtype: "*float*"
    when: {torch: ">=2.8"}
    xfail: fail
    reason: In place on a transposed row, the product passes cuBLASLt a leading dimension that it refuses.

  - check: [attention.strided, attention.odd_gradients, opinfo.samples]
    op: nn.functional.scaled_dot_product_attention
    dtype: [float32, float16, bfloat16]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: A fused attention kernel takes operands whose rows are not aligned, and reads beside them.

  - check: windows.every_length
    op: nn.functional.adaptive_avg_pool1d
    dtype: float32
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Adaptive average pooling multiplies the two widths in 32 bits.
    issue: https://github.com/pytorch/pytorch/issues/176784

  - check: opinfo.forms
    op: [split_with_sizes_copy, _chunk_cat]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The fused copies take their out= tensors to be contiguous.

  - check: [unary.every_value, sweeps.every_float32]
    op: neg
    dtype: "*float*"
    mode: [compiled, dynamic]
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Triton negates by subtracting from 0, which loses the sign of a zero.
    issue: https://github.com/pytorch/pytorch/issues/185696

  - check: programs.large_integers
    op: arange
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor computes what comes from an arange in its 32-bit index type.

  - check: [opinfo.samples, opinfo.column_major]
    op: [linalg.eig, linalg.eigvals]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: eig and eigvals work in place on an input that is already column-major.

  - check: [attention.scales, attention.large_scores]
    op: nn.functional.scaled_dot_product_attention
    dtype: [float16, bfloat16]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: For cuDNN, a bool mask becomes a finite bias, which a large score outweighs.

  - check: opinfo.gradients
    op: nn.functional.scaled_dot_product_attention
    dtype: float16
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Through cuDNN, attention's gradient is wrong for an upstream gradient that is not contiguous.

  - check: [windows.backward, windows.odd_gradients]
    op: [nn.functional.avg_pool1d, nn.functional.avg_pool2d]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The channels-last kernel of average pooling's gradient misplaces padded windows.
    issue: https://github.com/pytorch/pytorch/issues/188344

  - check: opinfo.forms
    op: multinomial
    dtype: [bfloat16, float16, float32]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: With replacement, multinomial takes out= to be contiguous.

  - check: [opinfo.samples, opinfo.gradients]
    op: nn.functional.channel_shuffle
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Outside the CPU, channel_shuffle takes a view that only some layouts allow.

  - check: opinfo.samples
    op: _batch_norm_with_update
    dtype: [float32, float64]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: _batch_norm_with_update hands cuDNN an input that is not contiguous.

  - check: indexing.every_length
    op: [index_add, index_put, scatter_add]
    dtype: [int8, uint8, int16]
    mode: compiled
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor emits an atomic addition of 8 or 16 bits, which Triton does not have.

  - check: [scans.every_shape, scans.every_size]
    op: [cummax, cummin]
    dtype: int8
    mode: compiled
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor's kernel for a running extreme does not compile for 8-bit values once it loops.

  - check: [scans.every_shape, scans.every_size]
    op: [cummax, cummin]
    dtype: bool
    mode: dynamic
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor's kernel for a running extreme does not compile for 8-bit values once it loops.

  - check: unary.scales
    op: [atan, atanh]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Complex atan and atanh take the logarithm of a number that has rounded to 1.

  - check: binary.every_length
    op: floor_divide
    dtype: [float16, float32]
    mode: dynamic
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor floors an approximate quotient, so that 49 // -7 gives -8.

  - check: opinfo.samples
    op: [nn.functional.embedding, nn.functional.embedding_bag]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: With max_norm, an embedding ignores its weight's strides, and the signs for an odd norm_type.
    issue: https://github.com/pytorch/pytorch/pull/195208

  - check: opinfo.samples
    op: nn.functional.batch_norm
    dtype: [float32, float64]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Through cuDNN, batch_norm does not update running statistics that are not contiguous.
    issue: https://github.com/pytorch/pytorch/issues/33867

  - check: programs.aliased_writes
    op: transpose
    dtype: float32
    mode: compiled
    when: {backend: inductor, torch: ">=2.10"}
    xfail: fail
    reason: Inductor writes a tensor in the kernel that reads its transpose.
    issue: https://github.com/pytorch/pytorch/issues/198280

  - check: [attention.long_axes, attention.long_gradients]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: A fused attention kernel takes a grid axis for the heads or the batch, which ends at 65,535.
    issue: https://github.com/pytorch/pytorch/issues/142228

  - check: windows.long_gradients
    op: nn.functional.pad
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The gradient of reflection padding takes a grid axis for the batch, which ends at 65,535.
    issue: https://github.com/pytorch/pytorch/pull/185024

  - check: unary.scales
    op: [sqrt, log]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Complex sqrt and log go through the modulus, which overflows where their results do not.

  - check: programs.constants
    op: remainder
    dtype: int64
    mode: dynamic
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Triton takes the remainders of a run of negative integers to be a run too.
    issue: https://github.com/triton-lang/triton/issues/7749

  # The exhaustive level.
  - check: huge.over_32_bits
    op: [nn.functional.layer_norm, nn.functional.rms_norm]
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The vectorised kernel of layer_norm and rms_norm finds a row by an offset of 32 bits.
    issue: https://github.com/pytorch/pytorch/issues/181555

  - check: huge.over_31_bits
    op: argmax
    mode: compiled
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor's argmax gives the largest int64 for a position just beyond 2**31.

  - check: sweeps.every_float32
    op: frexp
    mode: compiled
    when: {backend: inductor, torch: ">=2.8"}
    xfail: fail
    reason: Inductor's frexp loses the sign of a zero.
    issue: https://github.com/pytorch/pytorch/pull/195041
