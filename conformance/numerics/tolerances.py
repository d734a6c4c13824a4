"""Bounds for an operator whose formula the kit does not know, from what its results show.

Three things widen a bound: the dtype's precision, how far the true result moves when the inputs
are shaken by one rounding, and the error of the CPU in the tested dtype. The last counts only up
to a multiple of the other two, so that the CPU can fail too, and cannot excuse a gross error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from conformance.numerics.dtypes import FLOAT64, Array, DType
from conformance.numerics.expected import Anything, Expected, Provisional, exactly

_ROUNDINGS = 8  # in the accumulator's epsilons, at the size of the result
_ROUNDINGS_IN_16_BITS = 2  # a composite operator keeps its intermediates in the dtype
_MARGIN = 4  # over the shaken results and the yardstick, which are samples and not limits
_WITHOUT_A_CPU_RESULT = 64  # float64 is its own reference, so its error is unknown
_SWEEPS = 16
_STEADY = 16  # the largest condition number of a call that is held to a relative bound
_ULPS_OF_A_FUNCTION = 16  # OpenCL's widest limit, for erf, pow and the gamma function


@dataclass(frozen=True)
class Evidence:
    """What the host shows of one output."""

    dtype: DType
    precision: DType  # the coarsest float type of the call
    true: Array  # in float64
    cpu_result: Array  # in the tested dtype
    perturbed: Callable[[], Sequence[Array]]  # in float64, for inputs that are off by a rounding


Bound = Callable[[Evidence], Expected]
Reduce = Callable[[Array], Array]


def shake_of(precision: DType) -> float:
    """The share by which to move the inputs."""
    return precision.eps * (_WITHOUT_A_CPU_RESULT if precision is FLOAT64 else 1)


def exact(evidence: Evidence) -> Expected:
    """For an operator that only moves or picks values, or data on which it cannot round."""
    expected = exactly(evidence.true, evidence.dtype)
    return expected.or_else(0, where=evidence.true == 0) if evidence.dtype.is_float else expected


def in_own_dtype(evidence: Evidence) -> Expected:
    """For an operator whose very definition depends on the dtype."""
    return exactly(evidence.cpu_result, evidence.dtype)


def form_only(evidence: Evidence) -> Expected:
    return Anything(evidence.dtype, evidence.true)


def nearest_whole(evidence: Evidence) -> Expected:
    """For sums of products of integers, which Winograd's method or an FFT does not keep whole."""
    if not evidence.dtype.is_inexact:
        return exact(evidence)
    largest, precision = max(1, float(_largest(np.abs(evidence.true)))), evidence.precision
    if largest > 2 ** (precision.digits - 2):  # a partial sum in the dtype may have rounded
        return normwise(evidence)
    error = min(0.49, _WITHOUT_A_CPU_RESULT * precision.eps * largest)
    return Expected(evidence.dtype, evidence.true, error)


def normwise(evidence: Evidence) -> Expected:
    """Every element has the bound of the largest, and no less than one of size 1 has."""
    return _calibrated(evidence, _largest, least=1, roundings=_ROUNDINGS)


def iterated(evidence: Evidence) -> Expected:
    """For a factorisation by sweeps of rotations, such as Jacobi's, each of which rounds."""
    return _calibrated(evidence, _largest, least=1, roundings=_ROUNDINGS * _SWEEPS)


def derived(evidence: Evidence) -> Expected:
    """For a gradient, whose formula all backends share. The CPU shows how its terms cancel."""
    return _calibrated(
        evidence, _largest, least=1, roundings=_ROUNDINGS * _MARGIN, trust=_MARGIN**2
    )


def elementwise(evidence: Evidence, least: Array | float = 1) -> Expected:
    """Each element has a bound of its own, as if it were no smaller than `least`."""
    return _calibrated(evidence, _finite, least, roundings=_ULPS_OF_A_FUNCTION)


def where_steady(evidence: Evidence) -> Expected:
    """Holds a result to its own size however small, if the call is one that can be relied on.

    It is if the result is finite, hardly moves when shaken, and the CPU gets it in the dtype too.
    """
    if not evidence.dtype.is_inexact:
        return form_only(evidence)
    relative = _calibrated(evidence, _largest, least=0, roundings=_ROUNDINGS)

    def widen() -> Expected:
        true, precision = evidence.true, evidence.precision
        size = _largest(np.abs(true))
        tries = [evidence.cpu_result, *evidence.perturbed()]
        spread = np.max([np.abs(each - true).max(initial=0) for each in tries])
        is_steady = (
            spread <= _STEADY * shake_of(precision) * size and size > precision.smallest_normal
        )
        return relative.final if is_steady else form_only(evidence)

    return replace(relative, widen=widen)  # type: ignore[call-arg]


def unflushed(evidence: Evidence) -> Expected:
    """For sums and picks of subnormal numbers, each of whose steps may round to the grid."""
    dtype = evidence.dtype
    if not dtype.is_float:
        return exact(evidence)
    error = _ROUNDINGS * (dtype.smallest_subnormal + dtype.eps * _largest(np.abs(evidence.true)))
    return Expected(dtype, evidence.true, _where_finite(evidence, error))


def _calibrated(
    evidence: Evidence, reduce: Reduce, least: Array | float, roundings: int, trust: int = 1
) -> Expected:
    if not evidence.dtype.is_inexact:  # such as a count of values that lie on an edge
        expected = exactly(evidence.true, evidence.dtype)
        return expected.or_else(exactly(evidence.cpu_result, evidence.dtype))
    precision, size = evidence.precision, np.maximum(reduce(np.abs(evidence.true)), least)
    floor = roundings * precision.accumulator.eps * size
    floor = floor + precision.accumulator.smallest_normal  # which may be flushed
    widen = partial(_widened, evidence, reduce, floor, size, trust)
    return Provisional(evidence.dtype, evidence.true, _where_finite(evidence, floor), widen=widen)


def _widened(evidence: Evidence, reduce: Reduce, floor: Array, size: Array, trust: int) -> Expected:
    precision, true, cpu_result = evidence.precision, evidence.true, evidence.cpu_result
    is_narrow = precision.accumulator is not precision
    if is_narrow:
        floor = floor + _ROUNDINGS_IN_16_BITS * precision.eps * np.maximum(
            size, precision.smallest_normal
        )
    moves = [reduce(np.abs(perturbed - true)) for perturbed in evidence.perturbed()]
    inherent = floor + (_MARGIN / 2 if is_narrow else _MARGIN) * np.max([0 * size, *moves], axis=0)
    if precision is FLOAT64:
        error = inherent + _WITHOUT_A_CPU_RESULT * floor
    else:
        credible = inherent * (min(trust, 8) if is_narrow else trust * _MARGIN**2)
        error = inherent + _MARGIN * np.minimum(reduce(np.abs(cpu_result - true)), credible)
    expected = Expected(evidence.dtype, true, _where_finite(evidence, error))
    # In 16 bits an intermediate tensor may overflow, and a pole may be met in either type.
    is_open = ~np.isfinite(true) | (is_narrow & ~np.isfinite(cpu_result))
    return expected.or_else(exactly(cpu_result, evidence.dtype), where=is_open)


def _where_finite(evidence: Evidence, error: Array) -> Array:
    return np.where(np.isfinite(evidence.true), error, 0)


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _largest(values: Array) -> Array:
    return _finite(values).max(initial=0)
