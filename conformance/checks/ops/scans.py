"""Running sums, products and extremes."""

from __future__ import annotations

import numpy as np

from conformance.checks.ops.reductions import summands
from conformance.checks.templates import dimwise
from conformance.checks.templates.dimwise import Along
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, FLOATS, Array
from conformance.numerics.references import orders, rows
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.patterns import factors, peaks


def drifting(sign: int) -> dimwise.Rows:
    """A new extreme keeps turning up, and up to the last a stray 0 would beat it."""

    def build(data: InputGenerator, count: int, n: int) -> Array:
        sizes = 110 - np.arange(n) * 100 // n + data.rng.integers(0, 9, (count, n))
        sizes[:, -1] = 2
        if data.dtype is BOOL:
            return (sizes < 60) == (sign > 0)
        return sizes if sign < 0 else -sizes if data.dtype.limits[0] < 0 else 120 - sizes

    return build


def _running(name: str, extreme: np.ufunc, sign: int) -> Along:
    op = operator(
        name, orders.pointed_at(orders.running(extreme)), canonical_form=canonical.selected
    )
    return Along(op, drifting(sign), orders=True, raw=operator(name, bound=tolerances.exact))


dimwise.register(
    "scans",
    [
        Along(
            operator("cumsum", rows.cumsum, tolerances.exact), summands, linear=True, widens=True
        ),
        Along(
            operator("cumprod", rows.cumprod, tolerances.exact),
            factors,
            multiplies=True,
            widens=True,
        ),
        # On a long row, PyTorch's formula for its gradient is the difference of two large sums.
        Along(
            operator("logcumsumexp", rows.logcumsumexp, dtypes=FLOATS),
            peaks,
            longest=70_001,
            backward=False,
        ),
        _running("cummax", np.maximum, 1),
        _running("cummin", np.minimum, -1),
    ],
)
