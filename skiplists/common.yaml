# Confirmed defects that every backend inherits from stock PyTorch.
schema: 1
entries:
  - check: arithmetic.nearly_whole_quotients
    mode: compiled
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor floors the rounded quotient, so that 2 // 0.1 gives 20 and not 19.
    issue: https://github.com/pytorch/pytorch/issues/197895

  - check: max_norm.clipping
    mode: [compiled, dynamic]
    when: {torch: "<2.11"}
    xfail: fail
    reason: Dynamo cannot trace clip_grad_norm_, so part of it runs eagerly.

  # The full level.
  - check: unary.every_value
    op: nn.functional.softsign
    dtype: [int*, uint8]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: softsign adds 1 to the magnitude in the integer type, which wraps round at its limits.

  - check: [reductions.every_shape, reductions.every_size]
    op: nanmean
    dtype: float16
    when: {torch: ">=2.8"}
    xfail: fail
    reason: nanmean keeps its sum and its count in float16, where they overflow.

  - check: opinfo.forms
    op: [fft.ihfft2, fft.ihfftn]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Over one dimension, ihfft2 and ihfftn return a new tensor and leave out= unwritten.

  - check: opinfo.forms
    op: narrow_copy
    when: {torch: ">=2.8"}
    xfail: fail
    reason: narrow_copy's out= form has a kernel for the CPU alone, which ignores the strides.
    issue: https://github.com/pytorch/pytorch/issues/84577

  - check: opinfo.gradients
    op: linalg.vector_norm
    dtype: float16
    when: {torch: ">=2.8"}
    xfail: fail
    reason: The gradient of a norm of high order raises the norm to a power in float16.

  - check: programs.neighbours
    op: [argmax, argmin]
    dtype: [float32, int32, int64]
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: After a reduction of a channels-last tensor, Inductor counts an index in the order of memory.
    issue: https://github.com/pytorch/pytorch/issues/193751

  - check: programs.aliased_writes
    op: clone
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor drops the clone between a tensor and a shifted copy into it.
    issue: https://github.com/pytorch/pytorch/issues/197829

  - check: programs.changing_scalars
    op: [add, addmm, clamp, full_like, nn.functional.layer_norm]
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: A float that is both a tensor's factor and an option keeps its first value as the option.
    issue: https://github.com/pytorch/pytorch/issues/197889

  - check: programs.constants
    op: to
    dtype: int64
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor drops a cast to a narrower integer type from values that come from arange.

  - check: [binary.every_size, binary.special_values]
    op: remainder
    dtype: ["*float*"]
    mode: [compiled, dynamic]
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor's remainder goes through the rounded quotient.
    issue: https://github.com/pytorch/pytorch/issues/198057

  - check: opinfo.forms
    op: [matmul, nn.functional.linear]
    dtype: [complex64, float32, float64, int8]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: For a vector times a matrix, matmul resizes out= and so loses its strides.

  - check: opinfo.forms
    op: linalg.lu_solve
    dtype: complex128
    when: {torch: ">=2.8"}
    xfail: fail
    reason: With left=False, lu_solve flags out= as conjugated, which the tensor that it views never learns.

  - check: [reductions.every_shape, reductions.every_size]
    op: any
    dtype: uint8
    mode: compiled
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor's any gives bool for uint8, where the documentation promises uint8.
    issue: https://github.com/pytorch/pytorch/issues/198081

  - check: programs.constants
    op: fmod
    dtype: int64
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor computes fmod of what comes from an arange as Python's remainder.

  - check: [binary.every_size, binary.special_values]
    op: floor_divide
    dtype: "*float*"
    mode: [compiled, dynamic]
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor floors the rounded quotient, so that 2 // 0.1 gives 20 and not 19.
    issue: https://github.com/pytorch/pytorch/issues/197895

  - check: softmax.odd_gradients
    op: nn.functional.nll_loss
    when: {torch: ">=2.8"}
    xfail: fail
    reason: For an input of four dimensions, nll_loss's gradient refuses any layout but the contiguous one.
    issue: https://github.com/pytorch/pytorch/issues/175084

  - check: indexing.every_length
    op: index_fill
    dtype: int16
    mode: compiled
    when: {backend: [inductor, ipex], torch: "<2.13"}
    xfail: fail
    reason: index_fill does not compile for an input that is not contiguous.
    issue: https://github.com/pytorch/pytorch/issues/178952

  # The exhaustive level.
  - check: sweeps.every_float32
    op: sinc
    when: {torch: ">=2.8"}
    xfail: fail
    reason: sinc is NaN where the product with pi overflows.

  - check: sweeps.every_float32
    op: special.airy_ai
    when: {torch: ">=2.8"}
    xfail: fail
    reason: airy_ai is NaN far below 0, where its phase overflows.

  - check: huge.*
    op: cumsum
    mode: compiled
    when: {torch: ">=2.8"}
    xfail: fail
    reason: To find the shape of a cumsum, Dynamo makes a square of its length, whose size overflows.
