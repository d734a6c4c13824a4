"""Collects the cases, runs and judges them, and records the results."""
