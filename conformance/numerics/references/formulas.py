"""Turns a NumPy function and its limit in ULPs into a reference for an elementwise operator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance.config.conventions import SUBNORMALS
from conformance.numerics.dtypes import FLOAT16, FLOAT32, Array, DType
from conformance.numerics.expected import Anything, Expected, PerConvention, exactly
from conformance.numerics.operand import Operand

Function = Callable[..., Any]
Gives = Callable[[DType], DType]

_CORRECTLY_ROUNDED = 2.0**-10  # in ULPs; leaves room for the reference's own rounding


def same(dtype: DType) -> DType:
    return dtype


def floating(dtype: DType) -> DType:
    """Return the result dtype of an operator that promotes integers and bool to float32."""
    return dtype if dtype.is_float else FLOAT32


@dataclass(frozen=True)
class Formula:
    """The reference for an elementwise operator. Call it with the operator's arguments.

    `value`, `terms` and `undefined_where` take the same arguments, with arrays in place of
    tensors. The allowed error is the sum of:

        ulps * ulp(value)                      in the accumulator type
        ulps * eps * |terms| + smallest normal in the accumulator type, if `terms` is given
        intermediate_ulps * ulp(max(|terms|, |value|))
                                               in the dtype, if that has 16 bits
    """

    value: Function
    ulps: float = 0  # 0 requires a correctly rounded result
    gives: Gives = floating  # maps the input's dtype to the result's
    # For a formula of several steps: the magnitude of its intermediates, if they can exceed the
    # result.
    terms: Function | None = None
    intermediate_ulps: float = (
        0  # for operators whose PyTorch kernels round intermediates to 16 bits
    )
    undefined_where: Function | None = (
        None  # a mask of the elements for which PyTorch defines no result
    )
    bit_exact: bool = False  # whether the result must match bit for bit, even in the sign of a zero

    def __call__(self, *args: Any, **options: Any) -> Expected | PerConvention:
        kept = self._expected(args, options)
        operands = [x for x in args if isinstance(x, Operand)]
        tiny = [is_subnormal(x.values, x.dtype) for x in operands]
        is_subnormal_result = is_subnormal(kept.value, kept.dtype)
        if not (np.any(is_subnormal_result) or any(map(np.any, tiny))):
            return kept

        def outputs(convention: str) -> Expected:
            if convention == "kept":
                return kept
            # Multiplying by the mask keeps the sign of each flushed element.
            zeroed = {x: x * ~mask for x, mask in zip(operands, tiny, strict=True)}
            flushed = self._expected([zeroed.get(x, x) for x in args], options)
            return kept.or_else(flushed).or_else(0, where=is_subnormal_result)

        return PerConvention(SUBNORMALS, outputs)

    def _expected(self, args: Any, options: dict[str, Any]) -> Expected:
        source = next(x.dtype for x in args if isinstance(x, Operand))
        dtype = self.gives(source)
        arrays = [_array(x, source, dtype) if isinstance(x, Operand) else x for x in args]
        value = np.asarray(self.value(*arrays, **options))
        if dtype.is_float:
            terms = None if self.terms is None else self.terms(*arrays, **options)
            expected = Expected(dtype, value, self.error(value, terms, dtype))
        else:
            expected = exactly(dtype.round(value), dtype)
        if self.undefined_where is None:
            return expected
        return expected.or_else(
            Anything(dtype, value), where=self.undefined_where(*arrays, **options)
        )

    def error(self, value: Array, terms: Array | None, dtype: DType) -> Array | float:
        """Return the allowed absolute error of each element of a result of that dtype."""
        if self.bit_exact:
            return 0
        precision = dtype.accumulator
        least = _CORRECTLY_ROUNDED if precision is dtype else 0.5
        error = max(self.ulps, least) * precision.ulp(value).astype(dtype.wide)
        size = 0 if terms is None else np.where(np.isfinite(terms), np.abs(terms), 0)
        if terms is not None:  # any step may also flush a subnormal intermediate
            error = error + self.ulps * precision.eps * size + precision.smallest_normal
        if self.intermediate_ulps and precision is not dtype:
            error = error + self.intermediate_ulps * dtype.ulp(np.maximum(size, np.abs(value)))
        if dtype.bound_factor > 1:
            error = error * (dtype.bound_factor if self.ulps else 1)
            # A fraction of the ULP at 0 underflows here, and an error of 0 would fix the sign of
            # zero.
            error = np.where(value == 0, np.maximum(error, dtype.negligible), error)
        return np.where(np.isfinite(value), error, 0)

    def giving(self, dtype: DType) -> Formula:
        """Return this formula with a fixed result dtype."""
        return replace(self, gives=lambda _: dtype)


def _array(x: Operand, source: DType, result: DType) -> Array:
    """Return the values to compute with. Integers become floats only if the result is a float."""
    if source.is_float:
        return x.values.astype(source.wide)
    if result.is_float:
        return result.accumulator.round(x.values).astype(result.wide)
    return x.values if x.values.dtype == bool else x.values.astype(np.int64)


def is_subnormal(values: Array, dtype: DType) -> Array:
    """Return a mask of the subnormal values, which a device may flush to zero.

    No hardware flushes float16, whose subnormals are normal numbers in its accumulator.
    """
    if not dtype.is_float or dtype is FLOAT16:
        return np.zeros((), bool)
    return (values != 0) & (np.abs(values) < dtype.smallest_normal)
