"""Planted faults: each breaks PyTorch's documented behaviour, as some real backend has.

Importing this registers nothing with torch. A family's module adds its rows to `FAULTS`.
"""

from simdevice.faults import arithmetic, indices, max_norm, moments, sums  # noqa: F401
from simdevice.faults.table import FAULTS, Fault

__all__ = ["FAULTS", "Fault"]
