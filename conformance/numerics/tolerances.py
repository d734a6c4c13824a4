"""Computes empirical tolerances for operators that are compared with the CPU in float64.

Three terms make up a tolerance: the dtype's precision, how far the float64 result moves when the
inputs are perturbed by one rounding, and the CPU's own error in the tested dtype. The last is
capped at a multiple of the other two, so that the CPU can fail too, and cannot excuse a gross
error.

With `ref` the float64 result, `eps` the epsilon of the call's coarsest float type, and `acc_eps`
and `acc_tiny` the epsilon and the smallest normal number of that type's accumulator:

    size        = max(reduce(|ref|), least)
    floor       = roundings * acc_eps * size + acc_tiny
                  (+ 2 * eps * max(size, smallest normal) for a 16-bit type)
    sensitivity = the largest reduce(|perturbed - ref|) of the perturbed runs
    inherent    = floor + 4 * sensitivity  (2 * sensitivity for a 16-bit type)
    cap         = 16 * trust * inherent  (min(trust, 8) * inherent for a 16-bit type)
    atol        = inherent + 4 * min(reduce(|cpu_result - ref|), cap)
                  (inherent + 64 * floor for float64)

Each kind of tolerance below chooses `reduce` (the maximum over the tensor, or each element by
itself), `least`, `roundings` and `trust`, which is 1 unless stated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from conformance.numerics.dtypes import FLOAT64, Array, DType
from conformance.numerics.expected import Anything, Expected, Provisional, exactly

_ROUNDINGS = 8  # the default `roundings`
_ROUNDINGS_IN_16_BITS = 2  # a composite operator keeps its intermediates in the dtype
_MARGIN = 4  # a safety factor, since the perturbed runs and the CPU's error are only samples
_FLOAT64_FACTOR = 64  # in float64 the CPU is the reference, so its error is unknown
_SWEEPS = 16  # the passes that an iterative factorisation is allowed, each with its own roundings
_TRANSFORM_ROUNDINGS = 64  # for `nearest_whole`: the roundings of a Winograd transform or an FFT
_MAX_CONDITION_NUMBER = 16  # for `if_well_conditioned`
_ULPS_OF_A_FUNCTION = 16  # OpenCL's widest limit, for erf, pow and the gamma function


@dataclass(frozen=True)
class Evidence:
    """The CPU's results for one output, from which its tolerance is computed."""

    dtype: DType
    precision: DType  # the coarsest float type of the call
    fp64_result: Array  # the reference
    cpu_result: Array  # in the tested dtype
    perturbed: Callable[[], Sequence[Array]]  # float64 results for inputs off by one rounding
    may_overflow: bool = False  # whether an intermediate may be infinite in a correct result


Bound = Callable[[Evidence], Expected]
Reduce = Callable[[Array], Array]


def perturbation_of(precision: DType) -> float:
    """Return the relative amount by which inputs are perturbed: eps, or 64 * eps for float64."""
    return precision.eps * (_FLOAT64_FACTOR if precision is FLOAT64 else 1)


def exact(evidence: Evidence) -> Expected:
    """Require the float64 result exactly, but accept either sign of zero.

    This is for operators that only move or select values, and for inputs on which nothing rounds.
    """
    expected = exactly(evidence.fp64_result, evidence.dtype)
    return (
        expected.or_else(0, where=evidence.fp64_result == 0)
        if evidence.dtype.is_float
        else expected
    )


def in_own_dtype(evidence: Evidence) -> Expected:
    """Require exactly the CPU's result in the tested dtype, for operators such as nextafter."""
    return exactly(evidence.cpu_result, evidence.dtype)


def dtype_and_shape_only(evidence: Evidence) -> Expected:
    """Check only the dtype and the shape."""
    return Anything(evidence.dtype, evidence.fp64_result)


def nearest_whole(evidence: Evidence) -> Expected:
    """Allow atol = min(0.49, 64 * eps * max(1, max|ref|)), for sums of products of integers.

    Winograd's method and FFTs do not keep such sums exact. Results too large for the dtype to hold
    their partial sums exactly get the `normwise` tolerance.
    """
    if not evidence.dtype.is_inexact:
        return exact(evidence)
    largest, precision = max(1, float(_largest(np.abs(evidence.fp64_result)))), evidence.precision
    if largest > 2 ** (precision.digits - 2):  # a partial sum in the dtype may have rounded
        return normwise(evidence)
    error = min(0.49, _TRANSFORM_ROUNDINGS * precision.eps * largest)
    return Expected(evidence.dtype, evidence.fp64_result, error)


def normwise(evidence: Evidence) -> Expected:
    """Give all elements one tolerance, from floor = 8 * acc_eps * max(1, max|ref|)."""
    return _calibrated(evidence, _largest, least=1, roundings=_ROUNDINGS)


def iterated(evidence: Evidence) -> Expected:
    """Give all elements one tolerance, from floor = 128 * acc_eps * max(1, max|ref|).

    This is for factorisations such as Jacobi's, which round in each of many sweeps of rotations.
    """
    return _calibrated(evidence, _largest, least=1, roundings=_ROUNDINGS * _SWEEPS)


