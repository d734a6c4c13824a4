"""Loading and matching a skip-list, at 3,000 and at 30,000 entries. Linear growth gives 10."""

from __future__ import annotations

import itertools
import tempfile
import time
from pathlib import Path

from conformance.checks.catalogue import catalogue
from conformance.config.skiplist import SkipLists, read_skiplist
from conformance.model import Case, Environment, Result, Status

_FACTS = dict.fromkeys(("device_type", "chip", "backend", "cpu_capability", "os", "python"), "")


def entry(number: int, case: Case) -> str:
    """One in ten has a glob of its own, which an index cannot simply look up."""
    op = f"[{case.op}, 'op{number}*']" if number % 10 == 0 else case.op
    fields = f"check: {case.check}, op: {op}, dtype: {case.dtype}, mode: {case.mode}"
    return f"  - {{{fields}, reason: ticket {number}}}\n"


def seconds(size: int, folder: Path) -> tuple[float, float]:
    cases = list(catalogue())
    lines = map(entry, range(size), itertools.cycle(cases))
    path = folder / f"{size}.yaml"
    path.write_text(f"schema: 1\nentries:\n{''.join(lines)}")
    results = [Result.of(case, Status.FAIL) for case in cases]
    start = time.process_time()
    entries = read_skiplist(path)
    loaded = time.process_time()
    skiplists = SkipLists(entries, Environment(torch="2.13.0", **_FACTS))
    assert all(skiplists.attach_expectation(result).excused for result in results)
    assert not list(skiplists.unmatched(cases))
    return loaded - start, time.process_time() - loaded


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        small, large = (seconds(size, Path(folder)) for size in (3_000, 30_000))
    for step, few, many in zip(("loading", "matching"), small, large, strict=True):
        print(f"{step}: {few:.2f} s and {many:.2f} s, a ratio of {many / few:.1f}")
