"""The family `modules`."""
