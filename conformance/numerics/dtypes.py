"""The element types, described without torch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class DType:
    name: str
    host: type[np.generic]  # the NumPy type that holds its values
    digits: int = 0  # of a float's significand, in bits
    max_exponent: int = 0

    def __str__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.digits > 0

    @property
    def min_exponent(self) -> int:
        return 1 - self.max_exponent

    @property
    def eps(self) -> float:
        return 2.0 ** (1 - self.digits)

    @property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @property
    def smallest_subnormal(self) -> Any:
        return self.wide(self.smallest_normal) * self.eps

    @property
    def negligible(self) -> Any:
        """An error that rounds away, and so admits nothing but the other sign of zero."""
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

    @property
    def accumulator(self) -> DType:
        """The type that PyTorch computes in."""
        return FLOAT32 if self in (FLOAT16, BFLOAT16) else self

    @property
    def wide(self) -> type[np.floating[Any]]:
        """The type that references compute in."""
        return np.longdouble if self is FLOAT64 else np.float64

    def ulp(self, values: Array) -> Array:
        """The spacing of this type's numbers at each value."""
        _, exponent = np.frexp(np.maximum(np.abs(values), self.wide(self.smallest_normal)))
        return np.ldexp(self.wide(1), exponent - self.digits)

    def round(self, values: ArrayLike) -> Array:
        """The nearest values of this type, ties to even, rounding only once."""
        array = np.asarray(values)
        with np.errstate(over="ignore", invalid="ignore"):
            if self.accumulator is not self:
                spacing = self.ulp(array.astype(np.float64, copy=False))
                array = np.rint(array / spacing) * spacing
                array = np.where(np.abs(array) > self.limits[1], array * np.inf, array)
            return array.astype(self.host, copy=False)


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

FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
INTEGERS = (INT8, UINT8, INT16, INT32, INT64)
EVERY_DTYPE = (*FLOATS, *INTEGERS, BOOL)
DTYPES = {dtype.name: dtype for dtype in EVERY_DTYPE}
