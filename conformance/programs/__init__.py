"""Generates programs, computes their references, runs them and shrinks them."""
