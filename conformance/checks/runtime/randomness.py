"""The family `randomness`."""
