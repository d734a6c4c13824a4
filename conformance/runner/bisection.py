"""Splits a shared graph to find which of its cases cause a failure or a fallback."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain

from conformance.model import PASSING, Case, Result
from conformance.runner.fusion_failures import FusionFailures, RunGraph
from conformance.runner.pool import TROUBLED

_MOST_PARTS = 6  # two rounds of splitting then isolate one of a graph's 32 operators
_GRAPH_WIDE_FALLBACKS = ("cpu", "eager")  # their evidence does not say which call fell back


def run_and_bisect(cases: Sequence[Case], run: RunGraph, rejoin: bool = True) -> list[Result]:
    """Run the cases in one graph, and rerun smaller graphs to find which cases really fail.

    If some cases break the whole graph and `rejoin` is set, the others then run together in a graph
    without them, so that their fusion is still tested.
    """
    shared = run(cases, 0)
    results = {result.case: result for result in _attribute_fallbacks(cases, shared, run)}
    if len(cases) == 1:
        return list(results.values())
    # Fallbacks are already attributed, and would only happen again in a smaller graph.
    suspects = [r.case for r in results.values() if is_unexpected_failure(r) and not _fell_back(r)]
    all_failed = all(result.status in TROUBLED for result in results.values())
    parts = _split(cases) if suspects and all_failed else [[case] for case in suspects]
    for part in parts:
        results |= {result.case: result for result in run_and_bisect(part, run, rejoin=False)}
    results |= {r.case: r for r in FusionFailures(cases, run).failures(shared, results)}
    sound = [case for case in cases if _is_sound(results[case])]
    if rejoin and all_failed and 1 < len(sound) < len(cases) and sound not in parts:
        results |= {result.case: result for result in run_and_bisect(sound, run)}
    return [results[case] for case in cases]


def survey(cases: Sequence[Case], run: RunGraph) -> list[Result]:
    """Run the cases for `conformance probe`. Split their graph only if no call was judged."""
    results = _attribute_fallbacks(cases, run(cases, 0), run)
    parts = _split(cases)
    if len(parts) > 1 and not any(result.calls for result in results):
        return [result for part in parts for result in survey(part, run)]
    return results


def _attribute_fallbacks(
    cases: Sequence[Case], results: list[Result], run: RunGraph
) -> list[Result]:
    """If a shared graph fell back, rerun it by operator and dtype to find which case did."""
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


def is_unexpected_failure(result: Result) -> bool:
    """Return whether the case failed or erred, and no skip-list or known defect expects it."""
    return result.status in TROUBLED and not result.excused


def _is_sound(result: Result) -> bool:
    """Return whether the case passes, or fails only through known defects of PyTorch.

    Such a case does not break a shared graph.
    """
    return result.status in PASSING or bool(result.excuse and result.excuse.by_defects)


def _fell_back(result: Result) -> bool:
    return any(fallback.to in _GRAPH_WIDE_FALLBACKS for fallback in result.fallbacks)


def _split(cases: Sequence[Case]) -> list[list[Case]]:
    """Split the cases by operator, which is the usual cause, or singly if there is only one."""
    parts = _by_operators(cases)
    return parts if len(parts) > 1 else [[case] for case in cases]


def _by_operators(cases: Sequence[Case]) -> list[list[Case]]:
    """Split the cases into at most `_MOST_PARTS` parts, keeping each operator's together."""
    by_op = _grouped(cases, lambda case: case.op)
    size = math.ceil(len(by_op) / _MOST_PARTS)
    return [[*chain(*by_op[start : start + size])] for start in range(0, len(by_op), size)]


def _grouped(cases: Sequence[Case], key: Callable[[Case], Hashable]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return list(groups.values())
