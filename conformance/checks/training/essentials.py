"""The family `essentials`."""
