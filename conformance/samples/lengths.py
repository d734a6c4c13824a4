"""Lists the lengths and shapes that checks run at.

An eager call is cheap, so eager mode sweeps many lengths. Each static shape costs a kernel, so
compiled mode takes a few, and checks that use the same ones share those kernels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from conformance.numerics.dtypes import Array
from conformance.numerics.layouts import Shape

_RISING = (8, 63, 64, 65, 255, 257, 1024, 1025, 8191, 8193, 50000, 999983)
# The lengths of the dynamic mode: either side of the tuning buckets of Ascend's A5, rising and then
# falling.
DYNAMIC_SEQUENCE = (*_RISING, *_RISING[-2::-1])
# With the option `round_first_length`, this comes before that sequence. A kernel that is compiled
# for a round length may wrongly leave out its bounds mask.
ROUND_FIRST_LENGTH = 64
BEYOND_A_GRID = 66_001  # a GPU launches at most 65,535 blocks along two of its three axes

_AROUND_POWERS = {2**k + offset for k in range(5, 14) for offset in (-1, 0, 1)}
_PRIMES = {37, 67, 97, 193, 389, 769, 1543, 3079, 4099, 6151}


@dataclass(frozen=True)
class Lengths:
    """The lengths that a check runs at, in each mode."""

    eager: tuple[int, ...]
    compiled: tuple[int, ...]
    # Which lengths of DYNAMIC_SEQUENCE to visit; always includes its first.
    dynamic: tuple[int, ...]
    every_to: int = 0  # eager float32 also takes every length up to this one
    others: tuple[int, ...] = ()  # the eager lengths for every other dtype, if they are fewer
    one_in: int = 1  # thins the sweep to `every_to`: one random length in each block of this many


SWEEP = Lengths(
    eager=tuple(sorted({*range(1, 34), *_AROUND_POWERS, *_PRIMES})),
    compiled=(67, 4099),
    dynamic=_RISING,
    every_to=1100,
)
# For the many operators of the full level.
_NEAR_POWERS = {2**k + offset for k in range(1, 13) for offset in (-1, 0, 1)}
BROAD = Lengths(
    eager=tuple(sorted({*_NEAR_POWERS, 13, 37, 67, 193, 769, 1543, 6151, 8193})),
    compiled=(67,),
    dynamic=(8, 63, 65, 257, 1025, 8193),
    every_to=1100,
    others=(1, 2, 3, 8, 15, 16, 33, 64, 67, 129, 256, 511, 769, 1025, 2047, 4099, 8193),
)
THINNED = replace(BROAD, one_in=5)
# For checks about values: shorter than a vector, whole vectors plus a tail, and several blocks.
FEW = Lengths(eager=(3, 8, 33, 67, 129, 1025, 4099), compiled=(67, 4099), dynamic=(8, 65, 1025))
ONE = Lengths(eager=(67,), compiled=(67,), dynamic=(8, 65, 257))
# Dividing by these is exact.
POWERS_OF_TWO = Lengths(eager=(8, 64, 1024, 4096), compiled=(64,), dynamic=(8, 64, 1024))


@dataclass(frozen=True)
class Reduction:
    """A shape, and the dim to reduce it over; None reduces it whole."""

    shape: Shape
    dim: int | None = None

    @property
    def length(self) -> int:
        return math.prod(self.shape) if self.dim is None else int(self.shape[self.dim])

    @property
    def rows(self) -> int:
        return math.prod(self.shape) // self.length

    @property
    def along(self) -> dict[str, int]:
        """The keyword arguments that select this reduction."""
        return {} if self.dim is None else {"dim": self.dim}

    def arrange(self, rows: Array) -> Array:
        """Return an array of this shape in which each of the rows is reduced to one result."""
        if self.dim is None:
            return rows.reshape(self.shape)
        kept = [n for axis, n in enumerate(self.shape) if axis != self.dim]
        return np.ascontiguousarray(np.moveaxis(rows.reshape(*kept, -1), -1, self.dim))


LARGE_REDUCTIONS = (
    Reduction((3, 50_000), 1),
    Reduction((2, 999_983), 1),
    Reduction((70_001, 3), 0),
    Reduction((70_001, 9), 1),
    Reduction((2049, 1024)),
)


@cache
def edges(length: int) -> Array:
    """Return the last index, the first, and then those beside power-of-two block boundaries."""
    boundaries: set[int] = set()
    for size in (2**k for k in range(1, length.bit_length())):
        boundaries |= {size, length // size * size}
        if size * 8 >= length:
            boundaries.update(range(size, length, size))
    inner = {p for edge in boundaries for p in (edge - 1, edge) if 0 < p < length - 1}
    return np.array([length - 1, 0, *sorted(inner, reverse=True)][:length])
