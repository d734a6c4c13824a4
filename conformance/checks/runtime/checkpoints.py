"""The family `checkpoints`."""
