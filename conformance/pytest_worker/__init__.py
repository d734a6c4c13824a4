"""Runs one file of tests with pytest, inside a worker that has opened the device."""
