"""Defines the unary and binary elementwise operators. The limits in ULPs are OpenCL's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from conformance.numerics.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    Array,
    DType,
)
from conformance.numerics.references.formulas import Formula, Function, same

FUNCTIONAL = "nn.functional."
_PI = np.arccos(np.longdouble(-1))
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772848170429916717, 1.0507009873554804934193349852946
_STEPS = 8  # the ULPs of a formula with one exponential, one division and a few roundings


def _same_dtype(value: Function, **more: Any) -> Formula:
    """Return a formula whose result has the input's dtype and by default is correctly rounded."""
    return Formula(value, gives=same, **more)


def _predicate(value: Function, **more: Any) -> Formula:
    return Formula(value, **more).giving(BOOL)


def _of_floats(function: Callable[[Array], Array]) -> Function:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def _by_libm(function: Callable[[float], float]) -> Function:
    def at(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):  # at a pole, or on overflow of float64
            return math.inf

    return lambda x: np.asarray(np.frompyfunc(at, 1, 1)(x.astype(np.float64)), x.dtype)


def _cast(dtype: DType) -> Formula:
    if dtype.is_float:
        return Formula(lambda x: x).giving(dtype)
    lowest, highest = map(float, dtype.limits)

    def out_of_range(x: Array) -> Array:
        return (x.dtype.kind == "f") & ~((x >= lowest) & (x < highest))

    return Formula(lambda x: x, undefined_where=out_of_range).giving(dtype)


def _activation(value: Function, terms: Function | None = None, **more: Any) -> Formula:
    """Return an activation's formula, with a limit of 8 ULPs.

    The default `terms` allow for one more rounding of the exponential's argument.
    """

    def conditioning(x: Array, *args: Any, **kwargs: Any) -> Array:
        size = np.abs(value(x, *args, **kwargs))
        return size * (1 + np.where(size < 1, np.abs(x), 0))

    def indeterminate(x: Array, *args: Any, **kwargs: Any) -> Array:
        return np.isinf(x) & np.isnan(value(x, *args, **kwargs))

    return Formula(
        value, _STEPS, terms=terms or conditioning, undefined_where=indeterminate, **more
    )


_erf, _erfc, _lgamma = map(_by_libm, (math.erf, math.erfc, math.lgamma))


def _sigmoid(x: Array) -> Array:
    return np.where(x < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def _softplus(x: Array, beta: float = 1, threshold: float = 20) -> Array:
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


def _gelu(x: Array, approximate: str = "none") -> Array:
    if approximate == "tanh":
        return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x / 2 * _erfc(-x / math.sqrt(2))


def _elu(x: Array, alpha: float = 1) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _celu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x / alpha))


def _gated_terms(x: Array) -> Array:
    """Return the `terms` of x * gate(x), where the gate is a factor that may be flushed to zero."""
    tiny = FLOAT32.smallest_normal / FLOAT32.eps if x.dtype == np.float64 else 2.0**-970
    return np.abs(x) * (_sigmoid(x) * (1 + np.maximum(-x, 0)) + tiny)


def _like_x(x: Array, *args: Any, **kwargs: Any) -> Array:
    return x


def _at_least_one(x: Array, *args: Any, **kwargs: Any) -> Array:
    return np.ones_like(x)


def _near_one(x: Array, *args: Any, **kwargs: Any) -> Array:
    """Return the `terms` of the ELU family, whose documented formula exp(x) - 1 cancels near 0."""
    return np.where(x > 0, x, 2)


def _logit(x: Array, eps: float | None = None) -> Array:
    x = x if eps is None else np.clip(x, eps, 1 - eps)
    return np.log(x / (1 - x))


def _mvlgamma(x: Array, p: int) -> Array:
    return sum(_lgamma(x - k / 2) for k in range(p)) + p * (p - 1) / 4 * np.log(x.dtype.type(_PI))


def _mvlgamma_terms(x: Array, p: int) -> Array:
    return p + np.abs(_mvlgamma(x, p))


def _nan_to_num(x: Array, nan: float, posinf: float, neginf: float) -> Array:
    return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


