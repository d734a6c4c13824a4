"""References for elementwise arithmetic: lerp, addcmul, addcdiv, div, reciprocal and pow."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conformance.numerics.approx import Approx, exact
from conformance.numerics.dtypes import FLOAT32, Array
from conformance.numerics.expected import Expected, exactly
from conformance.numerics.operand import Operand

Number = Operand | float

# For these exponents, kernels replace pow by two steps (products, a root or a division), and round
# in between.
_EXPONENTS_IN_TWO_STEPS = (3, -2, -0.5)


def _promoted(*numbers: Number) -> list[Approx]:
    """Convert the arguments to the result's dtype, which is float32 for integer tensors."""
    first = next(number for number in numbers if isinstance(number, Operand))
    dtype = first.dtype if first.dtype.is_float else FLOAT32
    like = exact(first, dtype=dtype)
    return [like.constant(_values(number)) for number in numbers]


def _values(number: Number) -> Array:
    return number.values if isinstance(number, Operand) else np.asarray(number)


def _is_integer(number: Number) -> bool:
    return _values(number).dtype.kind != "f"


def interpolate(start: Approx, end: Approx, weight: Approx | float) -> Approx:
    """Compute lerp, allowing either start + span * weight or end - span * (1 - weight)."""
    span = end - start
    return (start + span * weight).or_as(end - span * (1 - start.constant(weight)))


def lerp(start: Operand, end: Operand, weight: Number) -> Approx:
    return interpolate(*_promoted(start, end, weight))


def foreach_lerp(
    starts: list[Operand], ends: list[Operand], weights: list[Number] | float
) -> list[Approx]:
    each = weights if isinstance(weights, list) else [weights] * len(starts)
    return [lerp(*arguments) for arguments in zip(starts, ends, each, strict=True)]


def addcmul(
    x: Operand, a: Operand, b: Operand, value: float = 1, split: bool = False
) -> Approx | Expected:
    if _is_integer(x):
        return exactly(
            x.dtype.round(x.values + value * a.values.astype(np.int64) * b.values), x.dtype
        )
    return _add_scaled(exact(x), exact(a) * exact(b), value, split)


def addcdiv(x: Operand, a: Operand, b: Operand, value: float = 1, split: bool = False) -> Approx:
    return _add_scaled(exact(x), exact(a) / exact(b), value, split)


def _add_scaled(x: Approx, term: Approx, value: float, split: bool) -> Approx:
    """Compute x + term * value. With `split`, each step is rounded to the dtype."""
    return x + ((term.stored() * value).stored() if split else term * value)


def div(a: Operand, b: Number, rounding_mode: str | None = None) -> Expected | Approx:
    if rounding_mode is None:
        dividend, divisor = _promoted(a, b)
        return (dividend / divisor).expected(signed_zeros=True)
    if rounding_mode == "floor" and not _is_integer(a):  # NumPy's floor_divide is exact
        return replace(exact(a), value=np.floor_divide(exact(a).value, _values(b)))
    # For trunc the checks pass whole numbers, so that the quotient does not depend on a rounding.
    top, bottom = a.values.astype(np.int64), _values(b).astype(np.int64)
    quotient = top // bottom
    if rounding_mode == "trunc":
        quotient += (quotient < 0) & (top % bottom != 0)
    if _is_integer(a):
        return exactly(a.dtype.round(quotient), a.dtype)
    return replace(exact(a), value=quotient.astype(a.dtype.wide))


def reciprocal(x: Operand) -> Expected:
    return (1 / _promoted(x)[0]).expected(signed_zeros=True)


def power(base: Number, exponent: Number) -> Approx | Expected:
    if isinstance(base, Operand) and _is_integer(base) and _is_integer(exponent):
        whole = base.values.astype(np.int64) ** _values(exponent).astype(np.int64)
        return exactly(base.dtype.round(whole), base.dtype)
    x, y = _promoted(base, exponent)
    if isinstance(exponent, Operand):
        return x**y
    if exponent in _EXPONENTS_IN_TWO_STEPS:
        return (x**y).stored()
    # Type promotion lets a kernel convert the exponent to the result's dtype, and PyTorch's do.
    return (x**y).expected().or_else((x ** x.dtype.round(exponent)).expected())
