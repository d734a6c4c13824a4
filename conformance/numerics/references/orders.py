"""Sorting and selecting. NumPy shares PyTorch's rule that NaN comes after every number.

Where an index is open among ties, the reference gives what the operator's digest makes of it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from conformance.numerics.dtypes import INT64, Array
from conformance.numerics.expected import Expected, exactly
from conformance.numerics.operand import Operand

Values = Callable[..., Array]
_NO_REPEATS = exactly(0, INT64)


def stable_order(x: Operand, dim: int, descending: bool = False, stable: bool = True) -> Array:
    if not descending:
        return np.argsort(x.values, dim, kind="stable")
    backwards = np.argsort(np.flip(x.values, dim), dim, kind="stable")
    return np.flip(x.values.shape[dim] - 1 - backwards, dim)


def sorted_values(x: Operand, dim: int, descending: bool = False, stable: bool = False) -> Array:
    ascending = np.sort(x.values, dim)
    return np.flip(ascending, dim) if descending else ascending


def top(x: Operand, dim: int, k: int, largest: bool = True, sorted: bool = True) -> Array:
    return sorted_values(x, dim, largest).take(range(k), dim)


def kth(x: Operand, dim: int, k: int, keepdim: bool = False) -> Array:
    return np.sort(x.values, dim).take([k - 1] if keepdim else k - 1, dim)


def median(x: Operand, dim: int) -> Array:
    """The lower of the two middle values, and NaN if there is one."""
    ascending = np.sort(x.values, dim)
    last = ascending.take(-1, dim)
    return np.where(last != last, last, ascending.take((x.values.shape[dim] - 1) // 2, dim))


def nanmedian(x: Operand, dim: int) -> Array:
    middle = np.maximum((x.values == x.values).sum(dim, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(x.values, dim), middle, dim).squeeze(dim)


def running(extreme: np.ufunc) -> Values:
    return lambda x, dim: extreme.accumulate(x.values, dim)


def pointed_at(
    values: Values, ordered: bool = False, copies: int = 2
) -> Callable[..., list[Expected]]:
    """The values, again as the indices find them, and for an order the count of repeats."""

    def reference(x: Operand, **options: object) -> list[Expected]:
        return [exactly(values(x, **options), x.dtype)] * copies + [_NO_REPEATS] * ordered

    return reference


def stable_sort(
    x: Operand, dim: int, descending: bool = False, stable: bool = True
) -> list[Expected]:
    order = stable_order(x, dim, descending)
    return [exactly(np.take_along_axis(x.values, order, dim), x.dtype), exactly(order, INT64)]
