"""Sums up the cases of each operator, dtype and mode in one mark."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from operator import attrgetter

from conformance.certificate.marks import Cell, marked
from conformance.certificate.model import Report
from conformance.config.families import subject_of
from conformance.model import COMMON_DTYPE_NAMES, DTYPE_NAMES, MODES, OPTIONAL_DTYPE_NAMES, Case

_MOST_ROWS = 60  # with more operators, the page collapses those that have no finding
_FINDINGS = ("failed", "waived", "fallback", "deviation")


class Grid:
    """The certificate's table: a row for each operator, a column for each dtype and mode."""

    def __init__(self, report: Report, dtypes: Sequence[str] = DTYPE_NAMES) -> None:
        self._report = report
        self._marks = [
            (_under_its_subject(case), mark)
            for case, mark in marked(report.run, report.results)
            if case.dtype in dtypes
        ]
        self.ops = sorted({case.op for case, _ in self._marks})
        present = {(case.dtype, case.mode) for case, _ in self._marks}
        modes = {dtype: [m for m in MODES if (dtype, m) in present] for dtype in DTYPE_NAMES}
        self.columns = {dtype: found for dtype, found in modes.items() if found}
        self.total = Cell(mark for _, mark in self._marks)

    def tables(self) -> tuple[Grid, Grid]:
        """Split it into the common dtypes and the optional ones, which a page has no width for."""
        return Grid(self._report, COMMON_DTYPE_NAMES), Grid(self._report, OPTIONAL_DTYPE_NAMES)

    def cells(self, *fields: str) -> dict[Hashable, Cell]:
        """Count the marks of the cases, grouped by their values for these fields."""
        key = attrgetter(*fields)
        cells: dict[Hashable, Cell] = defaultdict(Cell)
        for case, mark in self._marks:
            cells[key(case)][mark] += 1
        return dict(cells)

    @property
    def rows(self) -> tuple[list[str], list[str]]:
        """The operators to show, and those to put in a collapsed section."""
        if len(self.ops) <= _MOST_ROWS:
            return self.ops, []
        notable = {case.op for case, mark in self._marks if mark in _FINDINGS}
        return sorted(notable), [op for op in self.ops if op not in notable]


def _under_its_subject(case: Case) -> Case:
    subject = subject_of(case)
    return case if subject == case.op else replace(case, op=subject)
