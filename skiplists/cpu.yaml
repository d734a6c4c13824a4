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
    op: [argmax, max]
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
