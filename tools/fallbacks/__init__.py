"""Derives a profile's `fallbacks` from a vendor's own list of kernels."""
