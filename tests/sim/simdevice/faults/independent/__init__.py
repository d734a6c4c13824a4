"""Four faults of each kind, written by a model that saw neither the kit nor the other sets."""

from simdevice.faults.independent import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    lists,
    normalisation,
    ordering,
    products,
    reductions,
)
