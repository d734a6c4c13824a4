"""References for sorting and selecting. NumPy, like PyTorch, sorts NaN after every number.

Where ties leave an index unspecified, the reference describes the operator's canonical form (see
opinfo/canonical.py) and not the index itself.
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
    """Return the lower of the two middle values, or NaN if the row has a NaN."""
    ascending = np.sort(x.values, dim)
    last = ascending.take(-1, dim)
    return np.where(last != last, last, ascending.take((x.values.shape[dim] - 1) // 2, dim))


def nanmedian(x: Operand, dim: int) -> Array:
    middle = np.maximum((x.values == x.values).sum(dim, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(x.values, dim), middle, dim).squeeze(dim)


def running(extreme: np.ufunc) -> Values:
    """Return a function that computes the cumulative maximum or minimum."""
    return lambda x, dim: extreme.accumulate(x.values, dim)


def pointed_at(
    values: Values, ordered: bool = False, copies: int = 2
) -> Callable[..., list[Expected]]:
    """Build the reference for a canonical form that replaces indices by the elements they select.

    It expects `values` in each of `copies` outputs: the values returned, and the elements selected.
    With `ordered` it also expects the count of repeated indices, which must be 0.
    """

    def reference(x: Operand, **options: object) -> list[Expected]:
        outputs = [exactly(values(x, **options), x.dtype)] * copies
        return [*outputs, _NO_REPEATS] if ordered else outputs

    return reference


def stable_sort(
    x: Operand, dim: int, descending: bool = False, stable: bool = True
) -> list[Expected]:
    order = stable_order(x, dim, descending)
    return [exactly(np.take_along_axis(x.values, order, dim), x.dtype), exactly(order, INT64)]
