"""The family `recomputation`."""