UNARY = {
    "abs": _same_dtype(np.abs, bit_exact=True),
    "neg": _same_dtype(np.negative, bit_exact=True),
    "square": Formula(lambda x: x * x, gives=lambda dtype: INT64 if dtype is BOOL else dtype),
    **dict.fromkeys(
        ("sign", "sgn"), _same_dtype(lambda x: np.sign(x * 1), undefined_where=np.isnan)
    ),
    "floor": _same_dtype(_of_floats(np.floor)),
    "ceil": _same_dtype(_of_floats(np.ceil)),
    "trunc": _same_dtype(_of_floats(np.trunc)),
    "round": _same_dtype(_of_floats(np.rint)),
    "frac": _same_dtype(lambda x: x - np.trunc(x), undefined_where=np.isinf),
    "clamp": _same_dtype(lambda x, min, max: np.minimum(np.maximum(x, min), max)),
    "nan_to_num": _same_dtype(_nan_to_num),
    "bitwise_not": _same_dtype(np.invert),
    "logical_not": _predicate(np.logical_not),
    "signbit": _predicate(np.signbit, undefined_where=np.isnan),
    "isreal": _predicate(lambda x: np.ones(x.shape, bool)),
    **{
        name: _predicate(getattr(np, name))
        for name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf")
    },
    "bool": _predicate(lambda x: x != 0),
    "half": _cast(FLOAT16),
    "bfloat16": _cast(BFLOAT16),
    "float": _cast(FLOAT32),
    "double": _cast(FLOAT64),
    "char": _cast(INT8),
    "byte": _cast(UINT8),
    "short": _cast(INT16),
    "int": _cast(INT32),
    "long": _cast(INT64),
    "reciprocal": Formula(lambda x: 1 / x, 2.5),
    "sqrt": Formula(np.sqrt, 3),
    "rsqrt": Formula(lambda x: 1 / np.sqrt(x), 2, intermediate_ulps=1),
    "deg2rad": Formula(lambda x: x * x.dtype.type(_PI / 180), 2),
    "rad2deg": Formula(lambda x: x * x.dtype.type(180 / _PI), 2),
    **{
        name: Formula(getattr(np, name), 3)
        for name in ("exp", "exp2", "expm1", "log", "log2", "log10")
    },
    "log1p": Formula(np.log1p, 2),
    **{name: Formula(getattr(np, name), 4) for name in ("sin", "cos", "sinh", "cosh")},
    **{
        f"a{name}": Formula(getattr(np, f"arc{name}"), 4) for name in ("sin", "cos", "sinh", "cosh")
    },
    **{name: Formula(getattr(np, name), 5) for name in ("tan", "tanh")},
    **{f"a{name}": Formula(getattr(np, f"arc{name}"), 5) for name in ("tan", "tanh")},
    "erf": Formula(_erf, 16),
    "erfc": Formula(_erfc, 16),
    "lgamma": Formula(_lgamma, 16, terms=lambda x: 1 + np.abs(np.minimum(x, 0))),
    "mvlgamma": Formula(
        _mvlgamma,
        16,
        terms=_mvlgamma_terms,
        intermediate_ulps=3,
        undefined_where=lambda x, p: x <= (p - 1) / 2,
    ),
    "logit": Formula(_logit, _STEPS, terms=_at_least_one, intermediate_ulps=3),
    "sigmoid": _activation(_sigmoid),
    "special.entr": _activation(
        lambda x: np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x))),
        _like_x,
        intermediate_ulps=1,
    ),
    f"{FUNCTIONAL}relu": _same_dtype(lambda x: np.maximum(x, 0)),
    f"{FUNCTIONAL}relu6": _same_dtype(lambda x: np.clip(x, 0, 6)),
    f"{FUNCTIONAL}hardtanh": _same_dtype(lambda x, min_val, max_val: np.clip(x, min_val, max_val)),
    f"{FUNCTIONAL}threshold": _same_dtype(
        lambda x, threshold, value: np.where(x <= threshold, value, x),
        undefined_where=lambda x, **_: np.isnan(x),
    ),
    f"{FUNCTIONAL}hardshrink": _same_dtype(
        lambda x, lambd: np.where(np.abs(x) <= lambd, 0, x),
        undefined_where=lambda x, **_: np.isnan(x),
    ),
    f"{FUNCTIONAL}softshrink": _same_dtype(
        lambda x, lambd: x - np.clip(x, -lambd, lambd), undefined_where=lambda x, **_: np.isnan(x)
    ),
    f"{FUNCTIONAL}leaky_relu": Formula(
        lambda x, negative_slope: np.where(x > 0, x, x * negative_slope), 1
    ),
    f"{FUNCTIONAL}hardsigmoid": _activation(lambda x: np.clip(x / 6 + 0.5, 0, 1), _at_least_one),
    f"{FUNCTIONAL}hardswish": _activation(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), _like_x),
    f"{FUNCTIONAL}elu": _activation(_elu, _near_one),
    f"{FUNCTIONAL}celu": _activation(_celu, _near_one),
    f"{FUNCTIONAL}selu": _activation(lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA), _near_one),
    f"{FUNCTIONAL}gelu": _activation(_gelu, _like_x),
    f"{FUNCTIONAL}silu": _activation(lambda x: x * _sigmoid(x), _gated_terms),
    f"{FUNCTIONAL}mish": _activation(lambda x: x * np.tanh(np.logaddexp(0, x)), _gated_terms),
    f"{FUNCTIONAL}softplus": _activation(_softplus),
    f"{FUNCTIONAL}logsigmoid": _activation(lambda x: -np.logaddexp(0, -x)),
    f"{FUNCTIONAL}softsign": Formula(
        lambda x: x / (1 + np.abs(x)),
        4,
        terms=np.tanh,
        intermediate_ulps=3,
        undefined_where=np.isinf,
    ),
    f"{FUNCTIONAL}tanhshrink": Formula(
        lambda x: x - np.tanh(x), 5, terms=np.tanh, intermediate_ulps=3
    ),
}


