"""The family `saving`."""
