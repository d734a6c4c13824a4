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
