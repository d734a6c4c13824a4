"""The device under test: starting it, moving data, calling and compiling."""
