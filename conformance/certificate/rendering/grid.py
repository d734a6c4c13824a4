"""Sums up the cases of each operator, dtype and mode in one mark."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from conformance.certificate.marks import Cell, marked
from conformance.certificate.model import Report
from conformance.config.families import area_of, subject_of
from conformance.model import (
    COMMON_DTYPE_NAMES,
    DTYPE_NAMES,
    MODES,
    OPTIONAL_DTYPE_NAMES,
    Area,
    Mode,
)

_MOST_ROWS = 60  # with more operators, the page collapses those that have no finding
_FINDINGS = ("failed", "waived", "fallback", "deviation")


class _Entry(NamedTuple):
    op: str
    dtype: str
    mode: Mode
    area: Area
    mark: str


class Grid:
    """The certificate's table: a row for each operator, a column for each dtype and mode."""

    def __init__(self, counts: Mapping[_Entry, int], dtypes: Sequence[str] = DTYPE_NAMES) -> None:
        self._counts = {entry: count for entry, count in counts.items() if entry.dtype in dtypes}
        self.ops = sorted({entry.op for entry in self._counts})
        present = {(entry.dtype, entry.mode) for entry in self._counts}
        modes = {dtype: [m for m in MODES if (dtype, m) in present] for dtype in DTYPE_NAMES}
        self.columns = {dtype: found for dtype, found in modes.items() if found}
        self.total = Cell()
        for entry, count in self._counts.items():
            self.total[entry.mark] += count

    @classmethod
    def of(cls, report: Report) -> Grid:
        marks = marked(report.run, report.results)
        entries = (_Entry(subject_of(c), c.dtype, c.mode, area_of(c), mark) for c, mark in marks)
        return cls(Counter(entries))

    def tables(self) -> tuple[Grid, Grid]:
        """Split it into the common dtypes and the optional ones, which a page has no width for."""
        return Grid(self._counts, COMMON_DTYPE_NAMES), Grid(self._counts, OPTIONAL_DTYPE_NAMES)

    def cells(self, *fields: str) -> dict[Hashable, Cell]:
        """Count the marks of the cases, grouped by their values for these fields."""
        key = attrgetter(*fields)
        cells: dict[Hashable, Cell] = defaultdict(Cell)
        for entry, count in self._counts.items():
            cells[key(entry)][entry.mark] += count
        return dict(cells)

    @property
    def rows(self) -> tuple[list[str], list[str]]:
        """The operators to show, and those to put in a collapsed section."""
        if len(self.ops) <= _MOST_ROWS:
            return self.ops, []
        notable = {entry.op for entry in self._counts if entry.mark in _FINDINGS}
        return sorted(notable), [op for op in self.ops if op not in notable]
