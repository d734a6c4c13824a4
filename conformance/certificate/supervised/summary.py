"""Sums up the supervised tests of a report: by file, by cause, and in a few lines of text."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from conformance.certificate.missing_kernels import kernel_named_in
from conformance.certificate.text import one_line, short_list, shortened
from conformance.model import FAILING, Environment, Status, TestFile, TestReport, TestResult

# What the templates use.
__all__ = [
    "OUTCOMES",
    "TESTS_TITLE",
    "causes_of_tests",
    "counts_by_file",
    "fallbacks_of_tests",
    "remarks",
]

TESTS_TITLE = "PyTorch's and the vendor's tests"

# The outcomes that are counted apart, in the order in which they are shown.
OUTCOMES = (
    *("passed", "failed", "crashed", "timed out", "flaky", "failed as listed", "skip-listed"),
    *("skipped by the file", "expected by the file to fail", "not judged", "not run"),
)
_BY_STATUS = {
    Status.PASS: "passed",
    Status.FAIL: "failed",
    Status.CRASH: "crashed",
    Status.TIMEOUT: "timed out",
}
_BY_FILE = {"skip": "skipped by the file", "xfail": "expected by the file to fail"}
_LONGEST_QUOTE = 160
_MOST_IN_A_TERMINAL = 15


@dataclass(frozen=True)
class Group:
    """Tests that have something in common: a cause of failure, or a fallback."""

    title: str
    results: list[TestResult]

    @property
    def reach(self) -> str:
        """Say how many tests it has, and of which operators or methods and which dtypes."""
        tests = [result.test for result in self.results]
        subjects = short_list(sorted({test.op or test.method for test in tests}))
        dtypes = short_list(sorted({test.dtype for test in tests} - {""}))
        return f"{count_of_tests(len(tests))} of {subjects}{dtypes and f', in {dtypes}'}"


def count_of_tests(count: int) -> str:
    return "1 test" if count == 1 else f"{count} tests"


def outcome(result: TestResult) -> str:
    """Give the one of `OUTCOMES` under which a result is counted."""
    if result.flaky:
        return "flaky"
    if result.excused:
        return "skip-listed" if result.status is Status.SKIPPED else "failed as listed"
    return _BY_FILE.get(result.by_file) or _BY_STATUS.get(result.status, "not judged")


def counts_by_file(tests: TestReport) -> list[tuple[TestFile, dict[str, int]]]:
    """Count each file's outcomes. Those that do not occur are left out."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for result in tests.results:
        counts[result.test.file][outcome(result)] += 1
    for file in tests.files:
        counts[file.file]["not run"] = file.tests - counts[file.file].total()
    return [
        (file, {name: counts[file.file][name] for name in OUTCOMES if counts[file.file][name] > 0})
        for file in sorted(tests.files, key=lambda file: file.file)
    ]


def causes_of_tests(results: Iterable[TestResult]) -> list[Group]:
    """Group the failures by cause. Unexpected ones come first, and then the widest."""
    groups = _groups((_cause(result), result) for result in results if result.status in FAILING)
    return sorted(groups, key=lambda group: group.results[0].excused)


def fallbacks_of_tests(results: Iterable[TestResult]) -> list[Group]:
    """Group the tests that fell back to the CPU by the evidence."""
    return _groups((_quote(result.fallback), result) for result in results if result.fallback)


def remarks(tests: TestReport, environment: Environment) -> list[str]:
    """List what a reader of the counts should know: of the checkout, and of what was left out."""
    found = [*dict.fromkeys(filter(None, (_mismatch(file, environment) for file in tests.files)))]
    found += [f"{file.file}: {_problem(file)}" for file in tests.files if file.problem]
    if left_out := sum(file.left_out for file in tests.files):
        found.append(
            f"Left out, since they are not device-generic: {count_of_tests(left_out)}. "
            "--conformance-supervise runs them too."
        )
    return found


def lines_about_tests(
    tests: TestReport, environment: Environment, most: int = _MOST_IN_A_TERMINAL
) -> Iterator[str]:
    """Yield the summary that is printed at the end of a run, or nothing if it had no such tests."""
    if not tests.files:
        return
    lines = [f"{TESTS_TITLE}, which do not count towards the verdict:"]
    for file, counts in counts_by_file(tests):
        in_words = ", ".join(f"{count} {name}" for name, count in counts.items())
        lines.append(f"  {file.file}: {in_words or 'no tests'}")
    sections = {
        "Causes": causes_of_tests(tests.results),
        "Fallbacks to the CPU": fallbacks_of_tests(tests.results),
    }
    for title, groups in sections.items():
        lines += [f"  {title}:"] if groups else []
        for group in groups[:most]:
            lines += [f"    {group.title}", f"      {group.reach}; see {group.results[0].id}"]
        if groups[most:]:
            lines.append(f"    `conformance causes` has {len(groups) - most} more.")
    lines += [f"  {remark}" for remark in remarks(tests, environment)]
    yield from map(one_line, [*lines, ""])


def _groups(titled: Iterable[tuple[str, TestResult]]) -> list[Group]:
    """Join the results whose titles differ only in their sizes and values, the most first."""
    found: dict[str, Group] = {}
    for title, result in sorted(titled, key=lambda pair: pair[1].id):
        key = re.sub(r"(?<![\w.])-?\d[\d.e+-]*", "", title)
        found.setdefault(key, Group(title, [])).results.append(result)
    return sorted(found.values(), key=lambda group: -len(group.results))


def _cause(result: TestResult) -> str:
    """Name a failure's cause. Many tests share an exception, but a mismatch is of one subject."""
    if result.excuse and result.excused:
        return f"Known to the vendor: {_quote(result.excuse.reason)}"
    if kernel := kernel_named_in(result.message):
        return f"The kernel {kernel} is missing"
    is_mismatch = result.message.startswith(("AssertionError", "Failed"))
    if result.status is Status.FAIL and not is_mismatch:
        return _quote(result.message)
    return f"{result.test.op or result.test.method}: {_quote(result.message)}"


def _quote(text: str) -> str:
    return shortened(text.strip().partition("\n")[0], _LONGEST_QUOTE)


def _problem(file: TestFile) -> str:
    """Shorten the reason why a file gave no test. A traceback ends with what matters."""
    first, *rest = file.problem.strip().splitlines() or [""]
    return shortened(" ".join([first, *rest[-1:]]), 2 * _LONGEST_QUOTE)


def _mismatch(file: TestFile, environment: Environment) -> str:
    """Warn unless the file's checkout is at the commit that torch was built from."""
    if not file.version or (file.commit and file.commit == environment.torch_commit):
        return ""
    ours = f"commit {file.commit[:10]}" if file.commit else "an unknown commit"
    theirs = f"commit {environment.torch_commit[:10]}" if environment.torch_commit else "another"
    return (
        f"Warning: the checkout is PyTorch {file.version} at {ours}, and torch {environment.torch} "
        f"was built from {theirs}. The tests come from one and OpInfo from the other, so some may "
        "fail for that alone."
    )
