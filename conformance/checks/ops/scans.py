"""Checks of cumulative sums, products, maxima and minima."""

from __future__ import annotations

import numpy as np

from conformance.checks.ops.reductions import summands
from conformance.checks.templates import dimwise
from conformance.checks.templates.dimwise import Computation, Dimwise
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, FLOATS, Array
from conformance.numerics.references import orders, rows
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.patterns import factors, peaks


def drifting(sign: int) -> dimwise.Rows:
    """Return a maker of rows that trend upwards (sign=1) or downwards (sign=-1).

    The running extreme keeps changing. Where the dtype allows, a stray 0 would beat every element.
    """

    def build(data: InputGenerator, count: int, n: int) -> Array:
        sizes = 110 - np.arange(n) * 100 // n + data.rng.integers(0, 9, (count, n))
        sizes[:, -1] = 2
        if data.dtype is BOOL:
            return (sizes < 60) == (sign > 0)
        return sizes if sign < 0 else -sizes if data.dtype.limits[0] < 0 else 120 - sizes

    return build


def _running(name: str, extreme: np.ufunc, *, sign: int) -> Dimwise:
    """Return the row of cummax or cummin, whose indices may point at any of several ties."""
    reference = orders.pointed_at(orders.running(extreme))
    return Dimwise(
        operator(name, reference, canonical_form=canonical.selected),
        drifting(sign),
        computation=Computation.COMPARISON,
        op_without_ties=operator(name, bound=tolerances.exact),
    )


dimwise.register(
    "scans",
    [
        Dimwise(
            operator("cumsum", rows.cumsum, tolerances.exact),
            summands,
            computation=Computation.ADDITION,
            takes_dtype_argument=True,
        ),
        Dimwise(
            operator("cumprod", rows.cumprod, tolerances.exact),
            factors,
            computation=Computation.MULTIPLICATION,
            takes_dtype_argument=True,
        ),
        Dimwise(
            operator("logcumsumexp", rows.logcumsumexp, dtypes=FLOATS),
            peaks,
            max_length=70_001,
            # PyTorch's formula for the gradient subtracts two large sums, which cancel on a long
            # row.
            check_gradients=False,
        ),
        _running("cummax", np.maximum, sign=1),
        _running("cummin", np.minimum, sign=-1),
    ],
)
