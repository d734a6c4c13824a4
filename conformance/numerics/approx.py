"""Arithmetic that carries a bound on its own rounding error.

A reference writes the documented formula with Approx values. Each operation computes the true
value in a wider type, and adds the most that a correct device may lose in that operation. So
every bound follows from the dtype, the formula and the input.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conformance.numerics.dtypes import FLOAT16, Array, DType
from conformance.numerics.expected import Expected, PerConvention
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand

Axes = int | tuple[int, ...] | None

# OpenCL's error limits in ULPs, as (for float32 and float64, for arithmetic in a 16-bit type).
_ULPS = {
    "round": (0.5, 0.5),
    "divide": (2.5, 1.0),
    "sqrt": (3.0, 1.5),
    "pow": (16.0, 4.0),
}


@dataclass(frozen=True)
class Approx:
    """A high-precision `value`, and the largest absolute `error` that a correct device may have.

    Each operation propagates the errors of its operands, and adds its own rounding error.
    """

    value: Array
    error: Array
    dtype: DType  # the dtype of the result
    precision: DType  # the dtype in which the device rounds each operation

    __array_ufunc__ = None  # makes NumPy defer `array * approx` to __rmul__

    def __neg__(self) -> Approx:
        return replace(self, value=-self.value)

    def __abs__(self) -> Approx:
        return replace(self, value=np.abs(self.value))

    def __add__(self, other: Approx | ArrayLike) -> Approx:
        other = self.constant(other)
        return self._rounded(self.value + other.value, self.error + other.error)

    def __sub__(self, other: Approx | ArrayLike) -> Approx:
        return self + -self.constant(other)

    def __rsub__(self, other: ArrayLike) -> Approx:
        return -self + other

    def __mul__(self, other: Approx | ArrayLike) -> Approx:
        other = self.constant(other)
        error = np.abs(self.value) * other.error + self.error * (np.abs(other.value) + other.error)
        return self._rounded(self.value * other.value, error)

    def __truediv__(self, other: Approx | ArrayLike) -> Approx:
        other = self.constant(other)
        value = self.value / other.value
        least_divisor = np.maximum(np.abs(other.value) - other.error, 0)
        error = (self.error + np.abs(value) * other.error) / least_divisor
        return self._rounded(value, error, "divide")

    def __rtruediv__(self, other: ArrayLike) -> Approx:
        return self.constant(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def __pow__(self, exponent: Approx | ArrayLike) -> Approx:
        power = self.constant(exponent)
        result = self._monotonic(lambda base: np.power(base, power.value), "pow")
        drift = np.abs(result.value * np.log(np.abs(self.value))) * power.error
        return replace(result, error=result.error + np.where(np.isnan(drift), 0, drift))

    def __getitem__(self, index: Any) -> Approx:
        return self.map(lambda array: array[index])

    def sqrt(self) -> Approx:
        return self._monotonic(np.sqrt, "sqrt")

    def sum(self, axes: Axes = None, keepdims: bool = False) -> Approx:
        """Sum over the axes, with a bound that holds for any order of additions.

        Summing n nonzero terms adds an error of ((1 + u)^(n - 1) - 1) * sum(|x|), where u is the
        unit roundoff. Integers add no error as long as the precision can hold sum(|x|) exactly.
        """
        errors = np.broadcast_to(self.error, self.value.shape)
        value = self.value.sum(axes, keepdims=keepdims)
        error = errors.sum(axes, keepdims=keepdims)
        abs_sum = np.abs(self.value).sum(axes, keepdims=keepdims) + error
        whole = (self.value == np.rint(self.value)).all(axes, keepdims=keepdims)
        is_exact = whole & (error == 0) & (abs_sum <= 2.0**self.precision.digits)
        terms = ((self.value != 0) | (errors != 0)).sum(axes, keepdims=keepdims)
        rounding = np.where(
            is_exact, 0, growth(np.maximum(terms - 1, 0), self.unit_roundoff) * abs_sum
        )
        return replace(self, value=np.asarray(value), error=error + rounding)

    def max(self, axes: Axes = None, keepdims: bool = False) -> Approx:
        return self.map(lambda array: array.max(axes, keepdims=keepdims))

    def maximum(self, other: Approx | ArrayLike) -> Approx:
        other = self.constant(other)
        value = np.maximum(self.value, other.value)
        highest = np.maximum(self.value + self.error, other.value + other.error)
        lowest = np.maximum(self.value - self.error, other.value - other.error)
        return replace(self, value=value, error=np.maximum(highest - value, value - lowest))

    def where(self, condition: ArrayLike, otherwise: Approx | ArrayLike) -> Approx:
        other = self.constant(otherwise)
        value = np.where(condition, self.value, other.value)
        return replace(self, value=value, error=np.where(condition, self.error, other.error))

    def or_as(self, *formulas: Approx) -> Approx:
        """Keep the value, and widen the error so that a device may use any of `formulas`."""
        error = self.error
        for formula in formulas:
            error = np.maximum(error, formula.error)
        return replace(self, error=error)

    def map(self, rearrange: Callable[[Array], Any]) -> Approx:
        """Apply a rearrangement, such as indexing, to both the values and their errors."""
        error = np.broadcast_to(self.error, self.value.shape)
        return replace(self, value=np.asarray(rearrange(self.value)), error=rearrange(error))

    def stored(self) -> Approx:
        """Add one rounding to the result's dtype, for an intermediate that is kept in a tensor."""
        if self.precision is self.dtype:
            return self
        narrow = replace(self, precision=self.dtype)._rounded(self.value, self.error)
        return replace(narrow, precision=self.precision)

    def constant(self, number: Approx | ArrayLike) -> Approx:
        """Wrap a number that the device must first round to the precision, by up to half an ULP."""
        if isinstance(number, Approx):
            return number
        value = np.asarray(number, self.dtype.wide)
        is_exact = self.precision.round(value) == value
        error = np.where(is_exact, 0, 0.0 if is_exact.all() else self.precision.ulp(value) / 2)
        return replace(self, value=value, error=error)

    @property
    def unit_roundoff(self) -> float:
        # The reference rounds too, which counts where the host has nothing wider than float64.
        return (self.precision.eps + float(np.finfo(self.dtype.wide).eps)) / 2

    def expected(self, signed_zeros: bool = False) -> Expected:
        """Return the expectation for an output that is this value rounded once to the dtype."""
        error = np.where(np.isfinite(self.value) & ~np.isnan(self.error), self.error, 0)
        if not signed_zeros:  # the sign of a zero depends on the order of operations
            error = np.where(self.value == 0, np.maximum(error, self.dtype.negligible), error)
        return Expected(self.dtype, np.asarray(self.value), error)

    def _monotonic(self, function: Callable[[Array], Array], operation: str) -> Approx:
        """Apply a function that is monotonic on either side of 0."""
        value = function(self.value)
        if not np.any(self.error):
            return self._rounded(value, np.zeros_like(value), operation)
        size = np.abs(self.value)
        ends = (np.maximum(size - self.error, 0), size + self.error)
        low, high = (np.abs(function(np.copysign(end, self.value)) - value) for end in ends)
        return self._rounded(value, np.maximum(low, high), operation)

    def _rounded(self, value: Array, error: Array, operation: str = "round") -> Approx:
        """Add the operation's own rounding error: its limit in ULPs * eps * (|value| + error)."""
        precision = self.precision
        ulps = _ULPS[operation][precision.accumulator is not precision]
        size = np.abs(value) + error
        error = error + size * (2 * ulps * self.unit_roundoff)
        underflows = (size < precision.smallest_normal) & (size > 0)
        if underflows.any():
            # Only the checks of subnormals tell gradual underflow from flushing to zero. No
            # hardware flushes float16, whose subnormals are normal numbers in its accumulator.
            flushed = 0 if precision is FLOAT16 else size
            error = error + np.where(underflows, flushed + ulps * precision.smallest_subnormal, 0)
        return replace(self, value=np.asarray(value), error=np.asarray(error))


