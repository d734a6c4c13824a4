"""Formats the output of `conformance list coverage` and `conformance list left-out`."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from conformance.certificate.coverage import WORDS, Coverage, by_dtype, by_reason
from conformance.certificate.verdict import read_report
from conformance.model import DTYPE_NAMES

# Plain ASCII, so that any terminal shows them and grep finds them.
_SIGNS = dict(zip(WORDS, "+UDFW?X", strict=True))
_NO_CASE = "."
_SHORT = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_WIDTH = 100


@dataclass(frozen=True)
class Covered:
    """A coverage table with its heading, taken from a report or forecast from a profile."""

    title: str
    level: str
    table: Coverage
    left_out: dict[str, str]
    caveat: str = ""


def of_report(directory: Path) -> Covered:
    c = read_report(directory).certificate
    title = f"{c.profile} ({c.environment.chip}), torch {c.environment.torch}"
    return Covered(title, c.level, c.coverage, c.left_out)


def table_lines(covered: Covered) -> Iterator[str]:
    dtypes = [d for d in DTYPE_NAMES if any(d in row for row in covered.table.values())]
    width = max(map(len, ["falling-back (F)", *covered.table]))
    header = [_abbreviated(dtype) for dtype in dtypes]
    widths = [max(5, len(name) + 1) for name in header]

    def line(name: str, cells: list[str]) -> str:
        return f"{name:{width}}{''.join(map(str.rjust, cells, widths))}"

    yield line("operator", header)
    for op, row in covered.table.items():
        yield line(op, [_SIGNS[row[d]] if d in row else _NO_CASE for d in dtypes])
    yield from ("", line("operators", header))
    for word, counts in by_dtype(covered.table).items():
        yield line(f"{word} ({_SIGNS[word]})", [str(counts[d]) for d in dtypes])
    yield from ("", f"A {_NO_CASE!r} means that the operator has no case in that dtype.")
    yield from summary_lines(covered)
    yield from textwrap.wrap(covered.caveat, _WIDTH)


def summary_lines(covered: Covered) -> Iterator[str]:
    counts = Counter(word for row in covered.table.values() for word in row.values())
    parts = ", ".join(f"{counts[word]} {word}" for word in WORDS if counts[word])
    yield f"The {covered.level} level on {covered.title}: {len(covered.table)} operators."
    yield f"Of {counts.total()} pairs of operator and dtype: {parts or 'none'}."
    if covered.left_out:
        yield f"{len(covered.left_out)} operators, variants and dtypes are left out."


def left_out_lines(covered: Covered) -> Iterator[str]:
    for reason, things in by_reason(covered.left_out).items():
        yield from (reason, *(f"  {thing}" for thing in things), "")
    if covered.left_out:
        yield f"The {covered.level} level leaves these out on {covered.title}."
    else:
        yield f"The {covered.level} level lists nothing as left out; --level full does."


def _abbreviated(dtype: str) -> str:
    if "_" in dtype:  # a small float, such as e4m3fn
        return dtype.split("_")[1]
    kind = dtype.rstrip("0123456789")
    return dtype.replace(kind, _SHORT.get(kind, kind))
