"""Turns a failure into a short script that needs only torch and the backend."""
