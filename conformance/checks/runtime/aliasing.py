"""The family `aliasing`."""
