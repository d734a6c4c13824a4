# Confirmed defects of stock PyTorch on CUDA. docs/findings.md has a reproducer for each.
schema: 1
entries:
  - check: max_norm.layouts
    op: &embeddings [nn.functional.embedding, nn.functional.embedding_bag]
    when: {torch: ">=2.8"}
    xfail: fail
    reason: With max_norm, an embedding's rows are rescaled as if its weight were contiguous.
    issue: https://github.com/pytorch/pytorch/issues/195208

  - check: max_norm.orders
    op: *embeddings
    when: {torch: ">=2.8"}
    xfail: fail
    reason: An embedding's max_norm is wrong unless norm_type is 1 or even.

  - check: welford.strided_statistics
    op: nn.functional.batch_norm
    dtype: [float32, float64]
    mode: eager
    when: {torch: ">=2.8"}
    xfail: fail
    reason: Through cuDNN, batch_norm does not update running statistics that are not contiguous.
