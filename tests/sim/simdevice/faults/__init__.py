"""Planted faults: each breaks PyTorch's documented behaviour, as some real backend has.

Importing this registers nothing with torch. A family's module adds its rows to `FAULTS`.
"""

from simdevice.faults import (  # noqa: F401
    arithmetic,
    further,
    independent,
    indices,
    max_norm,
    moments,
    operators,
    reported,
    subtle,
    sums,
)
from simdevice.faults.table import FAULTS, KINDS, Fault

CORE_FAULTS = {name: fault for name, fault in FAULTS.items() if fault.level == "core"}

__all__ = ["CORE_FAULTS", "FAULTS", "KINDS", "Fault"]
