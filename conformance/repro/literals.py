"""Writes a tensor as source, bit for bit, in the shortest form that a reader can follow."""

from __future__ import annotations

import base64
import math
import textwrap
import zlib
from typing import Any

import numpy as np
import torch

from conformance.devices.transfer import upload
from conformance.numerics.dtypes import BFLOAT16, FLOAT4_PAIR, FLOAT8S, FLOAT32, UINT8, Array, DType
from conformance.numerics.expected import identical

_MOST_NUMBERS = 400  # beyond this nobody reads them
_FEW = 8
_WIDTH = 92


def number(value: Any) -> str:
    """Return source that evaluates to exactly this number."""
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, int):
        return repr(value)
    if isinstance(value, complex):
        return f"complex({number(value.real)}, {number(value.imag)})"
    if math.isfinite(value):
        return repr(float(value))
    sign = "-" if np.signbit(value) else ""
    return f"{sign}math.{abs(float(value))}"


def subscript(index: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, index))}]" if index else ""


def tensor(name: str, values: Array, dtype: DType) -> list[str]:
    """Return statements that put the values in a CPU tensor of that name."""
    flat, shape, of_dtype = values.ravel(), values.shape, f"dtype=torch.{dtype}"
    reshaped = f".reshape{shape}" if len(shape) > 1 else ""
    if flat.size == 0:
        return [f"{name} = torch.empty({shape}, {of_dtype})"]
    if _has_odd_nans(flat, dtype):
        return _packed(name, flat, dtype, f".reshape({shape})")
    if dtype is FLOAT4_PAIR:
        return [*tensor(name, values, UINT8), f"{name} = {name}.view(torch.{dtype})"]
    if dtype in FLOAT8S and flat.size <= _MOST_NUMBERS:  # the cast is exact
        return [*tensor(name, values, FLOAT32), f"{name} = {name}.to(torch.{dtype})"]
    if dtype in FLOAT8S:
        return _packed(name, flat, dtype, reshaped)
    if flat.size > _FEW:
        filler = np.sort(flat)[flat.size // 2]
        others = np.argwhere(~identical(values, np.full_like(values, filler)))
        if len(others) <= min(flat.size // 4, 2 * _FEW):
            return [
                f"{name} = torch.full({shape}, {_short(filler, dtype)}, {of_dtype})",
                *(
                    f"{name}{subscript(index)} = {_short(values[index], dtype)}"
                    for index in map(tuple, others.tolist())
                ),
            ]
    for period in (2, 16):
        if flat.size > 4 * _FEW and identical(np.resize(flat[:period], flat.size), flat).all():
            return [
                *tensor(name, flat[:period], dtype),
                f"{name} = {name}.repeat({-(-flat.size // period)})[:{flat.size}]{reshaped}",
            ]
    if flat.size > _MOST_NUMBERS:
        return _packed(name, flat, dtype, reshaped)
    line = f"{name} = torch.tensor({_nested(values, dtype)}, {of_dtype})"
    if len(line) <= _WIDTH:
        return [line]
    rows = textwrap.wrap(_nested(flat, dtype)[1:-1], _WIDTH, break_on_hyphens=False)
    return [
        f"{name} = torch.tensor([",
        *(f"    {row}" for row in rows),
        f"], {of_dtype}){reshaped}",
    ]


def _has_odd_nans(flat: Array, dtype: DType) -> bool:
    """Return whether a NaN has bits that a literal would lose.

    A literal has no payload, and converting one to bfloat16 drops its sign.
    """
    if not dtype.is_float or not (nans := flat[np.isnan(flat)]).size:
        return False
    literal = np.copysign(np.full_like(nans, np.nan), 1 if dtype is BFLOAT16 else nans)
    return nans.tobytes() != literal.tobytes()


def _nested(values: Array, dtype: DType) -> str:
    if values.ndim == 0:
        return _short(values[()], dtype)
    return f"[{', '.join(_nested(np.asarray(row), dtype) for row in values)}]"


def _short(value: Any, dtype: DType) -> str:
    """Return the shortest literal that torch, converting through float32, reads as the value."""
    if dtype.is_float and np.isfinite(value):
        for digits in range(1, 17):
            short = float(f"{value:.{digits}g}")
            fits = abs(short) <= dtype.limits[1]  # torch.full refuses what would round down
            if fits and dtype.round(dtype.host(short)) == value:
                return repr(short)
    return number(value)


def _packed(name: str, flat: Array, dtype: DType, reshaped: str) -> list[str]:
    """Return statements that rebuild the tensor from its compressed bytes."""
    raw = upload(flat, dtype, torch.device("cpu")).view(torch.uint8).numpy().tobytes()
    text = base64.b64encode(zlib.compress(raw)).decode()
    return [
        "packed = zlib.decompress(base64.b64decode(",
        *(f'    "{text[start : start + _WIDTH]}"' for start in range(0, len(text), _WIDTH)),
        "))",
        f"{name} = torch.frombuffer(bytearray(packed), dtype=torch.{dtype}){reshaped}",
    ]
