"""Describes the values that an output may have, and measures an actual output against them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conformance.config.conventions import Convention
from conformance.numerics.dtypes import Array, DType

_MOST_TO_REMEMBER = 10_000  # comparisons are cached for outputs of up to this many elements


@dataclass(frozen=True)
class Comparison:
    """The result of comparing one output, with its worst element relative to the bound."""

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
    """Accepts any number within `error` of `value`, correctly rounded to the dtype.

    A real output must lie in [round(value - error), round(value + error)]. Where the error is 0 it
    has to match bit for bit, except for the payload of a NaN. `others` holds pairs of a mask and an
    alternative that is also accepted where the mask is true.
    """

    dtype: DType
    value: Array
    error: ArrayLike = 0
    others: tuple[tuple[ArrayLike, Expected], ...] = ()
    _comparisons: dict[bytes, Comparison] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def or_else(self, other: Expected | float, where: ArrayLike = True) -> Expected:
        """Return an expectation that also accepts `other` in the elements selected by `where`."""
        if not isinstance(other, Expected):
            either_zero = self.dtype.negligible if other == 0 else 0
            other = Expected(self.dtype, np.asarray(other), either_zero)
        return replace(self, others=(*self.others, (where, other)))

    @property
    def final(self) -> Expected:
        """The expectation with its full tolerance. It differs only for a `Provisional`."""
        return self

    @property
    def radius(self) -> Array:
        """The allowed distance of a complex output from the value: `error` plus one ULP, or 0."""
        return np.where(np.equal(self.error, 0), 0, self.error + self._ulp)

    def accepts(self, actual: Array) -> Array:
        """Return a mask of the elements that are acceptable."""
        if self.dtype.is_complex:  # no standard says which non-finite value PyTorch must give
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
        """Compare the output with this expectation.

        Results are cached by the output's bytes, since the layout, in-place and out= variants of
        one call mostly give the same bits.
        """
        if actual.size > _MOST_TO_REMEMBER:
            return self._compared(actual)
        bits = actual.tobytes()
        if bits not in self._comparisons:
            self._comparisons[bits] = self._compared(actual)
        return self._comparisons[bits]

    def errors(self, actual: Array) -> Array:
        """Return each element's error in ULPs. It is 0 where no result is defined."""
        error, _ = self._in_ulps(actual)
        error = np.where(np.isnan(error), np.inf, error)
        is_ignored = ~np.isfinite(actual) & self.accepts(actual)
        for where, other in self.others:
            is_ignored |= np.asarray(where) & isinstance(other, Anything)
        return np.where(is_ignored, 0, error)

    def bounds(self) -> Array:
        """Return each element's error bound in ULPs."""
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
        """Return each element's error and bound in ULPs. For integers, an ULP is 1."""
        if not self.dtype.is_inexact:
            distance = np.abs(actual.astype(np.longdouble) - self.value)
            return np.asarray(distance), np.zeros(actual.shape)
        ulp = self._ulp
        bound = np.where(np.equal(self.error, 0), 0, self.error / ulp + 0.5)
        return np.asarray(np.abs(actual - self.value) / ulp), np.broadcast_to(bound, actual.shape)


@dataclass(frozen=True)
class RootMeanSquare(Expected):
    """Bounds the root mean square of the errors, and not each element's error.

    The output passes if rms(|actual - value| / (error + half an ULP)) <= 1.
    """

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
    """A tight bound that is cheap to compute, and that most outputs meet.

    Only an output that misses it is compared with the full tolerance, which `widen` computes.
    """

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
    """Accepts any values: only the dtype and the shape of the output are defined."""

    def accepts(self, actual: Array) -> Array:
        return np.ones(actual.shape, bool)

    def compare(self, actual: Array) -> Comparison:
        return Comparison(wrong=0, judged=False)


def exactly(values: ArrayLike, dtype: DType) -> Expected:
    return Expected(dtype, np.asarray(values))


def identical(a: Array, b: Array) -> Array:
    """Compare elementwise, such that NaN equals NaN and -0 does not equal 0."""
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
    # Describes what the actual outputs reveal, such as the epsilon that the device must have used.
    measure: Callable[[Sequence[Array]], str] = lambda _: ""
    # Points for a plot of the deviation, measured from the actual outputs.
    curve: Callable[[Sequence[Array]], dict[float, float]] = lambda _: {}
