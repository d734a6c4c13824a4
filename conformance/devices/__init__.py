"""Drives the device under test: starts it, moves data, and makes eager and compiled calls."""
