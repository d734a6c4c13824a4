"""Holds the CPU's derivatives to its forward pass, by finite differences in float64.

Every device shares autograd's formulas with the CPU, so a wrong one would pass a comparison of the
two. Where the differences contradict the CPU's derivative, they replace it as the reference.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance.numerics.dtypes import Array
from conformance.numerics.expected import Anything, Expected
from conformance.numerics.operand import Operand
from conformance.opinfo import cpu
from conformance.samples.sample import Function, Operator, Sample

_STEP = 2.0**-20
# Shares of a derivative's size. Slopes that differ by more than the first show a kink, a jump or a
# pole. The second is far above the rounding of a difference, and far below a wrong formula.
_SMOOTH, _NOTICEABLE = 1e-3, 1e-5
_MARGIN = 8  # on the spread of the slopes


@dataclass(frozen=True)
class Slope:
    """The derivative of one output along a direction. Its error is infinite where it has none."""

    value: Array
    error: Array

    def contradicts(self, derivative: Array) -> Array:
        return np.isfinite(derivative) & (np.abs(derivative - self.value) > self.error)


def slopes(sample: Sample, directions: dict[Operand, Array]) -> list[Slope]:
    """Differentiate each output, from five points on a line. Return [] if that cannot be done."""
    wide = cpu.as_reference(sample, widened=True)
    own = dict(zip(sample.operands, wide.operands, strict=True))

    def at(steps: int) -> list[Array]:
        moved = {
            own[x]: replace(own[x], values=np.asarray(own[x].values + steps * _STEP * direction))
            for x, direction in directions.items()
        }
        outputs = cpu.in_double(wide.replacing(moved))
        if any(output.dtype != "float64" for output in outputs):
            raise ValueError("a narrower result moves in steps")
        return [output.values for output in outputs]

    try:
        return [_slope(np.stack(line)) for line in zip(*map(at, range(-2, 3)), strict=True)]
    except (cpu.CpuRefusesError, ValueError):  # a point is invalid, or its results change shape
        return []


def _slope(line: Array) -> Slope:
    between = np.diff(line, axis=0) / _STEP
    value, spread = between.mean(0), np.ptp(between, axis=0)
    size = np.maximum(np.abs(value), 1)
    rounding = np.finfo(float).eps / _STEP * np.abs(line[np.isfinite(line)]).max(initial=0)
    error = _MARGIN * (spread + rounding) + _NOTICEABLE * size
    return Slope(value, np.where(spread <= _SMOOTH * size, error, np.inf))


def _corrected(expected: Expected, slope: Slope) -> Expected:
    wrong = slope.contradicts(expected.value)
    if isinstance(expected, Anything) or not wrong.any():
        return expected
    error = np.where(wrong, slope.error, 0) + expected.final.error
    return Expected(expected.dtype, np.where(wrong, slope.value, expected.value), error)


@dataclass(frozen=True, eq=False)
class AlongDirections:
    """The reference for the derivative of `function` along the operands in the keyword `step`."""

    oracle: Function
    function: Operator
    primals: Sequence[int]  # the positions of the operands that move
    step: str

    def __call__(self, *args: Any, **kwargs: Any) -> list[Expected]:
        expected: list[Expected] = self.oracle(*args, **kwargs)
        sample = Sample(self.function, args, kwargs)
        pairs = zip(self.primals, kwargs[self.step], strict=True)
        found = slopes(sample, {sample.operands[n]: direction.values for n, direction in pairs})
        return [*map(_corrected, expected, found)] if found else expected


@dataclass(frozen=True, eq=False)
class ByEachElement:
    """The reference for the gradient of the first output of `function`."""

    oracle: Function
    function: Operator
    primals: Sequence[int]

    def __call__(self, *args: Any, grad_output: Operand, **kwargs: Any) -> list[Expected]:
        expected: list[Expected] = self.oracle(*args, grad_output=grad_output, **kwargs)
        sample = Sample(self.function, args, kwargs)
        return [
            self._checked(each, sample, sample.operands[n], grad_output.values)
            for each, n in zip(expected, self.primals, strict=True)
        ]

    def _checked(self, gradient: Expected, sample: Sample, x: Operand, weights: Array) -> Expected:
        def along(direction: Array) -> tuple[float, float]:
            found = slopes(sample, {x: direction})
            if not found:
                return 0, np.inf
            return (found[0].value * weights).sum(), (found[0].error * np.abs(weights)).sum()

        # One random direction shows whether any element is wrong, and is much cheaper than each.
        direction = np.random.default_rng(0).uniform(-1, 1, x.values.shape)
        if not Slope(*map(np.asarray, along(direction))).contradicts(
            (gradient.value * direction).sum()
        ):
            return gradient
        units = np.eye(x.values.size).reshape(-1, *x.values.shape)
        values, errors = np.transpose([*map(along, units)]).reshape(2, *x.values.shape)
        return _corrected(gradient, Slope(values, errors))
