"""What an output has to be, and how far an actual one is from that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conformance.config.conventions import Convention
from conformance.numerics.dtypes import Array, DType

_MOST_TO_REMEMBER = 10_000  # elements


@dataclass(frozen=True)
class Comparison:
    """The element of an output that is furthest beyond its bound, or else nearest to it."""

    wrong: int  # how many elements are beyond their bounds
    index: tuple[int, ...] = ()
    expected: Any = None
    actual: Any = None
    error: float = 0.0  # in ULPs; infinite where a NaN or an infinity is out of place
    bound: float = 0.0
    judged: bool = True  # False if the output has no element whose value is defined

    @property
    def share_of_bound(self) -> float:
        return self.error / self.bound if self.bound else 0.0


@dataclass(frozen=True)
class Expected:
    """Any number within `error` of `value`, correctly rounded to the dtype.

    Where the error is 0 the output has to match bit for bit, but for the payload of a NaN.
    """

    dtype: DType
    value: Array
    error: ArrayLike = 0
    others: tuple[tuple[ArrayLike, Expected], ...] = ()
    _comparisons: dict[bytes, Comparison] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def or_else(self, other: Expected | float, where: ArrayLike = True) -> Expected:
        """Accept the other answer too, in the elements given."""
        if not isinstance(other, Expected):
            either_zero = self.dtype.negligible if other == 0 else 0
            other = Expected(self.dtype, np.asarray(other), either_zero)
        return replace(self, others=(*self.others, (where, other)))

    @property
    def final(self) -> Expected:
        """The expectation whose fields say all that is accepted."""
        return self

    @property
    def radius(self) -> Array:
        """How far a complex output may lie from the value, with the rounding of its parts."""
        return np.where(np.equal(self.error, 0), 0, self.error + self._ulp)

    def accepts(self, actual: Array) -> Array:
        """Which elements are right."""
        if self.dtype.is_complex:  # where a part is not finite, no standard binds PyTorch
            rounded = self.dtype.round(self.value)
            near = np.abs(actual - rounded) <= self.radius
            right = np.where(np.isfinite(rounded), near, ~np.isfinite(actual))
        elif not self.dtype.is_float:
            right = np.asarray(actual == self.value)
        elif self._is_exact:
            right = identical(actual, self.dtype.round(self.value))
        else:
            low = self.dtype.round(self.value - self.error)
            high = self.dtype.round(self.value + self.error)
            within = (low <= actual) & (actual <= high)
            bitwise = np.equal(self.error, 0)
            right = np.where(bitwise, identical(actual, low), within) if bitwise.any() else within
        for where, other in self.others:
            if right.all():
                break
            right = right | (np.asarray(where) & other.accepts(actual))
        return np.asarray(right)

    def compare(self, actual: Array) -> Comparison:
        """The layouts and forms of one call mostly give the same bits, which are judged once."""
        if actual.size > _MOST_TO_REMEMBER:
            return self._compared(actual)
        bits = actual.tobytes()
        if bits not in self._comparisons:
            self._comparisons[bits] = self._compared(actual)
        return self._comparisons[bits]

    def errors(self, actual: Array) -> Array:
        """Each element's, in ULPs. It is 0 where no result is defined."""
        error, _ = self._in_ulps(actual)
        error = np.where(np.isnan(error), np.inf, error)
        is_moot = ~np.isfinite(actual) & self.accepts(actual)
        for where, other in self.others:
            is_moot |= np.asarray(where) & isinstance(other, Anything)
        return np.where(is_moot, 0, error)

    def bounds(self) -> Array:
        """Each element's, in ULPs."""
        return self._in_ulps(self.value)[1]

    def _compared(self, actual: Array) -> Comparison:
        if actual.size == 0:
            return Comparison(wrong=0, judged=False)
        wrong = ~self.accepts(actual)
        count = int(np.count_nonzero(wrong))
        if not count and (self._is_exact or (actual == self.value).all()):  # nothing to measure
            return Comparison(wrong=0)
        error, bound = self._in_ulps(actual)
        if count:
            error = np.where(np.isnan(error), np.inf, error)
            rank = np.where(wrong, 1 + error / np.maximum(bound, 0.5), 0)
        else:
            # An element that passed as one of the `others` says nothing about the bound.
            rank = error = np.where(error <= bound, error, 0)
            rank = rank / np.maximum(bound, 0.5)
        index = tuple(map(int, np.unravel_index(np.argmax(rank), actual.shape)))
        return Comparison(
            count,
            index,
            self.value[index],
            actual[index],
            float(error[index]),
            float(bound[index]),
        )

    @property
    def _is_exact(self) -> bool:
        return not np.count_nonzero(self.error)

    @property
    def _ulp(self) -> Array:
        return self.dtype.real.ulp(np.abs(self.value) if self.dtype.is_complex else self.value)

    def _in_ulps(self, actual: Array) -> tuple[Array, Array]:
        if not self.dtype.is_inexact:
            distance = np.abs(actual.astype(np.longdouble) - self.value)
            return np.asarray(distance), np.zeros(actual.shape)
        ulp = self._ulp
        bound = np.where(np.equal(self.error, 0), 0, self.error / ulp + 0.5)
        return np.asarray(np.abs(actual - self.value) / ulp), np.broadcast_to(bound, actual.shape)


