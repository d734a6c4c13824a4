"""The families of the core level, whose operators are chosen one by one."""
