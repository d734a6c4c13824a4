"""Computes the plots of each operator's error across the range of float32."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from conformance.certificate.marks import mark_of
from conformance.model import Result, Sweep

WIDTH, HEIGHT = 512, 96  # a unit for each sign and exponent
# Most errors are a few ULPs, so errors of up to 16 ULPs get the lower 60% of the axis.
_KNOTS = ((-3.0, 0.0), (4.0, 0.6), (24.0, 1.0))  # log2 of an error, and its share of the height


@dataclass(frozen=True)
class Trace:
    """One curve of a plot: an operator's errors in one mode and configuration."""

    setting: str
    mark: str
    sweep: Sweep

    @property
    def path(self) -> str:
        """The SVG path of the curve, from the most negative input to the most positive."""
        # They are indexed by the sign and exponent bits, so the negative inputs are from 256 on.
        errors = [*self.sweep.errors[:255:-1], *self.sweep.errors[:256]][:WIDTH]
        runs = itertools.groupby(map(height_of, errors))
        return f"M0 {HEIGHT}" + "".join(f"V{y}h{len(list(run))}" for y, run in runs)


def height_of(ulps: float) -> int:
    """Return the y coordinate of an error, counted from the top as in SVG."""
    bits = min(max(math.log2(ulps) if ulps > 0 else -math.inf, _KNOTS[0][0]), _KNOTS[-1][0])
    (low, start), (high, end) = _KNOTS[:2] if bits <= _KNOTS[1][0] else _KNOTS[1:]
    return round(HEIGHT * (1 - start - (end - start) * (bits - low) / (high - low)))


def traces(results: Sequence[Result]) -> dict[str, list[Trace]]:
    """Group the curves of the float32 sweeps by operator."""
    found = defaultdict(list)
    swept = (result for result in results if result.sweep)
    for result in sorted(swept, key=lambda r: (r.op, r.configuration, r.mode.is_compiled)):
        assert result.sweep is not None
        setting = "+".join(filter(None, (result.mode, result.configuration)))
        subject = result.op if result.dtype == "float32" else f"{result.op} {result.dtype}"
        found[subject].append(Trace(setting, mark_of(result), result.sweep))
    return dict(found)
