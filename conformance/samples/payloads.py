"""Generates values, indices and masks for operators that move elements without rounding."""

from __future__ import annotations

from typing import Any

import numpy as np

from conformance.numerics.dtypes import BOOL
from conformance.numerics.operand import Operand
from conformance.samples import values
from conformance.samples.generator import InputGenerator


def payload(data: InputGenerator, *shape: int) -> Operand:
    """Draw values to move, some of which would not survive arithmetic or a narrower type."""
    x = data.random(*shape)
    if data.dtype.is_complex:
        return x
    special = (
        np.array([np.inf, -np.inf, np.nan])
        if data.dtype.is_float
        else values.edge_values(data.dtype)
    )
    chosen = data.rng.random(shape) < 0.2
    return x.put(chosen, data.rng.choice(special, int(chosen.sum())))


def terms(data: InputGenerator, *shape: int) -> Operand:
    """Draw small nonzero integers, which add up exactly in any order, or else random bools."""
    if data.dtype is BOOL:
        return data.tensor(data.rng.random(shape) < 0.3, shape)
    signed = data.dtype.is_inexact or data.dtype.limits[0] < 0
    return data.drawn(lambda: data.rng.choice((-2, -1, 1, 2) if signed else (1, 2), shape), shape)


def filler(data: InputGenerator) -> Any:
    """Return a Python scalar that needs all the dtype's digits."""
    if data.dtype.is_inexact:
        return float(data.dtype.real.round(0.1))
    return data.dtype.limits[1] if data.dtype is BOOL else int(data.dtype.limits[1]) - 2


def addends(data: InputGenerator, *shape: int) -> Operand:
    """Draw values whose sum does not depend on the order. Sums of integers may wrap around."""
    return (
        terms(data, *shape)
        if data.dtype.is_inexact or data.dtype is BOOL
        else payload(data, *shape)
    )


def repeated(data: InputGenerator, limit: int, *shape: int) -> Operand:
    """Draw indices below `limit` with very unequal counts, including 0 and `limit - 1`."""
    found = (data.rng.random(shape) ** 2 * limit).astype(np.int64)
    found[..., 0], found[..., -1] = limit - 1, 0
    return data.indices(found, shape)


def unique(data: InputGenerator, *shape: int) -> Operand:
    """Draw indices that are a permutation along the last axis."""
    order = data.rng.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
    return data.indices(order, shape)


def mask(data: InputGenerator, *shape: int) -> Operand:
    """Draw a bool mask whose last element in each row is True."""
    return Operand.of(data.rng.random(shape) < 0.4, BOOL, shape).put((..., -1), True)


def wrapping(data: InputGenerator, n: int) -> Operand:
    """Draw n indices into a length of n, of which every second one is negative."""
    index = repeated(data, n, n)
    return index.put(np.s_[::2], index.values[::2] - n)
