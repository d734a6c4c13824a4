"""Faults that the full level must catch, in a module for each group of operator classes."""

from simdevice.faults.operators import (  # noqa: F401
    attention,
    binary,
    convolutions,
    foreach,
    indexing,
    others,
    products,
    reductions,
    scans,
    softmax,
    sorting,
    unary,
)
