"""The family `capture`."""
