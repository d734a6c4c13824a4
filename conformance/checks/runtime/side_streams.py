"""The family `side_streams`."""
