"""Reads the installed torch's OpInfo database, and uses the CPU as the reference for it."""
