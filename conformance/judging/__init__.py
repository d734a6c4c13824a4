"""Decides whether a call is right, and whose defect it is if not."""
