"""The documented mathematics of each operator, with its derived bound."""