def exact(operand: Operand, precision: DType | None = None, dtype: DType | None = None) -> Approx:
    """Wrap the operand's values with no error. The precision defaults to the accumulator type."""
    dtype = dtype or operand.dtype
    value = operand.values.astype(dtype.wide)
    return Approx(value, np.zeros((), dtype.wide), dtype, precision or dtype.accumulator)


def outputs_of(expectation: object) -> list[Expected]:
    """Flatten what a reference returned into one Expected for each output tensor."""
    return [e.expected() if isinstance(e, Approx) else e for e in leaves(expectation)]


def documented(expectation: object) -> list[Expected]:
    """Return `outputs_of(expectation)`, taking the first value of a convention if there is one."""
    if isinstance(expectation, PerConvention):
        expectation = expectation.outputs(next(iter(expectation.convention.values)))
    return outputs_of(expectation)


def stack(parts: Sequence[Approx]) -> Approx:
    errors = [np.broadcast_to(part.error, part.value.shape) for part in parts]
    return replace(parts[0], value=np.stack([p.value for p in parts]), error=np.stack(errors))


def growth(roundings: ArrayLike, unit_roundoff: float) -> Array:
    """Return the relative error after n roundings in a row: (1 + u)^n - 1."""
    return np.expm1(np.multiply(roundings, np.log1p(unit_roundoff)))
