"""Helpers for the host: its memory, its processors and its shell."""
