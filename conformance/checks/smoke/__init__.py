"""The smoke level: the ground, the founding cases, and what a network needs, at a few shapes."""
