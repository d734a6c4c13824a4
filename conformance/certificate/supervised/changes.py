"""Compares and joins the supervised tests of several reports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from conformance.certificate.supervised.summary import outcome
from conformance.config.errors import ConfigError
from conformance.model import FAILING, Status, TestFile, TestReport, TestResult

_UNJUDGED = Status.ERROR, Status.SKIPPED


def merged_tests(shards: Mapping[Path, TestReport]) -> TestReport:
    """Join the shards' tests. A second result may replace one that was not judged, and no other."""
    files: dict[str, tuple[TestFile, Path]] = {}
    results: dict[str, tuple[TestResult, Path]] = {}
    for shard, tests in shards.items():
        for file in tests.files:
            first, source = files.setdefault(file.file, (file, shard))
            if (first.digest, first.tests) != (file.digest, file.tests):
                difference = "source" if first.digest != file.digest else "number of tests"
                raise ConfigError(
                    f"cannot merge {source} with {shard}: {file.file} differs in its {difference}"
                )
        for result in tests.results:
            earlier, source = results.setdefault(result.id, (result, shard))
            if len({earlier.status, result.status}.difference(_UNJUDGED)) > 1:
                raise ConfigError(
                    f"cannot merge {source} with {shard}: {result.id} is {earlier.status} in one "
                    f"and {result.status} in the other"
                )
            if result.flaky or earlier.status in _UNJUDGED:
                results[result.id] = result, shard
    return TestReport(
        files=[files[name][0] for name in sorted(files)],
        results=[results[test_id][0] for test_id in sorted(results)],
    )


def changes_of_tests(old: TestReport, new: TestReport) -> dict[str, list[str]]:
    """List what changed, under the titles that the suite's cases have."""
    before, after = ({result.id: result for result in tests.results} for tests in (old, new))
    found = defaultdict(list)
    for test_id in sorted(before.keys() & after.keys()):
        was, now = before[test_id], after[test_id]
        if (was.status, was.flaky) != (now.status, now.flaky):
            headline = now.message.partition("\n")[0]
            change = f"{test_id}: {outcome(was)} -> {outcome(now)}{headline and f': {headline}'}"
            found[_direction(was, now)].append(change)
        if now.fallback and not was.fallback:
            found["New fallbacks"].append(f"{test_id}: {now.fallback}")
        elif was.fallback and not now.fallback and now.status is Status.PASS:
            found["Fallbacks that are gone"].append(test_id)
    for title, these, others in (("old", before, after), ("new", after, before)):
        alone = [these[test_id] for test_id in sorted(these.keys() - others.keys())]
        for result in sorted(alone, key=lambda result: -_rank(result)):
            found[f"Only in the {title} report"].append(f"{result.id}: {outcome(result)}")
    return dict(sorted(found.items(), key=lambda item: item[0] != "Regressions"))


def _rank(result: TestResult) -> int:
    """Rank a result from 0, a pass, to 2, a failure. A test that was not judged gets 1."""
    return 2 if result.flaky or result.status in FAILING else int(result.status is not Status.PASS)


def _direction(was: TestResult, now: TestResult) -> str:
    if _rank(now) > _rank(was):
        return "Regressions"
    return "Fixes" if _rank(now) == 0 else "Other changes of status"
