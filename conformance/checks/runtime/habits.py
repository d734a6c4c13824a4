"""The family `habits`."""
