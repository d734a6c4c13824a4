"""Sums up the cases of each operator, dtype and mode in one mark."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from conformance.certificate.model import Report
from conformance.certificate.verdict import SHORTFALLS
from conformance.model import DTYPE_NAMES, FAILING, MODES, Case, Result, Status


@dataclass(frozen=True)
class Mark:
    name: str
    glyph: str  # so that no meaning rests on colour alone
    meaning: str


# The worst first.
MARKS = {
    mark.name: mark
    for mark in (
        Mark("failed", "✕", "failed"),
        Mark("unjudged", "?", "not judged"),
        Mark("waived", "W", "waived"),
        Mark("fallback", "F", "fell back"),
        Mark("deviation", "D", "deviated as declared"),
        Mark("unsupported", "U", "disclaimed"),
        Mark("passed", "✓", "passed"),
    )
}


class Cell(Counter[str]):
    """How many cases have each mark."""

    @property
    def parts(self) -> list[tuple[Mark, int]]:
        return [(mark, self[name]) for name, mark in MARKS.items() if name in self]

    @property
    def worst(self) -> Mark:
        return self.parts[0][0]

    @property
    def caption(self) -> str:
        return ", ".join(f"{count} {mark.meaning}" for mark, count in self.parts)


def mark_of(result: Result) -> str:
    if result.waived:
        return "waived"
    if result.flaky or result.status in FAILING:
        return "failed"
    if result.status in (Status.SKIPPED, Status.ERROR):
        return "unjudged"
    if any(fallback.to in SHORTFALLS for fallback in result.fallbacks):
        return "fallback"
    return "passed" if result.status is Status.PASS else str(result.status)


class Grid:
    def __init__(self, report: Report) -> None:
        self._marks = list(_marks(report))
        self.ops = sorted({case.op for case, _ in self._marks})
        present = {(case.dtype, case.mode) for case, _ in self._marks}
        modes = {dtype: [m for m in MODES if (dtype, m) in present] for dtype in DTYPE_NAMES}
        self.columns = {dtype: found for dtype, found in modes.items() if found}
        self.total = Cell(mark for _, mark in self._marks)

    def cells(self, *fields: str) -> dict[Hashable, Cell]:
        """By the values that the cases have for these fields."""
        key = attrgetter(*fields)
        cells: dict[Hashable, Cell] = defaultdict(Cell)
        for case, mark in self._marks:
            cells[key(case)][mark] += 1
        return dict(cells)


def _marks(report: Report) -> Iterator[tuple[Case, str]]:
    yield from ((result.case, mark_of(result)) for result in report.results)
    absent = set(report.run.required) - {result.id for result in report.results}
    yield from ((case, "unjudged") for case in map(Case.from_id, absent) if case)
