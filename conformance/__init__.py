"""Proves that a PyTorch backend computes the right numbers."""

__version__ = "0.3.0"
