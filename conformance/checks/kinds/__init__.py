"""The kinds of check. Each says how its cases are run and reproduced."""
