"""Draws data on which a quantised product is exact, and in which each term and scale matters."""

from __future__ import annotations

import numpy as np

from conformance.numerics.dtypes import Array
from conformance.samples.generator import InputGenerator

# No scale is 1, and neither is the product of one from each list.
LEFT_SCALES = (0.125, 0.25, 0.5)
RIGHT_SCALES = (0.5, 0.25, 0.125, 0.0625)


def factors(data: InputGenerator, *shape: int, largest: int = 2) -> Array:
    """Draw small whole numbers of both signs, of which none is 0."""
    return data.rng.integers(1, largest, shape, endpoint=True) * data.signs(*shape)


def scales(data: InputGenerator, options: tuple[float, ...], *shape: int) -> Array:
    """Draw scales that differ from their neighbours along every axis, with no period."""
    steps = (
        data.rng.integers(1, len(options), length).cumsum().reshape(-1, *[1] * later_axes)
        for later_axes, length in enumerate(reversed(shape))
    )
    return np.asarray(np.array(options)[sum(steps, data.choice(range(3))) % len(options)])
