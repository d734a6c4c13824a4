"""The family `optim`."""
