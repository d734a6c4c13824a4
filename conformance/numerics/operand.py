"""Describes an input tensor as plain data on the host."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from conformance.numerics.dtypes import Array, DType
from conformance.numerics.layouts import CONJUGATED, DENSE, EXPANDED, Layout, Shape


class Symbolic(int):
    """A length that is marked dynamic for torch.compile. `step` is its index in the sequence."""

    step: int

    def __new__(cls, length: int, step: int) -> Symbolic:
        self = super().__new__(cls, length)
        self.step = step
        return self


class DynamicScalar(float):
    """A Python float that is an input of the compiled graph, rather than a constant in it."""


@dataclass(frozen=True, eq=False)
class Operand:
    """An input tensor: its values as a NumPy array, its dtype and its memory layout."""

    values: Array  # already rounded to the dtype
    dtype: DType
    shape: Shape  # equal to values.shape, but it keeps any Symbolic lengths
    layout: Layout = DENSE

    @classmethod
    def of(cls, values: ArrayLike, dtype: DType, shape: Shape | None = None) -> Operand:
        """Build a dense operand, rounding the values to the dtype."""
        rounded = dtype.round(values)
        shape = rounded.shape if shape is None else shape
        return cls(rounded.reshape(shape), dtype, shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def symbolic_axes(self) -> dict[int, Symbolic]:
        return {axis: n for axis, n in enumerate(self.shape) if isinstance(n, Symbolic)}

    def __mul__(self, factor: ArrayLike) -> Operand:
        return self._with_values(self.values * np.asarray(factor, np.float64))

    def __add__(self, offset: ArrayLike) -> Operand:
        return self._with_values(self.values + np.asarray(offset, np.float64))

    def put(self, index: object, values: ArrayLike) -> Operand:
        """Return a copy with `values` at `index`."""
        changed = self.values.copy()
        changed[index] = self.dtype.round(values)  # type: ignore[call-overload]
        return replace(self, values=changed)

    def reshape(self, *shape: int) -> Operand:
        return replace(self, values=self.values.reshape(shape), shape=shape)

    def transpose(self) -> Operand:
        """Return a dense copy with the axes reversed."""
        return replace(self, values=self.values.T.copy(), shape=self.shape[::-1])

    def laid_out(self, layout: Layout) -> Operand:
        """Return the operand in another layout. EXPANDED replaces every row by the first."""
        values = EXPANDED.view(self.values[:1], self.shape) if layout is EXPANDED else self.values
        return replace(self, values=values, layout=layout)

    def base(self) -> Array:
        """Return the array that the layout is a view of, with `poison` in the gaps of the view."""
        if self.layout is DENSE:
            return self.values
        if self.layout is EXPANDED:
            return self.values[:1]
        if self.layout is CONJUGATED:
            return np.asarray(self.values.conj())
        base = poison(self.layout.base_shape(self.values.shape), self.dtype)
        self.layout.view(base, self.values.shape)[...] = self.values
        return base

    def _with_values(self, values: Array) -> Operand:
        return replace(self, values=self.dtype.round(values))


def poison(shape: Shape, dtype: DType) -> Array:
    """Return values that visibly corrupt a result if read: NaN, or an integer type's limits."""
    if dtype.is_inexact:
        return np.full(shape, np.nan, dtype.host)
    lowest, highest = dtype.limits
    return np.resize(np.array([highest, lowest, highest], dtype.host), shape).copy()