def _sum(a: Array, b: Array, alpha: float = 1, sign: int = 1) -> Array:
    return a | b if a.dtype == bool else a + sign * alpha * b


def _x_times(logarithm: Callable[[Array], Array]) -> Function:
    return lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * logarithm(y))


def _larger_size(a: Array, b: Array) -> Array:
    return 1 + np.abs(np.maximum(a, b))


BINARY = {
    "add": _same_dtype(_sum),
    "sub": _same_dtype(partial(_sum, sign=-1)),
    "rsub": _same_dtype(lambda a, b, alpha=1: b - alpha * a),
    "mul": _same_dtype(np.multiply),
    "true_divide": Formula(np.divide, 2.5),
    "fmod": _same_dtype(np.fmod),
    "remainder": _same_dtype(np.remainder),
    "floor_divide": _same_dtype(
        np.floor_divide, ulps=2.5, intermediate_ulps=1, undefined_where=lambda a, b: np.isinf(a)
    ),
    **dict.fromkeys(("maximum", "clamp_min"), _same_dtype(np.maximum)),
    **dict.fromkeys(("minimum", "clamp_max"), _same_dtype(np.minimum)),
    **{name: _same_dtype(getattr(np, name)) for name in ("fmax", "fmin", "gcd", "lcm")},
    **{
        f"bitwise_{name}": _same_dtype(getattr(np, f"bitwise_{name}"))
        for name in ("and", "or", "xor")
    },
    "bitwise_left_shift": _same_dtype(np.left_shift),
    "bitwise_right_shift": _same_dtype(np.right_shift),
    **{
        f"logical_{name}": _predicate(getattr(np, f"logical_{name}"))
        for name in ("and", "or", "xor")
    },
    "eq": _predicate(np.equal),
    "ne": _predicate(np.not_equal),
    "lt": _predicate(np.less),
    "le": _predicate(np.less_equal),
    "gt": _predicate(np.greater),
    "ge": _predicate(np.greater_equal),
    "heaviside": _same_dtype(
        lambda a, b: np.where(a == 0, b, a > 0), undefined_where=lambda a, b: np.isnan(a)
    ),
    "copysign": Formula(np.copysign, bit_exact=True, undefined_where=lambda a, b: np.isnan(b)),
    "atan2": Formula(np.arctan2, 6),
    "hypot": Formula(np.hypot, 4),
    "xlogy": Formula(_x_times(np.log), 4, intermediate_ulps=1),
    "special.xlog1py": Formula(
        _x_times(np.log1p), 4, terms=lambda x, y: 0 * x, intermediate_ulps=1
    ),
    "logaddexp": Formula(np.logaddexp, _STEPS, terms=_larger_size),
    "logaddexp2": Formula(np.logaddexp2, _STEPS, terms=_larger_size),
}
