# Where the lazy backend of torch 2.13 and 2.14 is wrong.
schema: 1
entries:
  - check: essentials.tied_weights
    reason: Module.to replaces each parameter, and so unties shared ones.
  - check: [essentials.recomputed_dropout, recomputation.*]
    reason: Checkpointing needs the module torch.lazy, which does not exist.
  - check: welford.scales
    op: nn.functional.group_norm
    dtype: float16
    when: {torch: "<2.14"}
    reason: A row whose variance is beyond float16 normalises to zeros.
  - check: welford.layouts
    op: std
    reason: The out= form raises.
  - check: welford.strided_statistics
    reason: Running statistics that are views are not updated.
