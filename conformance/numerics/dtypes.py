"""Describes the tensor dtypes, and rounds to them, without importing torch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conformance.numerics.formats import NumberFormat

Array = NDArray[Any]

_EXPONENT_BITS = np.int64(0x7FF << 52)
_SHORT = 1000  # for fewer elements than this, NumPy's own float16 conversion is faster


@dataclass(frozen=True, eq=False)
class DType:
    """A torch dtype. On the host, floats of 16 bits and fewer are held in float32 arrays."""

    name: str
    host: type[np.generic]  # the NumPy type that holds its values
    digits: int = 0  # the bits in a float's significand; 0 for other types
    max_exponent: int = 0
    part: DType | None = None  # for a complex type, the dtype of its real and imaginary parts

    def __str__(self) -> str:
        return self.name

    @cached_property
    def is_float(self) -> bool:
        return self.digits > 0

    @cached_property
    def is_complex(self) -> bool:
        return self.part is not None

    @cached_property
    def is_inexact(self) -> bool:
        return self.is_float or self.is_complex

    @cached_property
    def itemsize(self) -> int:
        """The size in bytes of one element on a device."""
        return np.dtype(self.host).itemsize // (1 if self.accumulator is self else 2)

    @cached_property
    def real(self) -> DType:
        return self.part or self

    @cached_property
    def min_exponent(self) -> int:
        return 1 - self.max_exponent

    @cached_property
    def eps(self) -> float:
        return 2.0 ** (1 - self.digits)

    @cached_property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @cached_property
    def smallest_subnormal(self) -> Any:
        return self.wide(self.smallest_normal) * self.eps

    @cached_property
    def negligible(self) -> Any:
        """An error so small that it rounds away, and only makes either sign of zero pass."""
        return max(self.smallest_subnormal / 4, np.finfo(self.wide).smallest_subnormal)

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """The lowest and the highest finite value."""
        if self.is_float:
            highest = (2 - self.eps) * 2.0**self.max_exponent
            return -highest, highest
        if self.host is np.bool_:
            return False, True
        info = np.iinfo(np.dtype(self.host).name)
        return info.min, info.max

    @cached_property
    def accumulator(self) -> DType:
        """The type that PyTorch computes in."""
        return FLOAT32 if self in (FLOAT16, BFLOAT16) else COMPLEX64 if self is COMPLEX32 else self

    @cached_property
    def double(self) -> DType:
        """The type in which the CPU computes a reference. Integers and bool stay as they are."""
        return COMPLEX128 if self.is_complex else FLOAT64 if self.is_float else self

    @cached_property
    def wide(self) -> type[np.floating[Any]]:
        """The type that references compute in."""
        return np.longdouble if self is FLOAT64 else np.float64

    @cached_property
    def bound_factor(self) -> int:
        """The factor on bounds: 2 if the reference is no more precise than the device, else 1.

        It is 2 for float64 on Windows and on macOS on Arm, where long double has only 64 bits.
        """
        return 2 if np.finfo(self.wide).eps >= self.eps else 1

    def ulp(self, values: Array) -> Array:
        """Return the spacing of this type's numbers at each value."""
        with np.errstate(over="ignore"):
            bits = np.asarray(values, np.float64).view(np.int64)
        spacing = np.asarray(bits & _EXPONENT_BITS).view(np.float64)
        np.maximum(spacing, self.smallest_normal, out=spacing)
        np.minimum(spacing, 2.0**1023, out=spacing)
        spacing *= self.eps
        return spacing

    def round(self, values: ArrayLike) -> Array:
        """Round to the nearest values of this type, ties to even, without double rounding."""
        array = np.asarray(values)
        if array.dtype == self.host and self.accumulator is self:
            return array
        if self.part is not None:
            rounded = np.empty(array.shape, self.host)
            rounded.real, rounded.imag = self.part.round(array.real), self.part.round(array.imag)
            return rounded
        with np.errstate(over="ignore", invalid="ignore"):
            if self is FLOAT16 and array.itemsize <= 8 and array.size < _SHORT:
                return array.astype(np.float16).astype(np.float32)
            if self.accumulator is not self and not self._holds_integers(array):
                spacing = self.ulp(array)
                array = np.asarray(array / spacing)
                np.rint(array, out=array)
                array *= spacing
                array = array.astype(self.host)
                if self is FLOAT16:  # for bfloat16, the cast to float32 has already overflowed
                    array[np.abs(array) > self.limits[1]] *= np.inf
            return array.astype(self.host, copy=False)

    def bits_of(self, values: Array) -> Array:
        """Return the bit patterns of float16 or bfloat16 values that are held in float32."""
        bits = np.asarray(values, np.float32).view(np.uint32)
        halves = bits >> 16 if self is BFLOAT16 else _float16_tables()[0].take(bits >> 13)
        return np.asarray(halves, np.uint16)

    def from_bits(self, bits: Array) -> Array:
        """Return the values, in float32, of float16 or bfloat16 bit patterns."""
        if self is BFLOAT16:
            return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)
        return np.asarray(_float16_tables()[1].take(bits))

    def _holds_integers(self, array: Array) -> bool:
        """Return whether these are integers that need no rounding, as most long inputs are."""
        if array.dtype.kind == "f" or array.size == 0:
            return False
        return max(-int(array.min()), int(array.max())) <= 2**self.digits


