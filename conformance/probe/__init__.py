"""Measures a device, and writes the profile that is true of it."""
