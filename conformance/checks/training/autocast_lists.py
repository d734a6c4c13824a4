"""The family `autocast_lists`."""
