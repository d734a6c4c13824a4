"""Finds the fewest cases that are each right alone, and fail in one graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from conformance.model import FAILING, PASSING, Attempt, Case, Reason, Result, Status
from conformance.repro.fewest import fewest

# Runs the cases in one graph, with that many cases' time limits; 0 is for the usual number.
RunGraph = Callable[[Sequence[Case], int], list[Result]]

_LIMITS_FOR_A_SLOW_GRAPH = 6  # with which it gets one more try before it is narrowed down
# Each kernel is judged for these alone.
_NOT_ABOUT_FUSION = ("fallback", "no-fallback", "graphs")


class FusionFailures:
    """Looks into the trouble of one graph, once its cases have been tried in smaller ones."""

    def __init__(self, cases: Sequence[Case], run: RunGraph) -> None:
        self._cases = list(cases)
        self._run = run

    def failures(self, shared: Sequence[Result], apart: Mapping[Case, Result]) -> Iterator[Result]:
        """Give a result for each case whose failure in the graph does not show apart from it."""
        wrong = [result for result in shared if _is_wrong(result)]
        yield from self._of_calls(
            [r for r in wrong if not _is_the_graphs(r) and not _is_wrong(apart[r.case])], apart
        )
        general = next(filter(_is_the_graphs, wrong), None)
        if general and not any(_is_like(result, general) for result in apart.values()):
            yield from self._of_the_graph(general, apart)

    def _of_calls(self, wrong: Sequence[Result], apart: Mapping[Case, Result]) -> Iterator[Result]:
        """Narrow down the company of each case that has a wrong call of its own."""
        again = self._in(self._cases) if wrong else {}
        company: list[Case] = []
        for result in wrong:
            if not _is_wrong(again[result.case]):
                yield self._flaky(result, apart[result.case])
                continue
            failure, company = self._narrowed(again[result.case], company)
            yield self._failed(failure, [result.case, *company])

    def _narrowed(self, failure: Result, likely: Sequence[Case]) -> tuple[Result, list[Case]]:
        """Find the fewest other cases that spoil this one. The `likely` ones are tried first."""
        case = failure.case

        def shows(others: list[Case]) -> bool:
            nonlocal failure
            found = self._in([case, *others])[case]
            failure = found if _is_wrong(found) else failure
            return _is_wrong(found)

        others = [each for each in likely if each != case]
        if not (others and shows(others)):
            others = [each for each in self._cases if each != case]
        company = fewest(others, shows, least=1)
        return failure, company

    def _of_the_graph(self, general: Result, apart: Mapping[Case, Result]) -> Iterator[Result]:
        """Narrow down an exception, a crash or a hang, which every case of the graph then has."""
        is_slow = general.status is Status.TIMEOUT
        latest = self._in(self._cases, _LIMITS_FOR_A_SLOW_GRAPH if is_slow else 0)
        if not _is_like(latest[general.case], general):
            if not is_slow:
                yield self._flaky(general, apart[general.case])
            return

        def shows(cases: list[Case]) -> bool:
            nonlocal latest
            found = self._in(cases)
            if is_like := _is_like(found[cases[0]], general):
                latest = found
            return is_like

        company = fewest(self._cases, shows, least=2)
        # A graph is entitled to the time of all its cases before it counts as hanging.
        if is_slow and not _is_like(self._in(company, len(company))[company[0]], general):
            return
        yield from (self._failed(latest[c], company) for c in company if not _is_wrong(apart[c]))

    def _in(self, cases: Sequence[Case], limits: int = 0) -> dict[Case, Result]:
        ordered = self._ordered(cases)
        return {result.case: result for result in self._run(ordered, limits)}

    def _ordered(self, cases: Sequence[Case]) -> list[Case]:
        return [case for case in self._cases if case in cases]

    def _failed(self, result: Result, company: Sequence[Case]) -> Result:
        ids = [case.id for case in self._ordered(company)]
        others = ", ".join(each for each in ids if each != result.id)
        message = f"{result.message}\nthe case is right alone, and fails in one graph with {others}"
        changes = {"message": message, "company": ids, "retry": Attempt(status=result.status)}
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


def _is_the_graphs(result: Result) -> bool:
    """Say whether the failure belongs to no one call."""
    return result.symptom is None or result.symptom.call is None


def _is_like(result: Result, general: Result) -> bool:
    """A crash of one case is its own explanation, also where a skip-list expects it."""
    kind = result.symptom.kind if result.symptom else ""
    is_trouble = result.status is general.status and kind in ("", "exception")
    return is_trouble and not (result.excuse and result.excuse.by_defects)
