"""Describes the floats of 8 bits and fewer as data. `ml_dtypes` rounds to them and decodes them.

Nothing is taken from torch, whose `finfo` is wrong for one of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_QUIET_NAN = 0x7FC00000


@dataclass(frozen=True)
class NumberFormat:
    """A small float. Its bit patterns are called codes, and its values are held in float32."""

    name: str  # as ml_dtypes spells it

    @cached_property
    def info(self) -> Any:
        """The `finfo` of the format."""
        return _ml_dtypes().finfo(self._type)

    @cached_property
    def largest(self) -> float:
        return float(self.info.max)

    @cached_property
    def values(self) -> NDArray[np.float32]:
        """The value of every code. A NaN has its code as its payload, so that `encode` finds it."""
        codes = np.arange(2**self.info.bits, dtype=np.uint8)
        values = codes.view(self._type).astype(np.float32)
        is_nan = np.isnan(values)
        values.view(np.uint32)[is_nan] = codes[is_nan].astype(np.uint32) | _QUIET_NAN
        values.flags.writeable = False
        return values

    def decode(self, codes: ArrayLike) -> NDArray[np.float32]:
        return np.asarray(self.values[np.asarray(codes)])

    def encode(self, values: ArrayLike) -> NDArray[np.uint8]:
        """Return the codes of the nearest values, ties to even, without double rounding.

        What overflows becomes an infinity, or else NaN, or else the largest value: the first of
        these that the format has.
        """
        with np.errstate(all="ignore"):
            single = _to_odd(np.asarray(values))
            codes = single.astype(self._type).view(np.uint8)
        bits = single.view(np.uint32)
        payload = np.asarray(bits % len(self.values), np.uint8)
        is_decoded_nan = np.isnan(single) & (self.decode(payload).view(np.uint32) == bits)
        return np.where(is_decoded_nan, payload, codes)

    def round(self, values: ArrayLike) -> NDArray[np.float32]:
        return self.decode(self.encode(values))

    @property
    def _type(self) -> Any:
        return getattr(_ml_dtypes(), self.name)


def _ml_dtypes() -> Any:
    import ml_dtypes  # takes over half a second, and most processes meet no small float

    return ml_dtypes


def _to_odd(values: NDArray[Any]) -> NDArray[np.float32]:
    """Round to float32, and to its odd neighbour if inexact, so that no new tie arises.

    ml_dtypes converts a wider value through float32.
    """
    single = values.astype(np.float32)
    if values.dtype == np.float32:
        return single
    is_off = (single != values) & np.isfinite(single) & (single.view(np.uint32) % 2 == 0)
    beyond = np.where(values > single, np.inf, -np.inf).astype(np.float32)
    return np.where(is_off, np.nextafter(single, beyond), single)


E2M1 = NumberFormat("float4_e2m1fn")


def pack_float4(values: ArrayLike) -> NDArray[np.uint8]:
    """Round to e2m1, and pack each pair along the last axis into a byte, with the first one low."""
    codes = E2M1.encode(values)
    return np.asarray(codes[..., 0::2] | codes[..., 1::2] << 4, np.uint8)


def unpack_float4(packed: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the two values of each byte, in an array whose last axis is twice as long."""
    codes = np.stack([packed & 0xF, packed >> 4], axis=-1)
    return E2M1.decode(codes.reshape(*packed.shape[:-1], 2 * packed.shape[-1]))
