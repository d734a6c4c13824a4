# Confirmed defects of stock PyTorch on the CPU. docs/findings.md has a reproducer for each.
schema: 1
entries:
  - check: optimizers.fused
    op: optim.SGD
    dtype: [float16, bfloat16]
    mode: eager
    when: {torch: "<2.14"}
    xfail: fail
    reason: Fused SGD moves only the 16-bit parameters that lie after the last full vector.
    issue: https://github.com/pytorch/pytorch/issues/191763

  - &narrow-extremes
    check: [extremes.every_shape, extremes.block_edges, extremes.ties, extremes.limits]
    dtype: int8
    mode: [compiled, dynamic]
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor's vectorised 8-bit maximum and minimum take unused lanes for zeros.
    issue: https://github.com/pytorch/pytorch/issues/191499
  - <<: *narrow-extremes
    op: [argmin, min, amin]
    dtype: uint8
  - <<: *narrow-extremes
    check: extremes.limits
    op: [argmax, max, amax]
    dtype: uint8

  - check: [extremes.every_shape, extremes.block_edges, extremes.ties]
    op: min
    dtype: bool
    mode: [compiled, dynamic]
    when: {backend: [inductor, ipex], torch: "<2.14"}
    xfail: fail
    reason: Inductor gives the wrong index for the minimum of a row of bools.
    issue: https://github.com/pytorch/pytorch/issues/184893

  - check: extremes.layouts
    op: [argmax, argmin]
    dtype: [float32, int16, int32, int64, int8, uint8]
    mode: compiled
    when: {backend: [inductor, ipex], torch: "<2.13"}
    xfail: fail
    reason: Inductor counts the index of an extreme in the order of memory.

  - check: extremes.every_shape
    op: [max, min, amax, amin]
    dtype: int32
    mode: compiled
    when: &old-inductor {backend: [inductor, ipex], torch: "<2.11"}
    xfail: fail
    reason: Inductor's C++ for the int32 extremes of columns does not compile.

  - check: arithmetic.rounding_modes
    op: div
    dtype: [int8, uint8]
    mode: compiled
    when: *old-inductor
    xfail: crash
    reason: Inductor's 8-bit floor division divides by the zeros in unused lanes.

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
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The modified Bessel functions multiply by exp(x), which overflows before their result does.
    issue: https://github.com/pytorch/pytorch/issues/192293

  - check: [windows.strided, opinfo.forms]
    op: nn.functional.avg_pool3d
    when: {torch: ">=2.8"}
    xfail: fail
    reason: avg_pool3d ignores the strides of out=.
    issue: https://github.com/pytorch/pytorch/issues/84577

  - check: opinfo.gradients
    op: renorm
    dtype: complex64
    when: {torch: ">=2.8"}
    xfail: fail
    reason: renorm's gradient looks for the largest magnitude, and computes it in another way than the norm.

  - check: [unary.every_value, sweeps.every_float32]
    op: [sinh, cosh]
    dtype: [bfloat16, float32, float64, int16, int32, int8, uint8]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Sleef's sinh, cosh and lgamma overflow before their results do.
    issue: https://github.com/pytorch/pytorch/issues/48641

  - check: [unary.every_value, sweeps.every_float32]
    op: lgamma
    dtype: [bfloat16, float32]
    mode: [compiled, eager]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Sleef's sinh, cosh and lgamma overflow before their results do.
    issue: https://github.com/pytorch/pytorch/issues/48641

  - check: [unary.every_value, foreach.every_size]
    op: [erf, _foreach_erf]
    dtype: [float16, bfloat16]
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The vectorised erf has only an absolute accuracy, and so is 0 near 0.
    issue: https://github.com/pytorch/pytorch/issues/198183

  - &naive-formulas
    check: [unary.every_value, sweeps.every_float32]
    op: [erf, expm1, atanh, acosh]
    dtype: "*float*"
    mode: [compiled, dynamic]
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor's vectorised erf, expm1 and atanh cancel near 0, and its acosh overflows.
    issue: https://github.com/pytorch/pytorch/issues/198183
  - {<<: *naive-formulas, check: unary.moderate_values, op: [erf, expm1, atanh]}

  - check: binary.huge_ratios
    op: [fmod, remainder]
    dtype: [bfloat16, float32, float64]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Sleef's fmod is NaN where the quotient overflows.
    issue: https://github.com/pytorch/pytorch/issues/193753

  - check: binary.every_size
    op: floor_divide
    dtype: [float16, bfloat16]
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Floor division takes its steps in the 16-bit type, and so misses the floor.
    issue: https://github.com/pytorch/pytorch/issues/193754

  - &gelu-out
    check: [unary.layouts, opinfo.forms]
    op: nn.functional.gelu
    dtype: float32
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Through oneDNN, gelu does not write an out= that is not contiguous.
  - <<: *gelu-out
    dtype: bfloat16
    mode: eager
    when: &avx512 {cpu_capability: AVX512, torch: ">=2.13"}

  - check: [unary.every_value, unary.special_values, sweeps.every_float32]
    op: nn.functional.gelu
    dtype: [bfloat16, float32]
    mode: eager
    when: *avx512
    xfail: fail
    reason: With AVX-512, oneDNN's gelu overflows at the top of the range, and is NaN at infinity.
    issue: https://github.com/pytorch/pytorch/pull/192318

  - check: opinfo.forms
    op: [tril, triu]
    when: {torch: ">=2.8"}
    skip: true
    reason: For a batch, tril and triu ignore the strides of out=, and corrupt the heap.

  - check: opinfo.forms
    op: lu_unpack
    when: {torch: ">=2.8"}
    skip: true
    reason: lu_unpack writes its triangles with tril and triu, which corrupt the heap.

  - check: opinfo.samples
    op: native_group_norm
    dtype: [bfloat16, float16, float32]
    when: {torch: "<2.14"}
    xfail: fail
    reason: native_group_norm takes its weight and its bias to be contiguous.
    issue: https://github.com/pytorch/pytorch/pull/186414

  - check: [windows.every_length, windows.strided]
    op: nn.functional.adaptive_avg_pool3d
    dtype: bfloat16
    when: {torch: ">=2.8"}
    xfail: fail
    reason: adaptive_avg_pool3d adds its windows up in the 16-bit type.
    issue: https://github.com/pytorch/pytorch/issues/140696

  - check: windows.strided
    op: [nn.functional.max_pool2d, nn.functional.max_pool3d]
    dtype: [int8, uint8]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Channels-last max pooling keeps its indices in an integer as narrow as the values.

  - check: products.ignored_bias
    op: addmm
    dtype: float32
    mode: compiled
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor's decomposition of a small addmm multiplies the bias by a beta of 0.0.
    issue: https://github.com/pytorch/pytorch/issues/196596

  - check: [unary.every_length, unary.every_value, unary.special_values]
    op: nn.functional.logsigmoid
    dtype: bfloat16
    mode: compiled
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Compiled, logsigmoid follows its input's strides, and eagerly it does not.

  - check: unary.every_value
    op: polygamma
    dtype: bfloat16
    when: {torch: ">=2.8"}
    xfail: fail
    reason: polygamma's series underflows before its result does.

  - check: opinfo.gradients
    op: nn.functional.max_pool3d
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Without a batch, max_pool3d's gradient refuses an upstream gradient that looks channels-last.

  - check: [reductions.every_shape, reductions.every_size]
    op: aminmax
    dtype: [int8, uint8]
    mode: compiled
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor's vectorised 8-bit maximum and minimum take unused lanes for zeros.
    issue: https://github.com/pytorch/pytorch/issues/191499

  - check: windows.odd_gradients
    op: nn.functional.conv_transpose1d
    dtype: float64
    when: {torch: ">=2.8"}
    xfail: fail
    reason: With one channel, the gradient of a transposed convolution refuses a transposed weight.

  - check: products.special_values
    op: [baddbmm, bmm, matmul, nn.functional.linear]
    dtype: bfloat16
    mode: eager
    when: *avx512
    xfail: fail
    reason: With AVX-512, oneDNN's bfloat16 product turns an infinity at the end of an odd row into NaN.
    issue: https://github.com/pytorch/pytorch/issues/171034

  - check: windows.odd_gradients
    op: [nn.functional.conv_transpose2d, nn.functional.conv_transpose3d]
    dtype: bfloat16
    mode: eager
    when: *avx512
    xfail: fail
    reason: With AVX-512, a dilated transposed convolution in channels-last groups has a wrong weight gradient.
