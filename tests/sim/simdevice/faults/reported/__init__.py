"""A third set of faults for the full level: four of each kind, written without seeing the kit.

Many are modelled on public bug reports, with triggers about as narrow.
"""

from simdevice.faults.reported import (  # noqa: F401
    elementwise,
    indexing,
    layers,
    others,
    products,
    reductions,
    sorting,
)
