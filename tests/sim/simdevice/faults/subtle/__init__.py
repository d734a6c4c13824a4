"""A fourth set of faults for the full level: four of each kind, written without seeing the kit."""

from simdevice.faults.subtle import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    others,
    products,
    reductions,
    sorting,
)
