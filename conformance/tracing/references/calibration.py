"""Bounds the error of a kernel that has no formula, from runs on the CPU in float64.

Unlike the suite's tolerances, this has no least size, since a gradient may be as small as it likes.
With `ref` the float64 result, `n` the length of the longest sum, and `nearby` the largest value
around an element:

    roundings   = 16 + 2 * sqrt(n)
    floor       = sums_eps * (roundings * nearby(|ref|) + min(n, 65536) / 8 * |ref|)
    sensitivity = nearby(how far ref moves, for each unit of random relative error in the inputs)
    inherent    = floor + sums_eps * roundings * sensitivity
                  + sums_eps * sqrt(n) * sum(|terms|)           for a sum of products
                  + operands_eps * (2 * |ref| + sensitivity)    for 16 bits and TF32
    bound       = inherent + 4 * min(nearby(|cpu_result - ref|), 8 * inherent)
                  (1 * inherent for 16 bits and TF32)

Most results lie within `floor`, and then the rest is not computed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from conformance.numerics.dtypes import FLOAT16, FLOAT32, FLOAT64, Array, DType
from conformance.numerics.expected import Expected, Provisional, exactly
from conformance.numerics.tolerances import finite_or_zero
from conformance.tracing.accuracy import CONVOLUTIONS, MATRIX_PRODUCTS, Accuracy
from conformance.tracing.kernels import Kernel

_ROUNDINGS = 16
_TRANSFORM_ROUNDINGS = 64  # of Winograd's method or an FFT
_LONGEST_RUN = 2**16  # no kernel adds more terms than this, one after another
_PERTURBED_RUNS = 6
_LINE = 16  # an axis this long has enough elements to show the size of their errors
_MARGIN = 4
_MOST_FROM_THE_CPU = 8  # times the inherent error, so that the CPU can fail too
_SQUARES_OVERFLOW = 2.0**60

_SUMS = rf"{MATRIX_PRODUCTS}|{CONVOLUTIONS}|sum|mean|cumsum|\w*avg_pool\w+|nll_loss(2d)?_forward"
# These add their terms one at a time to the result itself, so each sum is rounded to the dtype.
_SCATTERS = (
    r"index_add|scatter_add|_?index_put(_impl)?|put|embedding_dense_backward|_embedding_bag\w*"
    r"|(_?upsample_\w+|\w+_pad\dd|max_pool\w+|_adaptive_avg_pool\dd|unfold)_backward|col2im"
)
_SQUARING = r"(linalg_vector_)?norm|var(_mean)?|std(_mean)?"

# Runs the call in float64, with a change to the values of each float input.
Run = Callable[[Callable[[Array], Array]], list[Array]]


@dataclass(frozen=True)
class Calibration:
    """Holds the CPU's answers to one call, and makes the expectation for each output."""

    kernel: Kernel
    accuracy: Accuracy
    length: int  # of the longest sum that the kernel may compute
    hidden_terms: Array | float  # the size of those that cancel within the first result's formula
    by_lines: bool  # whether an element's error is like that of the others in its row and column
    largest_input: float
    run: Run

    @cached_property
    def reference(self) -> list[Array]:
        return self.run(lambda values: values)

    def expected(self, position: int, dtype: DType, cpu_result: Array) -> Expected:
        value = self.reference[position]
        size = self._size(position)
        steady = min(self.length, _LONGEST_RUN) / 8 * size  # equal terms all round the same way
        floor = self._eps * (self._roundings * self._nearby(size) + steady)
        tiny = (FLOAT64 if dtype.real is FLOAT64 else FLOAT32).smallest_normal * self._roundings
        floor = floor + (
            math.sqrt(tiny * self.length) if self.kernel.is_one_of(_SQUARING) else tiny
        )
        widen = partial(self._widened, position, dtype, floor, cpu_result)
        return Provisional(dtype, value, np.where(np.isfinite(value), floor, 0), widen=widen)

    def _widened(self, position: int, dtype: DType, floor: Array, cpu_result: Array) -> Expected:
        value, coarse = self.reference[position], self.accuracy.operands
        moved = [finite_or_zero(np.abs(run[position] - value)) for run in self._perturbed]
        sensitivity = self._nearby(reduce(np.maximum, moved, np.zeros(value.shape))) / self._noise
        inherent = floor + self._eps * self._roundings * sensitivity
        if coarse > FLOAT32.eps:
            size = np.maximum(self._size(position), dtype.real.smallest_normal)
            inherent = inherent + coarse * (2 * size + sensitivity)
        if self.kernel.is_one_of(f"{_SUMS}|{_SCATTERS}"):
            terms = finite_or_zero(np.abs(self._absolute[position]))
            inherent = inherent + self._eps * math.sqrt(self.length) * terms
            if self.kernel.is_one_of(_SCATTERS):
                inherent = inherent + coarse * np.abs(self._counts[position]) * terms
        most = inherent * (1 if coarse > FLOAT32.eps else _MOST_FROM_THE_CPU)
        own = np.minimum(self._nearby(np.abs(cpu_result - value)), most)
        is_finite = np.isfinite(value)
        expected = Expected(dtype, value, np.where(is_finite, inherent + _MARGIN * own, 0))
        may_overflow = coarse == FLOAT16.eps or self.largest_input > _SQUARES_OVERFLOW
        is_open = ~is_finite | (may_overflow & ~np.isfinite(cpu_result))
        return expected.or_else(exactly(cpu_result, dtype), where=is_open)

    def _size(self, position: int) -> Array:
        size = finite_or_zero(np.abs(self.reference[position]))
        is_alike = np.shape(self.hidden_terms) in ((), size.shape)
        return np.maximum(size, self.hidden_terms) if position == 0 and is_alike else size

    @property
    def _eps(self) -> float:
        # In float64 the reference errs as much as the device.
        return self.accuracy.sums * (_MARGIN if self.accuracy.sums == FLOAT64.eps else 1)

    @property
    def _noise(self) -> float:
        return max(self.accuracy.operands, _ROUNDINGS * FLOAT64.eps)

    @cached_property
    def _roundings(self) -> float:
        transform = _TRANSFORM_ROUNDINGS if self.kernel.is_one_of(CONVOLUTIONS) else 0
        return _ROUNDINGS + transform + 2 * math.sqrt(self.length)

    @cached_property
    def _perturbed(self) -> list[list[Array]]:
        rng, runs = np.random.default_rng(0), []

        def perturb(values: Array) -> Array:
            return values * (
                1 + self._noise * rng.standard_normal(values.shape, np.float32).astype(float)
            )

        for _ in range(_PERTURBED_RUNS):
            try:
                runs.append(self.run(perturb))
            except RuntimeError:  # such as for a probability above 1
                continue
        shapes = [each.shape for each in self.reference]
        return [run for run in runs if [each.shape for each in run] == shapes]

    @cached_property
    def _absolute(self) -> list[Array]:
        return self.run(np.abs)

    @cached_property
    def _counts(self) -> list[Array]:
        """How many terms each element of a scatter gets, or their weights' sum."""
        return self.run(np.ones_like)

    def _nearby(self, sizes: Array) -> Array:
        """Return for each element the largest size in its row or its column, whichever is less."""
        sizes = finite_or_zero(sizes)
        if self.kernel.is_one_of(CONVOLUTIONS) and sizes.ndim > 1:  # a transform spreads errors
            return sizes.max(tuple(range(1, sizes.ndim)), keepdims=True, initial=0)
        lines = [axis for axis, n in enumerate(sizes.shape) if n >= _LINE and self.by_lines]
        largest = [sizes.max(axis, keepdims=True, initial=0) for axis in lines]
        return reduce(np.minimum, largest, sizes.max(initial=0))
