"""Emulates bit for bit each formula that a device may use for lerp (the LERP_FORM convention)."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from conformance.config.conventions import LERP_FORM
from conformance.numerics.approx import exact
from conformance.numerics.dtypes import Array
from conformance.numerics.expected import Expected, PerConvention
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand

# For each formula, the weights w at which it computes start + w * (end - start). For other weights
# it computes end + (w - 1) * (end - start).
_FROM_START: dict[str, Callable[[Array], Array]] = {
    "two-sided": lambda weight: np.abs(weight) < 0.5,
    "signed": lambda weight: weight < 0.5,
    "one-sided": lambda weight: np.ones_like(weight, bool),
}


def fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """Compute a * b + c with one rounding, for finite float32 or float64 arrays of one shape."""
    triples = zip(a.ravel().tolist(), b.ravel().tolist(), c.ravel().tolist(), strict=True)
    sums = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in triples]
    nearest = np.array([float(total) for total in sums])
    if a.dtype == np.float32:
        # Round to odd in float64 first, which avoids a double rounding on the way to float32.
        lost = np.array([float(total - Fraction(float(total))) for total in sums])
        inexact_and_even = (lost != 0) & (nearest.view(np.int64) % 2 == 0)
        toward_sum = np.nextafter(nearest, np.copysign(np.inf, lost))
        nearest = np.where(inexact_and_even, toward_sum, nearest)
    return nearest.astype(a.dtype).reshape(a.shape)


def emulate(form: str, start: Operand, end: Operand, weight: Operand | float) -> Expected:
    """Return the exact result of lerp under `form`, a value of the LERP_FORM convention."""
    sides, _, fusion = form.rpartition("-")
    dtype = start.dtype
    scalar = not isinstance(weight, Operand)
    weights = np.broadcast_to(weight.values if isinstance(weight, Operand) else weight, start.shape)
    w = weights.astype(dtype.host)
    from_start = _FROM_START[sides](w)
    span, base = end.values - start.values, np.where(from_start, start.values, end.values)

    def result(complement: Array) -> Expected:
        factor = np.where(from_start, w, complement)
        total = (
            fused_multiply_add(factor, span, base) if fusion == "fused" else factor * span + base
        )
        return Expected(dtype, total.astype(dtype.wide), np.where(total == 0, dtype.negligible, 0))

    # For a scalar weight, a compiler may compute w - 1 before it rounds w to the dtype.
    return result(w - 1).or_else(result((weights - 1).astype(dtype.host)), where=scalar)


def lerp(start: Operand, end: Operand, weight: Operand | float) -> PerConvention:
    return PerConvention(LERP_FORM, lambda form: emulate(form, start, end, weight))


def foreach_lerp(
    starts: list[Operand], ends: list[Operand], weights: list[Operand] | float
) -> PerConvention:
    each: list[Any] = weights if isinstance(weights, list) else [weights] * len(starts)
    calls = list(zip(starts, ends, each, strict=True))
    return PerConvention(LERP_FORM, lambda form: [emulate(form, *call) for call in calls])


def at_end_points(start: Any, end: Any, weight: Any) -> PerConvention:
    """Return the reference for weights of 0 and 1. Each argument may be a list of one item.

    The result is exactly `start` or `end`, except that the one-sided formula rounds at weight 1.
    """
    start, end, weight = (next(leaves(argument)) for argument in (start, end, weight))
    at_end = (weight.values if isinstance(weight, Operand) else weight) == 1
    exact_ends = exact(end).where(at_end, exact(start))
    one_sided = (exact(start) + (exact(end) - exact(start))).where(at_end, exact_ends)
    return PerConvention(LERP_FORM, lambda form: one_sided if "one-sided" in form else exact_ends)
