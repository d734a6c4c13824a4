"""Adds matrix products and elementwise functions to Approx, for the formula of a fused kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conformance.numerics import approx
from conformance.numerics.approx import Approx, Axes, growth
from conformance.numerics.dtypes import FLOAT64, Array
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import FUNCTIONAL, UNARY

_EVERYWHERE = (-np.inf, np.inf)
_POSITIVE = (0, np.inf)
_UNIT = (-1, 1)
_PI = np.arccos(np.longdouble(-1))

# Given the lower end of an interval, lists the points at which a function may turn round in it.
Turns = Callable[[Array], Sequence[ArrayLike]]


def _at(*points: float) -> Turns:
    return lambda _: points


def _each_pi_from(start: Any) -> Turns:
    """Give the next two turns of a wave. A longer interval holds no value that they lack."""
    return lambda low: [start + _PI * (np.ceil((low - start) / _PI) + k) for k in (0, 1)]


def _method(
    name: str,
    turns: Turns | None = None,
    domain: tuple[float, float] = _EVERYWHERE,
    poles: Turns | None = None,
    **defaults: Any,
) -> Callable[..., Composable]:
    """Make the method for a row of UNARY, which is monotonic between its `turns` and `poles`.

    The error of the result has two parts: how far the function moves while its argument stays
    within its own error, and the most that the suite allows the function there.
    """
    formula = UNARY[name]

    def method(self: Composable, *args: Any, **options: Any) -> Composable:
        options = defaults | dict(zip([*defaults][: len(args)], args, strict=True)) | options
        with np.errstate(all="ignore"):
            x, wide = self.value, self.dtype.wide
            low, high = (np.clip(end, *domain) for end in _interval(self))
            inner = [np.clip(each, low, high).astype(wide) for each in turns(low)] if turns else []
            value = np.asarray(formula.value(x, **options))

            def error_at(point: Array) -> Array:
                there = np.asarray(formula.value(point, **options))
                terms = formula.terms and formula.terms(point, **options)
                own = formula.error(there, terms, self.dtype)
                flushed = np.where(np.abs(there) < self.precision.smallest_normal, np.abs(there), 0)
                return np.where(there == value, 0, np.abs(there - value)) + own + flushed

            points = [x, low, high, *inner] if np.any(self.error) else [x]
            error = reduce(np.maximum, map(error_at, points))
            for pole in poles(low) if poles else ():
                error = np.where((low <= pole) & (pole <= high) & (low < high), np.inf, error)
            return replace(self, value=value, error=np.where(np.isnan(error), np.inf, error))

    method.__doc__ = f"Apply torch.{name} to each element."
    return method


def _interval(x: Approx) -> tuple[Array, Array]:
    """Return the least and the greatest value that a correct device may hold."""
    error = np.where(np.isfinite(x.value) & ~np.isnan(x.error), x.error, 0)
    # Some references round their argument to float64, which must not narrow the interval.
    error = np.where(error > 0, error + FLOAT64.eps * np.abs(x.value), 0)
    return x.value - error, x.value + error


@dataclass(frozen=True)
class Composable(Approx):
    """An Approx with the methods of a tensor that fused kernels need."""

    def __matmul__(self, other: Approx | ArrayLike) -> Composable:
        return self._product(self.constant(other), self.constant(0))

    def __rmatmul__(self, other: ArrayLike) -> Composable:
        return Composable(**vars(self.constant(other))) @ self

    def linear(self, weight: Approx, bias: Approx | None = None) -> Composable:
        """Compute self @ weight.T + bias, where the bias may be added at any point of the sum."""
        return self._product(weight.map(np.transpose), self.constant(0 if bias is None else bias))

    @property
    def T(self) -> Approx:
        return self.map(np.transpose)

    @property
    def mT(self) -> Approx:
        return self.transpose(-1, -2)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def transpose(self, first: int, second: int) -> Approx:
        return self.map(lambda array: array.swapaxes(first, second))

    def reshape(self, *shape: int) -> Approx:
        return self.map(lambda array: array.reshape(*shape))

    def mean(self, axes: Axes = None, keepdims: bool = False) -> Approx:
        total = self.sum(axes, keepdims)
        return total / (self.value.size // max(total.value.size, 1))

    def minimum(self, other: Approx | ArrayLike) -> Approx:
        return -(-self).maximum(-self.constant(other))

    def clamp(self, min: float = -np.inf, max: float = np.inf) -> Approx:
        return self.minimum(max).maximum(min)

    def _product(self, other: Approx, bias: Approx) -> Composable:
        """Compute self @ other + bias, for any order of additions.

        As for the suite's own products, n terms add ((1 + u)^(n + 2) - 1) * sum(|a| * |b|).
        """
        with np.errstate(all="ignore"):
            (a, a_error), (b, b_error), (c, c_error) = map(_magnitudes, (self, other, bias))
            inherited = a @ b_error + a_error @ (b + b_error) + c_error
            abs_sum, terms = a @ b + c + inherited, a.shape[-1]
            flushed = np.where(abs_sum > 0, 2 * terms * self.precision.smallest_normal, 0)
            error = inherited + growth(terms + 2, self.unit_roundoff) * abs_sum + flushed
            value = np.asarray(self.value @ other.value + bias.value)
        return replace(self, value=value, error=np.where(np.isnan(error), np.inf, error))

    exp = _method("exp")
    exp2 = _method("exp2")
    expm1 = _method("expm1")
    log = _method("log", domain=_POSITIVE)
    log2 = _method("log2", domain=_POSITIVE)
    log10 = _method("log10", domain=_POSITIVE)
    log1p = _method("log1p", domain=(-1, np.inf))
    rsqrt = _method("rsqrt", domain=_POSITIVE)
    reciprocal = _method("reciprocal", poles=_at(0))
    square = _method("square", _at(0))
    sin = _method("sin", _each_pi_from(_PI / 2))
    cos = _method("cos", _each_pi_from(0))
    tan = _method("tan", poles=_each_pi_from(_PI / 2))
    asin = _method("asin", domain=_UNIT)
    acos = _method("acos", domain=_UNIT)
    atan = _method("atan")
    sinh = _method("sinh")
    cosh = _method("cosh", _at(0))
    tanh = _method("tanh")
    asinh = _method("asinh")
    acosh = _method("acosh", domain=(1, np.inf))
    atanh = _method("atanh", domain=_UNIT)
    erf = _method("erf")
    erfc = _method("erfc")
    sigmoid = _method("sigmoid")
    logit = _method("logit", domain=(0, 1))
    sign = _method("sign")
    floor = _method("floor")
    ceil = _method("ceil")
    trunc = _method("trunc")
    round = _method("round")
    relu = _method(f"{FUNCTIONAL}relu")
    relu6 = _method(f"{FUNCTIONAL}relu6")
    leaky_relu = _method(f"{FUNCTIONAL}leaky_relu", _at(0), negative_slope=0.01)
    elu = _method(f"{FUNCTIONAL}elu", _at(0), alpha=1.0)
    celu = _method(f"{FUNCTIONAL}celu", alpha=1.0)
    selu = _method(f"{FUNCTIONAL}selu", _at(0))
    # These three have one minimum. That of gelu is given for its exact and its tanh form.
    gelu = _method(
        f"{FUNCTIONAL}gelu", _at(-0.7517915246935645, -0.7524614220710163), approximate="none"
    )
    silu = _method(f"{FUNCTIONAL}silu", _at(-1.2784645427610738))
    mish = _method(f"{FUNCTIONAL}mish", _at(-1.1924312145154952))
    hardsigmoid = _method(f"{FUNCTIONAL}hardsigmoid")
    hardswish = _method(f"{FUNCTIONAL}hardswish", _at(-1.5))
    softplus = _method(f"{FUNCTIONAL}softplus", beta=1.0, threshold=20.0)
    logsigmoid = _method(f"{FUNCTIONAL}logsigmoid")
    softsign = _method(f"{FUNCTIONAL}softsign")


def _magnitudes(x: Approx) -> tuple[Array, Array]:
    """Return |value| and the error, with 0 for an element that is not finite, and so has none."""
    is_finite = np.isfinite(x.value)
    error = np.where(is_finite & ~np.isnan(x.error), x.error, 0)
    return np.where(is_finite, np.abs(x.value), 0), error


def exact(operand: Operand) -> Composable:
    """Wrap the operand's values with no error."""
    return Composable(**vars(approx.exact(operand)))
