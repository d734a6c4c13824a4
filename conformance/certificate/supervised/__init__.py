"""Stores, sums up and compares the results of supervised tests, which decide no verdict."""
