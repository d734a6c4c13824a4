"""References for casts to and from the 8-bit floats. Every result is exact."""

from __future__ import annotations

from functools import partial

import numpy as np

from conformance.config.conventions import FLOAT8_OVERFLOW, SUBNORMALS
from conformance.numerics.dtypes import E8M0FNU, FLOAT32, FLOAT64, Array, DType
from conformance.numerics.expected import Expected, PerConvention, exactly
from conformance.numerics.operand import Operand


def cast(x: Operand, dtype: DType) -> PerConvention:
    """Give the result of a cast in which no value overflows an 8-bit float."""

    def outputs(subnormals: str) -> Expected:
        expected = _nearest(x, dtype)
        if subnormals == "kept" or dtype is E8M0FNU:
            return expected
        wide = max(x.dtype, dtype, key=lambda each: each.itemsize)
        return expected.or_else(0, where=np.abs(x.values) < wide.smallest_normal)

    return PerConvention(SUBNORMALS, outputs)


def overflowing_cast(x: Operand, dtype: DType) -> PerConvention:
    """Give the result of a cast of any values to an 8-bit float."""
    return PerConvention(FLOAT8_OVERFLOW, partial(_with_overflow, x, dtype))


def overflows(values: Array, dtype: DType) -> Array:
    """Return a mask of the values that round to beyond the dtype's largest, or are infinite."""
    with np.errstate(invalid="ignore"):
        return np.asarray((np.abs(values) > 1) & ~np.isfinite(dtype.round(np.abs(values))))


def _with_overflow(x: Operand, dtype: DType, overflow: str) -> Expected:
    saturates = overflows(x.values, dtype) & (overflow != "non-saturating")
    if overflow == "saturating-if-finite":
        saturates &= np.isfinite(x.values)
    clamped = np.where(saturates, np.copysign(dtype.limits[1], x.values), x.values)
    return _nearest(Operand.of(clamped, x.dtype if x.dtype is FLOAT64 else FLOAT32), dtype)


def _nearest(x: Operand, dtype: DType) -> Expected:
    """Round to the nearest value. PyTorch rounds a float64 to float32 first, so that passes too."""
    rounded = _power_of_two if dtype is E8M0FNU else lambda v: exactly(dtype.round(v), dtype)
    expected = rounded(x.values)
    return expected.or_else(rounded(FLOAT32.round(x.values))) if x.dtype is FLOAT64 else expected


def _power_of_two(values: Array) -> Expected:
    """Round to e8m0, which has no sign and no zero.

    No standard says what becomes of those, so they may give NaN, as in ml_dtypes, or be taken by
    their size, as in PyTorch. Below 2**-126, where float32 has no exponent to round, either of the
    two smallest values passes.
    """
    smallest = E8M0FNU.smallest_normal
    sizes = np.maximum(np.abs(values), smallest)
    expected = exactly(E8M0FNU.round(sizes), E8M0FNU).or_else(np.nan, where=values <= 0)
    is_between = (smallest < sizes) & (sizes < 2 * smallest)
    return expected.or_else(smallest, where=is_between).or_else(2 * smallest, where=is_between)
