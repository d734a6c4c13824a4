"""The families of the exhaustive level."""
