"""The family `memory`."""
