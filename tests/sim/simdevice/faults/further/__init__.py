"""A second set of faults for the full level: four of each kind, written without seeing the kit."""

from simdevice.faults.further import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    others,
    products,
    reductions,
    sorting,
)
