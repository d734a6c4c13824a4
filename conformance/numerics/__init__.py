"""References, bounds and input strategies, in NumPy alone."""
