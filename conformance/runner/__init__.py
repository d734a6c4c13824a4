"""Starts and supervises the worker processes, and retries and narrows down their failures."""
