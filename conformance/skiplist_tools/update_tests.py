"""Works out how a skip-list has to change to match the results of a run's supervised tests."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from conformance.certificate.supervised.results import TestReport
from conformance.certificate.text import one_line, shortened
from conformance.config.skiplist import LocatedEntry
from conformance.config.skiplist_entry import Entry
from conformance.config.supervised import Exclusion
from conformance.model import FAILING, Environment, Status, TestId, TestResult
from conformance.skiplist_tools.rules import cover, selected_by
from conformance.skiplist_tools.update import LONGEST_REASON, Update, why_not_listed
from conformance.skiplist_tools.usage import Usage, Usages, has_passed


def plan_for_tests(
    entries: Sequence[LocatedEntry],
    environment: Environment,
    report: TestReport,
    prune_skips: bool = False,
) -> Update:
    """Plan to add rules for new failures, and to remove the tests that now pass from the rest."""
    usages, update = Usages(entries, environment, report), Update()
    expected: set[TestId] = set()
    for usage in usages.each:
        listed, entry = usage.listed, usage.listed.entry
        may_narrow = entry.is_for_supervised_tests and (prune_skips or not entry.skip)
        if may_narrow and (narrowed := _narrowed(usage, usages)) != [entry]:
            update.replaced[usage.position] = narrowed
        met = [result for result in usage.results if _expects(entry, result)]
        expected.update(result.test for result in met)
        if entry.expired and any(result.status in FAILING for result in met):
            update.unlisted.append(
                f"the entry that was at {listed.path}:{listed.line} expired on {entry.expires}, "
                "and its tests still fail; give it a new date"
            )
    groups = defaultdict(list)
    for result in (result for result in report.results if result.test not in expected):
        excuse = result.excuse if result.excused else None  # from another file of the vendor's
        if result.status in FAILING and not result.flaky:
            written = (excuse.reason, excuse.issue) if excuse else ("", None)
            groups[result.status, written].append(result)
        elif result.flaky or (result.unexpected and result.status is not Status.PASS):
            update.unlisted.append(why_not_listed(result))
    for (status, (reason, issue)), results in groups.items():
        update.added += _new_entries(results, report, usages.whole_files, status, reason, issue)
    return update


def _expects(entry: Entry, result: TestResult) -> bool:
    if entry.skip:
        return True
    is_met = entry.expects is result.status and not entry.unmet_by_message(result.message)
    return is_met and not result.flaky


def _narrowed(usage: Usage, usages: Usages) -> list[Entry]:
    """Drop the patterns whose tests pass, and leave out any other test that passes by `except`."""
    entry = usage.listed.entry
    kept = tuple(p for p in usage.by_pattern if not usages.is_settled(usage, p))
    if not kept:
        return []
    left = {result.test: result for pattern in kept for result in usage.by_pattern[pattern]}
    # A test may pass under a lenient entry, and perhaps fail in the next run.
    passed = [test for test, result in left.items() if has_passed(result) and entry.strict]
    others = [
        t for t, r in left.items() if not has_passed(r) and r.status is not Status.UNSUPPORTED
    ]
    exclusions = map(Exclusion.model_validate, cover(passed, others, usages.whole_files))
    changes = {usage.key: kept, "exclusions": (*entry.exclusions, *exclusions)}
    return [entry.model_copy(update=changes)]


def _new_entries(
    results: Sequence[TestResult],
    report: TestReport,
    whole_files: Collection[str],
    status: Status,
    reason: str,
    issue: str | None,
) -> Iterator[Entry]:
    """Yield entries that select these tests, and no other that ran."""
    messages = {result.test: result.message for result in results}
    files = {test.file for test in messages}
    others = [
        result.test
        for result in report.results
        if result.test.file in files and result.test not in messages and _would_run(result)
    ]
    rules = cover(list(messages), others, whole_files)
    for rule, tests, strays in zip(
        rules, selected_by(rules, list(messages)), selected_by(rules, others), strict=True
    ):
        why = {"reason": reason or _reason([messages[t] for t in tests], status), "issue": issue}
        # A class's name can also be another's generated name, so that a rule selects too much.
        yield Entry.model_validate(rule | why | {"xfail": status, "except": cover(strays, [], ())})


def _would_run(result: TestResult) -> bool:
    is_skip_listed = result.status is Status.SKIPPED and result.excused
    return not is_skip_listed and result.status is not Status.UNSUPPORTED


def _reason(messages: Sequence[str], status: Status) -> str:
    """Give the commonest first line of the messages."""
    lines = Counter(one_line(message.strip().partition("\n")[0]).strip() for message in messages)
    text = shortened(lines.most_common(1)[0][0], LONGEST_REASON) or f"Ends as {status}"
    return f"{text} (and {len(lines) - 1} other messages)" if len(lines) > 1 else text
