# Where the runtime of torch-xla 2.9 is wrong, on XLA's CPU runtime.
schema: 1
entries:
  - check: [generators.seed_repeats, randomness.follows_seed]
    reason: torch.manual_seed does not seed the device.
  - check: saving.maps_to_the_device
    reason: torch.load cannot map a checkpoint to the device.
  - check: saving.keeps_shared_storage
    reason: Each view is saved as a copy.
  - check: aliasing.writes_through
    op: unfold
    reason: A write to an unfolded view zeroes the elements between its windows.
