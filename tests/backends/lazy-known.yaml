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
  - check: [checkpoints.*, saving.*]
    op: load
    reason: torch.save raises for a lazy tensor, and torch.load cannot map to the device.
  - check: aliasing.writes_through
    op: [chunk, split, split_with_sizes, unbind]
    reason: A write to one of several views of a tensor raises.
  - check: aliasing.writes_through
    op: unfold
    reason: A write to an unfolded view zeroes the elements between its windows.
