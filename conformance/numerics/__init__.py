"""Computes reference results and their error bounds. It needs only NumPy."""
