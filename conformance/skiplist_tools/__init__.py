"""Keeps a vendor's skip-list in step with its runs. Needs neither torch nor a device."""
