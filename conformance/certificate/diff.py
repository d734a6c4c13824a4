"""Works out what changed from one report to another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from conformance.certificate.marks import is_inherited
from conformance.certificate.merge import IN_WORDS
from conformance.certificate.model import Report
from conformance.certificate.supervised.changes import changes_of_tests
from conformance.certificate.text import short_list
from conformance.certificate.verdict import cases, share_of_bound
from conformance.model import FAILING, PASSING, Result, Status

REGRESSIONS = "Regressions"
_OF_CUSTOM = " (custom operators)"

_NOTABLE_GROWTH = 1.25  # the factor by which error / bound must grow to be reported

Pair = tuple[Result, Result]


@dataclass(frozen=True)
class Diff:
    """The changes in the runs' environment and verdict (`facts`), and in their cases."""

    facts: list[str]
    sections: dict[str, list[str]]  # by title, and none of them empty

    @property
    def has_regressions(self) -> bool:
        return any(title.startswith(REGRESSIONS) for title in self.sections)


def diff(old: Report, new: Report) -> Diff:
    custom = _sections(old.custom, new.custom)
    sections = _sections(old.results, new.results)
    sections |= {title + _OF_CUSTOM: lines for title, lines in custom.items()}
    tests = changes_of_tests(old.tests, new.tests)
    sections |= {f"{title} (tests)": lines for title, lines in tests.items()}
    return Diff(list(_facts(old, new)), sections)


def _sections(old: Sequence[Result], new: Sequence[Result]) -> dict[str, list[str]]:
    before, after = ({result.id: result for result in results} for results in (old, new))
    pairs = [(before[case_id], after[case_id]) for case_id in sorted(before.keys() & after.keys())]
    moves = defaultdict(list)
    for was, now in pairs:
        if _status_text(was) != _status_text(now):
            moves[_direction(was, now)].append(
                f"{now.id}: {_status_text(was)} -> {_described(now)}"
            )
    sections = {
        REGRESSIONS: moves["worse"],
        "Fixes": moves["better"],
        "Other changes of status": moves["sideways"],
        "Defects of stock PyTorch that are newly met": _summed_up(pairs, _new_defects),
        "Changed conventions": _summed_up(pairs, _convention_changes),
        "New fallbacks": _summed_up(pairs, _new_fallbacks),
        "Fallbacks that are gone": _summed_up([(b, a) for a, b in pairs], _new_fallbacks),
        "Errors that grew within their bound": _grown(pairs),
        "Only in the old report": _unmatched(before, after),
        "Only in the new report": _unmatched(after, before),
    }
    return {title: lines for title, lines in sections.items() if lines}


def _facts(old: Report, new: Report) -> Iterator[str]:
    differences = old.run.differences(new.run)
    if levels := differences.pop("level", None):
        differences = {n: d for n, d in differences.items() if n not in ("required", "left_out")}
        yield f"level: {' -> '.join(levels)}, so only the cases that both have are compared"
    for name, (was, now) in differences.items():
        if name.startswith("the capability ") and None in (was, now):
            continue  # one of the releases does not record it, so nothing is known to have changed
        yield f"{IN_WORDS[name]} changed" if name in IN_WORDS else f"{name}: {was} -> {now}"
    was, now = old.certificate.verdict, new.certificate.verdict
    yield f"Verdict: {was} -> {now}" if was is not now else f"Verdict: {now}, as before"


def _status_text(result: Result) -> str:
    if result.waived:
        return f"{result.status} ({'inherited' if is_inherited(result) else 'waived'})"
    return f"{result.status} (flaky)" if result.flaky else str(result.status)


def _described(result: Result) -> str:
    headline = result.message.partition("\n")[0]
    return f"{_status_text(result)}: {headline}" if headline else _status_text(result)


def _rank(result: Result) -> int:
    """Rank a result from 0, a pass, to 3, a failure. A case that was not judged gets 2."""
    if result.flaky or result.status in FAILING:
        return 3
    return {Status.PASS: 0, Status.DEVIATION: 1}.get(result.status, 2)


def _direction(was: Result, now: Result) -> str:
    if _rank(now) > _rank(was):
        return "worse"
    return "better" if _rank(now) < _rank(was) and now.status in PASSING else "sideways"


def _convention_changes(was: Result, now: Result) -> Iterator[str]:
    def either(values: list[str], otherwise: str) -> str:
        return " or ".join(values) or otherwise

    earlier = {seen.convention: seen for seen in was.conventions}
    for new in now.conventions:
        old = earlier.get(new.convention, new)
        # While one value explains both runs, the device may have behaved the same.
        if old.measured != new.measured and not set(old.measured) & set(new.measured):
            values = (either(seen.measured, "no named value") for seen in (old, new))
            yield f"{new.convention}, measured: {' -> '.join(values)}"
        if set(old.declared) != set(new.declared):
            values = (either(seen.declared, "nothing") for seen in (old, new))
            yield f"{new.convention}, declared: {' -> '.join(values)}"


def _new_fallbacks(was: Result, now: Result) -> Iterator[str]:
    places = {fallback.to for fallback in now.fallbacks} - {f.to for f in was.fallbacks}
    return (f"to {place}" for place in places)


def _new_defects(was: Result, now: Result) -> Iterator[str]:
    return iter({met.defect for met in now.defects} - {met.defect for met in was.defects})


def _summed_up(pairs: list[Pair], changes: Callable[[Result, Result], Iterator[str]]) -> list[str]:
    """Give a line for each distinct change, with its number of cases and their operators."""
    ops = defaultdict(list)
    for was, now in pairs:
        for change in changes(was, now):
            ops[change].append(now.op)
    return [
        f"{change} ({cases(len(found))} of {short_list(sorted(set(found)))})"
        for change, found in sorted(ops.items())
    ]


def _grown(pairs: list[Pair]) -> list[str]:
    """List the passing cases whose error grew notably, the nearest to its bound first."""
    found = []
    for was, now in pairs:
        old, new = share_of_bound(was), share_of_bound(now)
        comparable = was.status is now.status and now.status in PASSING
        if comparable and old is not None and new is not None and new > _NOTABLE_GROWTH * old:
            growth = f"{old:.0%} -> {new:.0%} of the bound ({was.error:g} -> {now.error:g} ULP)"
            found.append((-new, f"{now.id}: {growth}"))
    return [line for _, line in sorted(found)]


def _unmatched(these: dict[str, Result], others: dict[str, Result]) -> list[str]:
    """List the cases that are in `these` and not in `others`, the failures first."""
    alone = [these[case_id] for case_id in sorted(these.keys() - others.keys())]
    return [f"{r.id}: {_status_text(r)}" for r in sorted(alone, key=lambda r: -_rank(r))]
