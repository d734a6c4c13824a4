"""The family `autocast`."""
