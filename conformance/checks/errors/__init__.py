"""The families that test what a device must refuse."""
