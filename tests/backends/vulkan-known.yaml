# Where torchvulkan 0.2.1 is wrong, on Mesa's software driver. The entries name causes, and are
# wider than a run's strict skip-list may be, since small errors come and go with the driver.
schema: 1
entries:
  - op: [renorm, std, addcmul, addcdiv, lerp, _foreach_lerp, div]
    dtype: [float16, bfloat16]
    reason: Each step rounds to 16 bits, where PyTorch computes in float32. Small norms overflow.
  - op: [pow, renorm, nn.functional.embedding*, "*norm*", optim.Adam*]
    check: [arithmetic.*, max_norm.*, optimizers.*]
    dtype: float64
    reason: pow has only float32's precision and range.
  - op: pow
    check: [arithmetic.special_values, arithmetic.scales]
    reason: pow loses the sign of an odd power of -inf, and is inaccurate for a large logarithm.
  - op: [argmax, argmin, max, min]
    check: [extremes.every_shape, extremes.ties]
    reason: The search for an index does not reach the end of a very long row.
  - check: aliasing.copies_share_nothing
    op: roll
    reason: A roll by 0 returns its operand's own memory.
  - check: memory.empties_only_unused_memory
    reason: empty_cache keeps the block of a freed tensor reserved.
