"""The families of the full level, which cover the operators of torch's OpInfo database."""
