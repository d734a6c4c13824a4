"""Generates the values at which elementwise operators tend to go wrong."""

from __future__ import annotations

import numpy as np

from conformance.numerics.dtypes import BFLOAT16, FLOAT16, Array, DType

Rng = np.random.Generator

_PATTERNS = np.arange(2**16, dtype=np.uint16)


def across(dtype: DType, rng: Rng) -> Array:
    """Return every finite value of a type of up to 16 bits, or values of every magnitude."""
    if not dtype.is_float:
        lowest, highest = map(int, dtype.limits)
        if highest < 2**16:
            return np.arange(lowest, highest + 1).astype(dtype.host)
        drawn = rng.integers(lowest, highest, 4096, endpoint=True)
        return np.concatenate(
            [edge_values(dtype), drawn >> rng.integers(0, highest.bit_length(), 4096)]
        )
    if dtype in (FLOAT16, BFLOAT16):
        values = dtype.from_bits(_PATTERNS)
        return values[np.isfinite(values)]
    exponents = np.concatenate(
        [
            rng.uniform(dtype.min_exponent - dtype.digits, dtype.max_exponent + 1, 8192),
            rng.uniform(-14, 11, 16384),
        ]
    )
    sizes = np.concatenate([np.exp2(exponents), _steps(dtype)])
    values = dtype.round(np.concatenate([sizes, -sizes]))
    return values[np.isfinite(values)]


def not_finite(dtype: DType) -> Array:
    """Return the infinities and NaNs of both signs. For a 16-bit type, return every NaN."""
    if dtype in (FLOAT16, BFLOAT16):
        values = dtype.from_bits(_PATTERNS)
        return values[~np.isfinite(values)]
    return np.array([np.inf, -np.inf, np.nan, -np.nan], dtype.host)


def edge_values(dtype: DType) -> Array:
    """Return a few edge values: small numbers, the dtype's limits and those of narrower types."""
    if dtype.is_float:
        sizes = [0, 0.5, 1, 1 + dtype.eps, 3, 2.5, dtype.smallest_normal, dtype.limits[1]]
        return dtype.round([*sizes, *np.negative(sizes, dtype=float)])
    lowest, highest = map(int, dtype.limits)
    sizes = [0, 1, 2, 3, 7, 127, 128, 256, 2**15, 2**24 + 1, 2**31, 2**32 + 1, 2**53 + 1, 2**53]
    found = {lowest, lowest + 1, highest - 1, highest, *sizes, *(-n for n in sizes)}
    return np.array(sorted(n for n in found if lowest <= n <= highest), dtype.host)


def _steps(dtype: DType) -> Array:
    """Return values at and beside the points where functions jump, switch formula or overflow."""
    top = np.log(2) * np.array(
        [dtype.max_exponent + 1, dtype.max_exponent + 2, -dtype.min_exponent]
    )
    # Ties in narrower types.
    ties = [1 + 2.0**-digits * k for digits in (8, 11, 24) for k in (1, 3)]
    centres = np.concatenate(
        [np.arange(130) / 2, np.arange(1, 65) * np.pi / 2, top, top - 0.3, ties]
    )
    powers = 2.0 ** np.arange(65)
    centres = np.concatenate(
        [centres, powers, powers + 0.5, powers + 1, 1 + 1 / powers, 1 - 1 / powers]
    )
    centres = dtype.round(np.concatenate([centres, [dtype.smallest_normal, dtype.limits[1]]]))
    return np.concatenate(
        [centres, *(np.nextafter(centres, dtype.host(end)) for end in (0, np.inf))]
    )
