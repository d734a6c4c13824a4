"""Runs a user's script under the tracer, and writes the report of `conformance trace`."""
