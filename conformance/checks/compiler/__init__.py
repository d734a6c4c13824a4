"""The families that test torch.compile as programs use it."""
