"""Profiles, conventions and skip-lists."""
