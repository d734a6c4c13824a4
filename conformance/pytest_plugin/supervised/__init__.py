"""Collects and records supervised tests: PyTorch's device-generic files, and a vendor's own."""
