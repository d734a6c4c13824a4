"""Sums up in one word how each operator fared in each dtype."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from conformance.certificate.marks import MARKS
from conformance.config.families import subject_of
from conformance.model import COMMON_DTYPE_NAMES, DTYPE_NAMES, OPTIONAL_DTYPE_NAMES, Case

Coverage = dict[str, dict[str, str]]  # by operator, then by dtype

WORDS = tuple(mark.coverage for mark in reversed(MARKS.values()))
# Worst first, but `unsupported` last: a device without torch.compile still has the operator.
_PRECEDENCE = sorted(MARKS, key=lambda name: name == "unsupported")


def coverage(marks: Iterable[tuple[Case, str]]) -> Coverage:
    """Give each operator and dtype the word of its worst case.

    The word is `unsupported` only if every one of those cases is.
    """
    found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for case, mark in marks:
        if subject_of(case) == case.op:
            found[case.op][case.dtype].add(mark)
    return {
        op: {
            dtype: MARKS[min(found[op][dtype], key=_PRECEDENCE.index)].coverage
            for dtype in DTYPE_NAMES
            if dtype in found[op]
        }
        for op in sorted(found)
    }


def by_dtype(table: Coverage, names: Sequence[str] = DTYPE_NAMES) -> dict[str, dict[str, int]]:
    """Count the operators that have each word in each dtype."""
    counts = Counter((word, dtype) for row in table.values() for dtype, word in row.items())
    words = [word for word in WORDS if any(counts[word, dtype] for dtype in names)]
    dtypes = [dtype for dtype in names if any(counts[word, dtype] for word in words)]
    return {word: {dtype: counts[word, dtype] for dtype in dtypes} for word in words}


def dtype_tables(table: Coverage) -> list[dict[str, dict[str, int]]]:
    """Count the common dtypes and the optional ones apart, so that each table fits a page."""
    tables = (by_dtype(table, names) for names in (COMMON_DTYPE_NAMES, OPTIONAL_DTYPE_NAMES))
    return [counts for counts in tables if counts]


def by_reason(left_out: Mapping[str, str]) -> dict[str, list[str]]:
    """Group the things that a level leaves out by the reason for it."""
    found = defaultdict(list)
    for what, reason in left_out.items():
        found[reason].append(what)
    return dict(found)
