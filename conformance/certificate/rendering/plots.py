"""Computes the data of the certificate's two plots. Positions are fractions of an axis.

One shows each family's errors as shares of their bounds. The other shows how far renorm's rows fall
short of max_norm.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from conformance.certificate.marks import mark_of
from conformance.certificate.verdict import share_of_bound
from conformance.config.conventions import RENORM_EPSILON
from conformance.model import FLOAT_NAMES, MODES, PASSING, Result, Status

_BINS = 60  # so that the plot has the same size for any number of cases


@dataclass(frozen=True)
class LogAxis:
    """An axis from 10**low to 10**high. A value outside it is drawn at the nearer end."""

    low: int
    high: int

    def place(self, value: float) -> float:
        """Return the value's position along the axis, from 0 to 1."""
        exponent = math.log10(value) if value > 0 else self.low
        return min(max((exponent - self.low) / (self.high - self.low), 0.0), 1.0)

    def covers(self, value: float) -> bool:
        return 10.0**self.low <= value <= 10.0**self.high


SHARES = LogAxis(-3, 2)
MAX_NORMS = LogAxis(-13, 3)


@dataclass(frozen=True)
class Bar:
    place: float
    height: float
    cases: int
    mark: str


@dataclass(frozen=True)
class Family:
    """A histogram of error / bound over the cases of one family."""

    name: str
    bars: list[Bar]
    nearest: Result | None  # the passing case that is nearest to its bound
    share: float  # that case's error / bound
    beyond: int  # how many cases exceed their bounds


@dataclass(frozen=True)
class Curve:
    dtype: str
    mode: str
    points: list[tuple[float, float]]  # max_norm, and the shortfall there


def families(results: Sequence[Result]) -> list[Family]:
    members = defaultdict(list)
    for result in results:
        if (share := _plotted_share(result)) is not None:
            members[result.case.family].append((share, result))
    return [_family(name, members[name]) for name in sorted(members)]


def _plotted_share(result: Result) -> float | None:
    """Return error / bound, or None for a failure of another kind, such as an exception."""
    share = share_of_bound(result)
    if result.status in PASSING:
        return 0.0 if result.error == 0 else share
    if result.status is not Status.FAIL or result.bound is None:
        return None
    if share is None:  # an infinite error, or any error where none is allowed
        return None if result.error == 0 else math.inf
    return share if share > 1 else None


def _family(name: str, shares: list[tuple[float, Result]]) -> Family:
    bins: Counter[tuple[int, str]] = Counter()
    for share, result in shares:
        place = SHARES.place(share) * _BINS
        if result.status in PASSING:  # rounding must not carry a pass across the line
            bins[max(math.ceil(min(place, SHARES.place(1) * _BINS)) - 1, 0), "passed"] += 1
        else:
            bins[min(math.floor(place), _BINS - 1), mark_of(result)] += 1
    tallest = max(bins.values())
    bars = [
        Bar((index + 0.5) / _BINS, math.sqrt(count / tallest), count, mark)
        for (index, mark), count in sorted(bins.items(), key=lambda item: (-item[1], item[0]))
    ]
    within = [(share, result) for share, result in shares if result.status in PASSING]
    share, nearest = max(within, key=lambda pair: pair[0]) if within else (0.0, None)
    return Family(name, bars, nearest, share, beyond=len(shares) - len(within))


def curves(results: Sequence[Result]) -> list[Curve]:
    """Give renorm's measured shortfall for each dtype, from the first mode that has any points."""
    measured = {
        (result.dtype, result.mode): sorted(
            {(x, y) for x, y in seen.curve if MAX_NORMS.covers(x) and math.isfinite(y)}
        )
        for result in results
        if result.op == "renorm" and not result.configuration
        for seen in result.conventions
        if seen.convention == RENORM_EPSILON.name and seen.curve
    }
    found = []
    for dtype in FLOAT_NAMES:
        if mode := next((mode for mode in MODES if measured.get((dtype, mode))), None):
            found.append(Curve(dtype, mode, measured[dtype, mode]))
    return found
