"""Says what a traced kernel must give, and within which bound."""
