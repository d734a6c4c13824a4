"""Measures a device, and writes a profile that describes it."""