def derived(evidence: Evidence) -> Expected:
    """Give a gradient one tolerance, from floor = 32 * acc_eps * max(1, max|ref|) and trust = 16.

    All backends share autograd's formula, so the CPU's error shows how badly its terms cancel.
    """
    return _calibrated(
        evidence, _largest, least=1, roundings=_ROUNDINGS * _MARGIN, trust=_MARGIN**2
    )


def elementwise(evidence: Evidence, least: Array | float = 1) -> Expected:
    """Give each element its own tolerance, from floor = 16 * acc_eps * max(least, |ref|)."""
    return _calibrated(evidence, finite_or_zero, least, roundings=_ULPS_OF_A_FUNCTION)


def if_well_conditioned(evidence: Evidence) -> Expected:
    """Use a relative tolerance, from floor = 8 * acc_eps * max|ref|, for a well-conditioned call.

    That is one where max|ref| is a normal number, and the perturbed results and the CPU's result
    are all finite and within 16 * perturbation_of(precision) * max|ref| of the reference. For any
    other call, only the dtype and the shape are checked.
    """
    if not evidence.dtype.is_inexact:
        return dtype_and_shape_only(evidence)
    relative = _calibrated(evidence, _largest, least=0, roundings=_ROUNDINGS)

    def widen() -> Expected:
        fp64_result, precision = evidence.fp64_result, evidence.precision
        size = _largest(np.abs(fp64_result))
        estimates = [evidence.cpu_result, *evidence.perturbed()]
        spread = np.max([np.abs(each - fp64_result).max(initial=0) for each in estimates])
        is_well_conditioned = (
            spread <= _MAX_CONDITION_NUMBER * perturbation_of(precision) * size
            and size > precision.smallest_normal
        )
        return relative.final if is_well_conditioned else dtype_and_shape_only(evidence)

    return replace(relative, widen=widen)  # type: ignore[call-arg]


def unflushed(evidence: Evidence) -> Expected:
    """Allow atol = 8 * (smallest subnormal + eps * max|ref|), too little to hide flushing to zero.

    This is for sums and selections of subnormals, where each step may round by one subnormal.
    """
    dtype = evidence.dtype
    if not dtype.is_float:
        return exact(evidence)
    error = _ROUNDINGS * (
        dtype.smallest_subnormal + dtype.eps * _largest(np.abs(evidence.fp64_result))
    )
    return Expected(dtype, evidence.fp64_result, _where_finite(evidence, error))


def _calibrated(
    evidence: Evidence, reduce: Reduce, least: Array | float, roundings: int, trust: int = 1
) -> Expected:
    """Return an expectation that tries `floor` first, and computes `atol` only if that fails."""
    if not evidence.dtype.is_inexact:  # such as a histogram's counts, with values on a bin's edge
        expected = exactly(evidence.fp64_result, evidence.dtype)
        return expected.or_else(exactly(evidence.cpu_result, evidence.dtype))
    precision, size = evidence.precision, np.maximum(reduce(np.abs(evidence.fp64_result)), least)
    floor = roundings * precision.accumulator.eps * size
    floor = floor + precision.accumulator.smallest_normal  # a subnormal may be flushed to 0
    widen = partial(_widened, evidence, reduce, floor, size, trust)
    return Provisional(
        evidence.dtype, evidence.fp64_result, _where_finite(evidence, floor), widen=widen
    )


def _widened(evidence: Evidence, reduce: Reduce, floor: Array, size: Array, trust: int) -> Expected:
    """Return the expectation with the full `atol` of the module's docstring."""
    precision, fp64_result, cpu_result = (
        evidence.precision,
        evidence.fp64_result,
        evidence.cpu_result,
    )
    is_16_bit = precision.accumulator is not precision
    if is_16_bit:
        floor = floor + _ROUNDINGS_IN_16_BITS * precision.eps * np.maximum(
            size, precision.smallest_normal
        )
    sensitivities = [reduce(np.abs(perturbed - fp64_result)) for perturbed in evidence.perturbed()]
    inherent = floor + (_MARGIN / 2 if is_16_bit else _MARGIN) * np.max(
        [0 * size, *sensitivities], axis=0
    )
    if precision is FLOAT64:
        error = inherent + _FLOAT64_FACTOR * floor
    else:
        cpu_error_cap = inherent * (min(trust, 8) if is_16_bit else trust * _MARGIN**2)
        error = inherent + _MARGIN * np.minimum(
            reduce(np.abs(cpu_result - fp64_result)), cpu_error_cap
        )
    expected = Expected(evidence.dtype, fp64_result, _where_finite(evidence, error))
    # Also accept the CPU's result where an intermediate overflowed there, or where the reference
    # is not finite: an input may hit a pole in one dtype and not in the other.
    is_out_of_range = is_16_bit & ~np.isfinite(evidence.dtype.round(fp64_result))
    has_overflowed = (evidence.may_overflow | is_out_of_range) & ~np.isfinite(cpu_result)
    accepts_cpu_result = has_overflowed | ~np.isfinite(fp64_result)
    return expected.or_else(exactly(cpu_result, evidence.dtype), where=accepts_cpu_result)


def _where_finite(evidence: Evidence, error: Array) -> Array:
    return np.where(np.isfinite(evidence.fp64_result), error, 0)


def finite_or_zero(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _largest(values: Array) -> Array:
    return finite_or_zero(values).max(initial=0)