@dataclass(frozen=True)
class RootMeanSquare(Expected):
    """Like Expected, but `error` limits the root mean square over all the elements."""

    def compare(self, actual: Array) -> Comparison:
        distance = np.abs(actual - self.value)
        allowed = np.add(self.error, self.dtype.ulp(self.value) / 2)
        share = float(np.sqrt(np.mean(np.square(distance / allowed))))
        worst = super().compare(actual)
        if share <= 1:
            return replace(worst, wrong=0, error=share * worst.bound)
        return replace(worst, wrong=max(worst.wrong, 1))


@dataclass(frozen=True)
class Provisional(Expected):
    """A narrow bound that most outputs meet. `widen` works out the real one, which costs more."""

    widen: Callable[[], Expected] | None = None

    @cached_property
    def final(self) -> Expected:
        assert self.widen is not None
        return self.widen()

    def or_else(self, other: Expected | float, where: ArrayLike = True) -> Expected:
        others = super().or_else(other, where).others
        return replace(self, others=others, widen=lambda: self.final.or_else(other, where))

    def compare(self, actual: Array) -> Comparison:
        found = super().compare(actual)
        return self.final.compare(actual) if found.wrong else found


@dataclass(frozen=True)
class Anything(Expected):
    """Only the dtype and the shape are defined."""

    def accepts(self, actual: Array) -> Array:
        return np.ones(actual.shape, bool)

    def compare(self, actual: Array) -> Comparison:
        return Comparison(wrong=0, judged=False)


def exactly(values: ArrayLike, dtype: DType) -> Expected:
    return Expected(dtype, np.asarray(values))


def identical(a: Array, b: Array) -> Array:
    """Elementwise equality, in which NaN equals NaN and -0 does not equal 0."""
    if a.dtype.kind == "c":
        return np.asarray(identical(a.real, b.real) & identical(a.imag, b.imag))
    if a.dtype.kind != "f":
        return np.asarray(a == b)
    if a.dtype == b.dtype and a.shape == b.shape and a.itemsize <= 8:
        same_bits = np.asarray(a.view(f"u{a.itemsize}") == b.view(f"u{a.itemsize}"))
        return same_bits if same_bits.all() else np.asarray(same_bits | (np.isnan(a) & np.isnan(b)))
    return np.asarray(((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b)))


@dataclass(frozen=True)
class PerConvention:
    """Outputs that depend on a convention: `outputs(value)` gives them for one of its values."""

    convention: Convention
    outputs: Callable[[str], Any]
    # Puts into words what the actual outputs show, such as the epsilon solved from them.
    measure: Callable[[Sequence[Array]], str] = lambda _: ""
    # Points for a plot of the deviation, measured from the actual outputs.
    curve: Callable[[Sequence[Array]], dict[float, float]] = lambda _: {}
