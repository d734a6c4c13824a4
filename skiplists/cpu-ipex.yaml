# Confirmed defects of IPEX, beside those in cpu.yaml. docs/findings.md has a reproducer.
schema: 1
entries:
  - &narrow-mean
    check: [totals.accumulator, totals.scales, totals.special_values]
    op: mean
    dtype: [float16, bfloat16]
    mode: eager
    when: {torch: "2.8"}
    xfail: fail
    reason: IPEX's mean rounds the sum to 16 bits before it divides, so that it can overflow.
  - <<: *narrow-mean
    check: [welford.layouts, welford.strided_statistics]
    op: nn.functional.batch_norm
