"""The report directory: the results, the verdict that follows from them, and its renderings."""
