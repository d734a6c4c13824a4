"""A vendor's own checks of its custom operators, which a profile names under `checks`."""
