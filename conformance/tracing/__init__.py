"""Judges the ATen calls and the compiled graphs of any code, on the device's own inputs."""
