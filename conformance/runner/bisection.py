"""Splits a shared graph until its trouble, or its fallback, is pinned on the cases that have it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain

from conformance.model import PASSING, Case, Result
from conformance.runner.fusion_failures import FusionFailures, RunGraph
from conformance.runner.pool import TROUBLED

_MOST_PARTS = 6  # so that two rounds find one among the 32 operators of a graph
_UNSIGNED = ("cpu", "eager")  # fallbacks whose evidence names no call


def run_and_bisect(cases: Sequence[Case], run: RunGraph, rejoin: bool = True) -> list[Result]:
    """Run the cases in one graph, and narrow any trouble down to those that have it.

    If some of them break the whole graph, `rejoin` gives the others a graph without them.
    """
    shared = run(cases, 0)
    results = {result.case: result for result in _attribute_fallbacks(cases, shared, run)}
    if len(cases) == 1:
        return list(results.values())
    # The same kernel alone would fall back again, so that needs no narrowing.
    suspects = [r.case for r in results.values() if is_surprise(r) and not _fell_back(r)]
    is_general = all(result.status in TROUBLED for result in results.values())
    parts = _split(cases) if suspects and is_general else [[case] for case in suspects]
    for part in parts:
        results |= {result.case: result for result in run_and_bisect(part, run, rejoin=False)}
    results |= {r.case: r for r in FusionFailures(cases, run).failures(shared, results)}
    sound = [case for case in cases if _is_sound(results[case])]
    if rejoin and is_general and 1 < len(sound) < len(cases) and sound not in parts:
        results |= {result.case: result for result in run_and_bisect(sound, run)}
    return [results[case] for case in cases]


def survey(cases: Sequence[Case], run: RunGraph) -> list[Result]:
    """Run the cases for a probe, and split their graph only if it gives no call to look at."""
    results = _attribute_fallbacks(cases, run(cases, 0), run)
    parts = _split(cases)
    if len(parts) > 1 and not any(result.calls for result in results):
        return [result for part in parts for result in survey(part, run)]
    return results


def _attribute_fallbacks(
    cases: Sequence[Case], results: list[Result], run: RunGraph
) -> list[Result]:
    """Find whose fallback a shared graph showed, by running each operator and dtype apart."""
    kernels = _grouped(cases, lambda case: (case.op, case.dtype))
    if len(kernels) == 1 or not any(map(_fell_back, results)):
        return results
    by_op = _by_operators(cases)
    found = {
        result.case: result
        for part in (by_op if len(by_op) > 1 else kernels)
        for result in _attribute_fallbacks(part, run(part, 0), run)
    }
    return [found[case] for case in cases]


def is_surprise(result: Result) -> bool:
    return result.status in TROUBLED and not result.excused


def _is_sound(result: Result) -> bool:
    """Say whether the case fails at most through known defects, which break no shared graph."""
    return result.status in PASSING or bool(result.excuse and result.excuse.by_defects)


def _fell_back(result: Result) -> bool:
    return any(fallback.to in _UNSIGNED for fallback in result.fallbacks)


def _split(cases: Sequence[Case]) -> list[list[Case]]:
    """By operator, since trouble mostly comes from one; then singly."""
    parts = _by_operators(cases)
    return parts if len(parts) > 1 else [[case] for case in cases]


def _by_operators(cases: Sequence[Case]) -> list[list[Case]]:
    """A few operators each get a part. Many share parts, so that few graphs clear most of them."""
    by_op = _grouped(cases, lambda case: case.op)
    size = math.ceil(len(by_op) / _MOST_PARTS)
    return [[*chain(*by_op[start : start + size])] for start in range(0, len(by_op), size)]


def _grouped(cases: Sequence[Case], key: Callable[[Case], Hashable]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return list(groups.values())
