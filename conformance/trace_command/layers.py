"""Lays out the plot of the error against its bound, through a model's layers."""

from __future__ import annotations

from dataclasses import dataclass

from conformance.certificate.rendering.plots import SHARES
from conformance.model import Status
from conformance.tracing.journal import Judgement
from conformance.tracing.summary import Summary

_MOST_LABELS = 40


@dataclass(frozen=True)
class Point:
    """The worst judged call of one layer in one phase. `x` and `y` lie between 0 and 1."""

    x: float
    y: float
    phase: str
    is_wrong: bool
    op: str
    text: str


@dataclass(frozen=True)
class Layers:
    points: list[Point]
    labels: list[tuple[float, str]]


def layers_of(summary: Summary) -> Layers:
    """Order the layers as the script first called them. Outside a module, a line stands for one."""
    worst: dict[str, dict[str, Judgement]] = {}
    for each in summary.judgements:
        if each.status in (Status.PASS, Status.DEVIATION, Status.FAIL):
            site = each.place.site
            phases = worst.setdefault(site.module or site.line or "elsewhere", {})
            phases[site.phase] = max(each, phases.get(site.phase, each), key=_share)
    places = {name: (n + 0.5) / len(worst) for n, name in enumerate(worst)}
    points = []
    for name, phases in worst.items():
        for phase, each in phases.items():
            op, share = summary.entries[each.kind].kind.op, each.share_of_bound
            text = f"{name}, {phase}: {op}, {share:.3g} times its bound"
            is_wrong = each.status is Status.FAIL
            points.append(Point(places[name], SHARES.place(share), phase, is_wrong, op, text))
    every = -(-len(places) // _MOST_LABELS) or 1
    return Layers(points, [(x, name.partition(" (")[0]) for name, x in places.items()][::every])


def _share(judgement: Judgement) -> float:
    return judgement.share_of_bound
