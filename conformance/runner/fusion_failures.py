"""Finds the fewest cases that each pass alone, but fail when compiled into one graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from conformance.model import FAILING, PASSING, Attempt, Case, Reason, Result, Status
from conformance.repro.fewest import fewest

# Runs the cases in one graph. The integer multiplies the time limit of one case; 0 is the default.
RunGraph = Callable[[Sequence[Case], int], list[Result]]

# A graph that times out is tried once more, with this many time limits, before it is narrowed down.
_SLOW_GRAPH_TIMEOUT_FACTOR = 6
# These symptoms are judged for each kernel by itself, and never blamed on fusion.
_NOT_ABOUT_FUSION = ("fallback", "no-fallback", "graphs")
# These end a whole graph. A failure that left the device unusable has no symptom.
_ENDING_A_GRAPH = ("exception", "crash", "timeout", "")


class FusionFailures:
    """Investigates the failures of one graph, after its cases have run in smaller graphs."""

    def __init__(self, cases: Sequence[Case], run: RunGraph) -> None:
        self._cases = list(cases)
        self._run = run

    def failures(self, shared: Sequence[Result], apart: Mapping[Case, Result]) -> Iterator[Result]:
        """Yield a result for each case that fails in the shared graph, but not in a smaller one.

        `shared` has the results from the whole graph, and `apart` those from the smaller graphs.
        """
        wrong = [result for result in shared if _is_wrong(result)]
        yield from self._narrow_call_failures(
            [r for r in wrong if not _is_graph_wide(r) and not _is_wrong(apart[r.case])], apart
        )
        graph_failure = next(filter(_is_graph_wide, wrong), None)
        if graph_failure and not any(_is_like(result, graph_failure) for result in apart.values()):
            yield from self._narrow_graph_failure(graph_failure, apart)

    def _narrow_call_failures(
        self, wrong: Sequence[Result], apart: Mapping[Case, Result]
    ) -> Iterator[Result]:
        """For each case with a wrong call, find the other cases that it needs in order to fail."""
        again = self._run_together(self._cases) if wrong else {}
        needed: list[Case] = []
        for result in wrong:
            if not _is_wrong(again[result.case]):
                yield self._flaky(result, apart[result.case])
                continue
            failure, needed = self._narrowed(again[result.case], needed)
            yield self._failed(failure, [result.case, *needed])

    def _narrowed(self, failure: Result, likely: Sequence[Case]) -> tuple[Result, list[Case]]:
        """Return the failure, and the fewest other cases that cause it. Try `likely` first."""
        case = failure.case

        def shows(others: list[Case]) -> bool:
            nonlocal failure
            found = self._run_together([case, *others])[case]
            failure = found if _is_wrong(found) else failure
            return _is_wrong(found)

        others = [each for each in likely if each != case]
        if not (others and shows(others)):
            others = [each for each in self._cases if each != case]
        needed = fewest(others, shows, least=1)
        return failure, needed

    def _narrow_graph_failure(
        self, graph_failure: Result, apart: Mapping[Case, Result]
    ) -> Iterator[Result]:
        """Narrow down an exception, a crash or a hang, which fails every case in the graph."""
        is_slow = graph_failure.status is Status.TIMEOUT
        latest = self._run_together(self._cases, _SLOW_GRAPH_TIMEOUT_FACTOR if is_slow else 0)
        if not _is_like(latest[graph_failure.case], graph_failure):
            if not is_slow:
                yield self._flaky(graph_failure, apart[graph_failure.case])
            return

        def shows(cases: list[Case]) -> bool:
            nonlocal latest
            found = self._run_together(cases)
            if is_like := _is_like(found[cases[0]], graph_failure):
                latest = found
            return is_like

        graph_cases = fewest(self._cases, shows, least=2)
        # A graph is entitled to the time of all its cases before it counts as hanging.
        if is_slow and not _is_like(
            self._run_together(graph_cases, len(graph_cases))[graph_cases[0]], graph_failure
        ):
            return
        yield from (
            self._failed(latest[c], graph_cases) for c in graph_cases if not _is_wrong(apart[c])
        )

    def _run_together(self, cases: Sequence[Case], timeout_factor: int = 0) -> dict[Case, Result]:
        ordered = self._ordered(cases)
        return {result.case: result for result in self._run(ordered, timeout_factor)}

    def _ordered(self, cases: Sequence[Case]) -> list[Case]:
        return [case for case in self._cases if case in cases]

    def _failed(self, result: Result, graph_cases: Sequence[Case]) -> Result:
        ids = [case.id for case in self._ordered(graph_cases)]
        others = ", ".join(each for each in ids if each != result.id)
        message = f"{result.message}\nthe case is right alone, and fails in one graph with {others}"
        changes = {"message": message, "graph_cases": ids, "retry": Attempt(status=result.status)}
        return result.model_copy(update=changes)

    def _flaky(self, shared: Result, alone: Result) -> Result:
        seen = f"in a graph shared by {len(self._cases)} cases: {shared.message}"
        once = shared.model_copy(update={"message": seen})
        return once.retried(
            alone if alone.status in PASSING else Result.because(alone.case, Reason.WITHIN_BOUNDS)
        )


def _is_wrong(result: Result) -> bool:
    kind = result.symptom.kind if result.symptom else ""
    return result.status in FAILING and not result.waived and kind not in _NOT_ABOUT_FUSION


def _is_graph_wide(result: Result) -> bool:
    """Return whether the failure belongs to the graph as a whole, and to no one call."""
    return result.symptom is None or result.symptom.call is None


def _is_like(result: Result, graph_failure: Result) -> bool:
    """Return whether the result is an exception, a crash or a hang like `graph_failure`.

    One that a skip-list expects counts too, since it explains the graph's failure. One that known
    defects account for does not.
    """
    kind = result.symptom.kind if result.symptom else ""
    is_alike = result.status is graph_failure.status and kind in _ENDING_A_GRAPH
    return is_alike and not (result.excuse and result.excuse.by_defects)
