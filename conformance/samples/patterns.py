"""Generates rows on which a dropped, repeated or misplaced element shows at any length."""

from __future__ import annotations

import numpy as np

from conformance.numerics.dtypes import Array, DType
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import edges

Rng = np.random.Generator


def cancelling(rng: Rng, rows: int, length: int) -> Array:
    """Return small nonzero integers whose sum over any contiguous range is small.

    They add up exactly in any order, and the total is so small that even bfloat16 shows a change of
    1. They are the steps of a bounded random walk that never stays in place.
    """
    states = 16 if length <= 2**20 else 4  # keeps the sum of magnitudes below 2**24
    walk = np.cumsum(rng.integers(1, states, (rows, length + 1), dtype=np.int32), axis=1) % states
    return np.diff(walk, axis=1)


def spikes(rng: Rng, rows: int, length: int) -> Array:
    """Return rows of zeros, with large values at both ends and at two block boundaries."""
    values = np.zeros((rows, length), np.int8)
    row = np.arange(rows)
    for height in (9, -11):
        values[row, rng.choice(edges(length), rows)] = height
    values[:, 0] = -10
    values[:, -1] = 12
    return values


def raised_spikes(rng: Rng, rows: int, length: int) -> Array:
    """Return `spikes` plus 4, so that an extra 0 read by mistake changes the variance too.

    If there are several rows, the first is not raised.
    """
    values = spikes(rng, rows, length)
    first_raised = 1 if rows > 1 else 0
    values[first_raised:] += 4
    return values


def ranked(rng: Rng, rows: int, length: int, dtype: DType, largest: bool) -> tuple[Array, int]:
    """Return rows of one sign, and a value of that sign that would be their maximum or minimum.

    Where the dtype allows, 0 beats that value in turn. This exposes a kernel that pads a masked
    tail with 0, the most common wrong identity.
    """
    if dtype.name == "bool":
        return np.full((rows, length), not largest), largest
    period = rng.integers(3, 100, min(rows * length, 10_007), dtype=np.int8)
    values = np.resize(period, (rows, length))
    if not largest:
        return values, 2
    return (-values, -2) if dtype.limits[0] < 0 else (values, 100)


def neighbours(dtype: DType, largest: bool) -> list[tuple[float, float]]:
    """Return pairs of adjacent values, the loser first, which would tie in a narrower type."""
    lowest, highest = dtype.limits
    if dtype.is_float:
        below_highest = highest - 2.0**dtype.max_exponent * dtype.eps
        tiny = dtype.smallest_normal
        pairs = [(1, 1 + dtype.eps), (below_highest, highest), (tiny, tiny * (1 + dtype.eps))]
        pairs += [(lowest, -below_highest), (highest, np.inf), (-np.inf, lowest), (-tiny, tiny)]
    else:
        middle = (lowest + highest) // 2  # where a mix-up of signed and unsigned shows
        pairs = [(highest - 1, highest), (lowest, lowest + 1), (middle, middle + 1)]
    return pairs if largest else [(winner, loser) for loser, winner in pairs]


def factors(data: InputGenerator, rows: int, length: int) -> Array:
    """Return rows of 1 and -1, with powers of two at both ends and at one block boundary.

    Their product is exact in any order.
    """
    signed = data.dtype.is_inexact or data.dtype.limits[0] < 0
    values = data.signs(rows, length).astype(float) if signed else np.ones((rows, length))
    values[np.arange(rows), data.rng.choice(edges(length), rows)] *= (
        0.5 if data.dtype.is_inexact else 1
    )
    values[:, 0] *= 2
    values[:, -1] *= 4
    if data.dtype.name == "bool":
        values[::2, -1] = 0
    return values * 1j if data.dtype.is_complex else values


def peaks(data: InputGenerator, rows: int, length: int) -> Array:
    """Return rows for softmax and the like, with peaks at both ends and at one block boundary.

    The peaks carry most of the sum of exponentials. In a signed dtype all values are far below 0,
    so that an extra 0 read by mistake would dominate the sum.
    """
    floor = -30 if data.dtype.is_inexact or data.dtype.limits[0] < 0 else 0
    values = data.rng.integers(0, 4, (rows, length)) + floor
    values[np.arange(rows), data.rng.choice(edges(length), rows)] = floor + 14
    values[:, 0], values[:, -1] = floor + 13, floor + 15
    return values
