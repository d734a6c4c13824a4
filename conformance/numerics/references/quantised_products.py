"""References for integer, weight-packed, grouped and scaled matrix products.

Each decodes its operands to float64, and multiplies them. A sum must be exact wherever the
accumulator has the bits for all its partial sums, as it has for the checks' usual data.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import EllipsisType

import numpy as np

from conformance.numerics.approx import Approx, growth
from conformance.numerics.dtypes import FLOAT32, INT32, Array, DType
from conformance.numerics.expected import Anything, Expected, exactly
from conformance.numerics.operand import Operand

_Index = int | slice | EllipsisType | tuple[slice, slice]


@dataclass(frozen=True)
class Accumulator:
    """Adds blocks of terms while it keeps `bits` bits, and then adds the blocks in float32."""

    bits: int = FLOAT32.digits
    block: int | None = None  # by default, all the terms are one block

    def product(self, a: Array, b: Array, dtype: DType) -> Approx:
        """Compute a @ b. Each addition may lose a whole unit, since matrix units truncate."""
        a, b, terms = a.astype(np.float64), b.astype(np.float64), a.shape[-1]
        abs_sum = np.abs(a) @ np.abs(b)
        relative = growth(min(terms, self.block or terms) + 2, 2.0 ** (1 - self.bits))
        if self.block:
            relative = relative + (1 + relative) * growth(terms // self.block + 1, FLOAT32.eps)
        is_exact = abs_sum <= 2.0**self.bits * _unit(a, -1) * _unit(b, -2)
        return Approx(a @ b, np.where(is_exact, 0, relative * abs_sum), dtype, FLOAT32)


def _unit(x: Array, axis: int) -> Array:
    """Return the largest power of two that divides every value along the axis."""
    fraction, exponent = np.frexp(x)
    digits = np.ldexp(fraction, 53).astype(np.int64)
    units = np.where(digits == 0, 2.0**200, np.ldexp(digits & -digits, exponent - 53))
    return units.min(axis, keepdims=True, initial=2.0**200)


def times(x: Approx, scale: Array) -> Approx:
    """Multiply by scales. That rounds, unless they are powers of two."""
    if np.all(np.abs(np.frexp(scale)[0]) == 0.5):
        return replace(x, value=x.value * scale, error=x.error * np.abs(scale))
    return x * scale


def int_mm(a: Operand, b: Operand) -> Expected:
    # float64 holds every sum that fits int32, and NumPy multiplies it far faster than integers.
    product = a.values.astype(np.float64) @ b.values.astype(np.float64)
    return exactly(product.astype(np.int32), INT32)


def int8_weights(x: Operand, weights: Operand, scales: Operand) -> Approx:
    """Compute x @ weights.T, with a scale for each column of the result."""
    return times(Accumulator().product(x.values, weights.values.T, x.dtype), scales.values)


def int4_weights(
    x: Operand, pairs: Operand, group: int, scales_and_zeros: Operand, inner_k_tiles: int
) -> Approx:
    """Compute x @ w.T, where w = (code - 8) * scale + zero, and a byte's high half comes first."""
    codes = np.stack([pairs.values >> 4, pairs.values & 15], axis=-1).reshape(pairs.shape[0], -1)
    scales, zeros = np.moveaxis(np.repeat(scales_and_zeros.values, group, axis=0), -1, 0)
    return Accumulator().product(x.values, (codes.T - 8.0) * scales + zeros, x.dtype)


def grouped_mm(
    a: Operand, b: Operand, offs: Operand | None = None, grad_output: Operand | None = None
) -> list[Expected]:
    """Compute each group's product, or else the gradients of both operands.

    What lies beyond the last offset is undefined, in the result and in the gradients.
    """
    groups = list(_groups(a, b, offs))
    if grad_output is None:
        rows, columns = a.shape[-2], b.shape[-1]
        shape = (len(groups), rows, columns) if a.ndim == b.ndim else (rows, columns)
        return [_assembled(shape, a.dtype, [(z, a.values[x], b.values[y]) for x, y, z in groups])]
    grad = grad_output.values
    return [
        _assembled(a.shape, a.dtype, [(x, grad[z], b.values[y].T) for x, y, z in groups]),
        _assembled(b.shape, b.dtype, [(y, a.values[x].T, grad[z]) for x, y, z in groups]),
    ]


def _groups(a: Operand, b: Operand, offs: Operand | None) -> Iterator[tuple[_Index, ...]]:
    """Yield where each group lies in `a`, in `b` and in the result."""
    if offs is None:
        yield from ((n, n, n) for n in range(a.shape[0]))
        return
    for n, (start, end) in enumerate(itertools.pairwise([0, *offs.values.tolist()])):
        rows, columns = np.s_[start:end], np.s_[:, start:end]
        if a.ndim == b.ndim:
            yield columns, rows, n
        else:
            yield (rows, n, rows) if a.ndim == 2 else (n, columns, columns)


def _assembled(
    shape: tuple[int, ...], dtype: DType, parts: list[tuple[_Index, Array, Array]]
) -> Expected:
    """Put the product of each pair of factors at its index. Any other element is undefined."""
    value, error, is_undefined = np.zeros(shape), np.zeros(shape), np.ones(shape, bool)
    for index, left, right in parts:
        product = Accumulator().product(left, right, dtype)
        value[index], error[index], is_undefined[index] = product.value, product.error, False
    expected = Approx(value, error, dtype, FLOAT32).expected()
    return expected.or_else(Anything(dtype, value), where=is_undefined)
