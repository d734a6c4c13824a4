"""Describes the tensor dtypes, and rounds to them, without importing torch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

_EXPONENT_BITS = np.int64(0x7FF << 52)
_SHORT = 1000  # for fewer elements than this, NumPy's own float16 conversion is faster


@dataclass(frozen=True, eq=False)
class DType:
    """A torch dtype. On the host, float16 and bfloat16 values are held in float32 arrays."""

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
        info = np.iinfo(self.name)
        return info.min, info.max

    @cached_property
    def accumulator(self) -> DType:
        """The type that PyTorch computes in."""
        return FLOAT32 if self in (FLOAT16, BFLOAT16) else COMPLEX64 if self is COMPLEX32 else self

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
        return bits >> 16 if self is BFLOAT16 else _float16_tables()[0].take(bits >> 13)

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

FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
INTEGERS = (INT8, UINT8, INT16, INT32, INT64)
COMPLEXES = (COMPLEX64, COMPLEX128)
NUMBERS = (*FLOATS, *INTEGERS)
EVERY_DTYPE = (*NUMBERS, BOOL)  # every dtype that can be ordered, so no complex ones
WITH_COMPLEX = (*EVERY_DTYPE, *COMPLEXES)
# No case has these, but a few operators return them.
_RARE = (COMPLEX32, *(DType(f"uint{bits}", getattr(np, f"uint{bits}")) for bits in (16, 32, 64)))
DTYPES = {dtype.name: dtype for dtype in (*WITH_COMPLEX, *_RARE)}
