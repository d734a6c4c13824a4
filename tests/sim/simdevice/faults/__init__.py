"""Planted faults: each breaks PyTorch's documented behaviour, as some real backend has.

There is one module for each subject, and importing it adds its rows to `FAULTS`. Nothing is
registered with torch until a fault is planted.
"""

from simdevice.faults import (  # noqa: F401
    arithmetic,
    attention,
    binary,
    convolutions,
    extremes,
    foreach,
    indexing,
    linalg,
    losses,
    max_norm,
    moments,
    pooling,
    products,
    reductions,
    resampling,
    scans,
    shapes,
    softmax,
    sorting,
    sums,
    unary,
)
from simdevice.faults.table import COHORTS, FAULTS, KINDS, Fault

CORE_FAULTS = {name: fault for name, fault in FAULTS.items() if fault.level == "core"}

__all__ = ["COHORTS", "CORE_FAULTS", "FAULTS", "KINDS", "Fault"]
