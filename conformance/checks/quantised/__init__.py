"""The families of the area `quantised`."""
