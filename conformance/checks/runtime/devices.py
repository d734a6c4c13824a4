"""The family `devices`."""