@dataclass(frozen=True, eq=False, kw_only=True)
class Float8(DType):
    """An 8-bit float. Its range and its special values follow no rule, so its format gives them."""

    format: NumberFormat

    @classmethod
    def named(cls, name: str, digits: int, max_exponent: int) -> Float8:
        return cls(name, np.float32, digits, max_exponent, format=NumberFormat(name))

    @cached_property
    def itemsize(self) -> int:
        return 1

    @cached_property
    def min_exponent(self) -> int:
        return int(self.format.info.minexp)

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        return float(self.format.info.min), self.format.largest

    @cached_property
    def accumulator(self) -> DType:
        return FLOAT32

    def round(self, values: ArrayLike) -> Array:
        return self.format.round(values)

    def bits_of(self, values: Array) -> Array:
        return self.format.encode(values)

    def from_bits(self, bits: Array) -> Array:
        return self.format.decode(bits)


@cache
def _float16_tables() -> tuple[Array, Array]:
    """Return lookup tables from a float32's 19 leading bits to float16 bits, and back to float32.

    NumPy's own conversion is much slower.
    """
    values = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    with np.errstate(all="ignore"):
        halves = (np.arange(2**19, dtype=np.uint32) << 13).view(np.float32).astype(np.float16)
    return halves.view(np.uint16), values


FLOAT16 = DType("float16", np.float32, digits=11, max_exponent=15)
BFLOAT16 = DType("bfloat16", np.float32, digits=8, max_exponent=127)
FLOAT32 = DType("float32", np.float32, digits=24, max_exponent=127)
FLOAT64 = DType("float64", np.float64, digits=53, max_exponent=1023)
INT8 = DType("int8", np.int8)
UINT8 = DType("uint8", np.uint8)
INT16 = DType("int16", np.int16)
INT32 = DType("int32", np.int32)
INT64 = DType("int64", np.int64)
BOOL = DType("bool", np.bool_)
COMPLEX64 = DType("complex64", np.complex64, part=FLOAT32)
COMPLEX128 = DType("complex128", np.complex128, part=FLOAT64)
COMPLEX32 = DType("complex32", np.complex64, part=FLOAT16)
UINT16 = DType("uint16", np.uint16)
UINT32 = DType("uint32", np.uint32)
UINT64 = DType("uint64", np.uint64)
E4M3FN = Float8.named("float8_e4m3fn", digits=4, max_exponent=8)
E5M2 = Float8.named("float8_e5m2", digits=3, max_exponent=15)
E4M3FNUZ = Float8.named("float8_e4m3fnuz", digits=4, max_exponent=7)
E5M2FNUZ = Float8.named("float8_e5m2fnuz", digits=3, max_exponent=15)
E8M0FNU = Float8.named("float8_e8m0fnu", digits=1, max_exponent=127)
# An element is a byte with two values, and is held as that byte: see `formats.pack_float4`.
FLOAT4_PAIR = DType("float4_e2m1fn_x2", np.uint8)

FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
INTEGERS = (INT8, UINT8, INT16, INT32, INT64)
COMPLEXES = (COMPLEX64, COMPLEX128)
NUMBERS = (*FLOATS, *INTEGERS)
EVERY_DTYPE = (*NUMBERS, BOOL)  # every dtype that can be ordered, so no complex ones
WITH_COMPLEX = (*EVERY_DTYPE, *COMPLEXES)
# PyTorch has few operators for the dtypes below, and a device need not have them at all.
RARE = (COMPLEX32, UINT16, UINT32, UINT64)
FLOAT8S = (E4M3FN, E5M2, E4M3FNUZ, E5M2FNUZ, E8M0FNU)
QUANTISED = (*FLOAT8S, FLOAT4_PAIR)
DTYPES = {dtype.name: dtype for dtype in (*WITH_COMPLEX, *RARE, *QUANTISED)}
