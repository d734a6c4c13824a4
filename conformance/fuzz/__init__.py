"""Runs generated programs beyond those of the full level, for `conformance fuzz`."""
