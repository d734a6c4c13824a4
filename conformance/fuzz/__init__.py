"""Runs generated programs beyond the fixed ones, for `conformance fuzz`."""
