"""References for sums, means, maxima and minima."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from conformance.numerics.approx import Approx, Axes, exact
from conformance.numerics.dtypes import INT64, Array, DType
from conformance.numerics.expected import Expected, RootMeanSquare, exactly
from conformance.numerics.operand import Operand


def total(
    x: Operand, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Approx | Expected:
    if (dtype or x.dtype).is_float:
        return exact(x, dtype=dtype).sum(dim, keepdim)
    return exactly(x.values.sum(dim, np.int64, keepdims=keepdim), INT64)


def mean(x: Operand, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None) -> Approx:
    sums = exact(x, dtype=dtype).sum(dim, keepdim)
    return sums / (x.values.size // max(sums.value.size, 1))


def typical_error(reference: Callable[..., Approx]) -> Callable[..., Expected]:
    """Wrap a reference so that it bounds the RMS error of many sums of random data.

    Each addition errs by at most u (the accumulator's unit roundoff) times its partial sum, and the
    errors are independent. For data of mean 0 a partial sum of k terms is about sqrt(k) * rms(x).
    So a sum of n terms is allowed an RMS error of u * n * rms(x).
    """

    def expectation(x: Operand, dim: int) -> Expected:
        result, rows = reference(x, dim), exact(x)
        n = x.shape[dim]
        typical = rows.unit_roundoff * n * np.sqrt(np.mean(np.square(rows.value), axis=dim))
        per_sum = np.abs(result.value / rows.value.sum(dim))
        return RootMeanSquare(x.dtype, result.value, typical * np.nan_to_num(per_sum, nan=1))

    return expectation


def extremes(
    pick: Callable[..., Array], values: bool, indices: bool
) -> Callable[..., list[Expected]]:
    """Build a reference that gives the values, the indices or both, from np.argmax or np.argmin.

    Those share PyTorch's rules: NaN beats every number, and the first of equal extremes wins.
    """
    reduce = np.max if pick is np.argmax else np.min

    def reference(x: Operand, dim: Axes = None, keepdim: bool = False) -> list[Expected]:
        outputs = []
        if values:
            outputs.append(exactly(reduce(x.values, dim, keepdims=keepdim), x.dtype))
        # max and min give no index without a dim.
        if indices and not (values and dim is None):
            outputs.append(exactly(pick(x.values, dim, keepdims=keepdim), INT64))
        return outputs

    return reference
