"""Templates that turn a family's table of operators into checks."""
