"""Says which of a run's supervised tests each name of a skip-list selects, and how they ended."""

from __future__ import annotations

import glob
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from conformance.certificate.supervised.results import TestReport
from conformance.config.selector import ANYTHING
from conformance.config.skiplist import LocatedEntry
from conformance.config.skiplist_entry import Entry
from conformance.config.supervised import SupervisedIndex
from conformance.model import FAILING, Environment, Status, TestResult

_SINGLE_TESTS = ("name", "stem", "keyword")  # the fields that can name one test
# An entry is judged pattern by pattern in one of these fields; of two as long, in the earlier.
_NAMING_FIELDS = (*_SINGLE_TESTS, "method", "op", "dtype", "cls", "file", "test")
_FATES = (
    "now pass",
    "pass in part",
    "still fail",
    "did not run (see --conformance-only-skipped)",
    "are skipped by their own files",
    "select no test of this run",
)


def has_passed(result: TestResult) -> bool:
    return result.status is Status.PASS and not result.flaky


def has_failed(result: TestResult) -> bool:
    return result.status in FAILING or result.flaky


@dataclass
class Usage:
    """The results of the tests that one entry selects, for each of its patterns in one field."""

    position: int
    listed: LocatedEntry
    key: str
    results: list[TestResult] = field(default_factory=list)
    by_pattern: dict[str, list[TestResult]] = field(default_factory=dict)


class Usages:
    """Matches a run's supervised tests against the entries whose conditions held in that run."""

    def __init__(
        self, entries: Sequence[LocatedEntry], environment: Environment, report: TestReport
    ) -> None:
        counts = Counter(result.test.file for result in report.results)
        self.whole_files = {f.file for f in report.files if 0 < f.tests == counts[f.file]}
        self.each = [
            _unused(position, listed)
            for position, listed in enumerate(entries)
            if not listed.entry.is_for_cases and listed.entry.when.hold(environment)
        ]
        index = SupervisedIndex([usage.listed.entry for usage in self.each])
        for result in report.results:
            matches = index.matches(result.test)
            for usage in map(self.each.__getitem__, index.selecting(matches)):
                usage.results.append(result)
                # A lone `*` is not indexed, since it matches everything.
                for pattern in usage.by_pattern.keys() & {*matches.get(usage.key, ()), *ANYTHING}:
                    usage.by_pattern[pattern].append(result)

    def is_settled(self, usage: Usage, pattern: str) -> bool:
        """Say whether the pattern's tests pass, and the run is likely to have had them all."""
        entry, results = usage.listed.entry, usage.by_pattern[pattern]
        if not any(map(has_passed, results)) or not all(
            has_passed(result) or result.status is Status.UNSUPPORTED for result in results
        ):
            return False
        if usage.key in _SINGLE_TESTS and any(r.test.name == pattern for r in results):
            return True
        if not {result.test.file for result in results} <= self.whole_files:
            return False
        if usage.key == "keyword" or (entry.cls and not entry.file):
            return True
        return self.ran_whole([pattern] if usage.key == "file" else entry.file)

    def ran_whole(self, files: Sequence[str]) -> bool:
        return bool(files) and set(files) <= set(map(glob.escape, self.whole_files))

    def findings(self) -> Iterator[tuple[LocatedEntry, str]]:
        """Yield each pattern that selects a test which now passes, and each entry that is idle."""
        for usage in self.each:
            if not usage.results and self.ran_whole(usage.listed.entry.file):
                yield usage.listed, "unmatched: this entry matches no test of its files"
            for pattern, results in usage.by_pattern.items():
                passed = [result for result in results if has_passed(result)]
                if passed and not any(map(has_failed, results)):
                    count = f" ({len(passed)} tests)" if passed[1:] else ""
                    yield usage.listed, f"passes: {pattern}{count}"
                elif passed:
                    share = f"{len(passed)} of {len(results)} tests, such as {passed[0].id}"
                    yield usage.listed, f"passes in part: {pattern} ({share})"

    def summary(self) -> str:
        """Count the patterns by what became of their tests."""
        counts = Counter(_fate(some) for usage in self.each for some in usage.by_pattern.values())
        fates = "; ".join(f"{fate}: {counts[fate]}" for fate in _FATES if counts[fate])
        return f"Names that {fates}" if fates else "No entry for tests applies to this run"


def _fate(results: Sequence[TestResult]) -> str:
    passed, failed = any(map(has_passed, results)), any(map(has_failed, results))
    not_run = any(result.status is not Status.UNSUPPORTED for result in results)
    holding = (passed and not failed, passed, failed, not_run, bool(results), True)
    return _FATES[holding.index(True)]


def _unused(position: int, listed: LocatedEntry) -> Usage:
    key = _naming_field(listed.entry)
    return Usage(position, listed, key, [], {p: [] for p in getattr(listed.entry, key)})


def _naming_field(entry: Entry) -> str:
    """Choose the field with the most patterns, unless the entry names single tests."""
    given = [name for name in _NAMING_FIELDS if getattr(entry, name) not in ((), ANYTHING)]
    if given and given[0] in _SINGLE_TESTS:
        return given[0]
    return max(given, key=lambda name: len(getattr(entry, name)), default="op")
