"""The family `streams`."""
