"""The families that test the runtime's promises, and no operator's values."""
