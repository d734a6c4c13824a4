"""Works out how a skip-list has to change to match a run's results."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from conformance.certificate.causes import causes
from conformance.certificate.missing_kernels import missing_kernel
from conformance.certificate.text import one_line, shortened
from conformance.config.errors import ConfigError
from conformance.config.names import selects_only_core
from conformance.config.selector import ANYTHING, as_bits
from conformance.config.skiplist import LocatedEntry
from conformance.config.skiplist_entry import Entry
from conformance.model import FAILING, PASSING, Case, Result, Run, Status, TestResult
from conformance.skiplist_tools.grid import Box, Grid, box_of, cover

LONGEST_REASON = 200


@dataclass
class Update:
    """The changes to make to a skip-list."""

    replaced: dict[int, list[Entry]] = field(default_factory=dict)  # by position; [] deletes
    added: list[Entry] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)  # why the next run will still fail

    def __or__(self, other: Update) -> Update:
        unlisted = self.unlisted + other.unlisted
        return Update(self.replaced | other.replaced, self.added + other.added, unlisted)


class _Outcomes:
    """Answers questions about a run's results with bit sets of cases. A case may have no result."""

    def __init__(self, run: Run, results: Sequence[Result], higher: Sequence[Case] = ()) -> None:
        self.results = {result.case: result for result in results}
        required = filter(None, map(Case.from_id, [*run.required, *run.custom]))
        self.cases = list(dict.fromkeys([*required, *self.results, *higher]))
        self.grid = Grid(self.cases)

    def where(self, condition: Callable[[Result], bool]) -> int:
        found = (self.results.get(case) for case in self.cases)
        return as_bits(i for i, result in enumerate(found) if result and condition(result))

    def ended_as(self, *statuses: Status) -> int:
        return self.where(lambda result: result.status in statuses)

    def among(self, bits: int) -> list[Result]:
        return [self.results[case] for case in self.grid.members(bits)]


def plan_update(
    entries: Sequence[LocatedEntry],
    run: Run,
    results: Sequence[Result],
    higher: Callable[[], Sequence[Case]] = tuple,
) -> Update:
    """Plan to add entries for new failures, and to remove the cases that now pass from the rest.

    `higher` loads the cases of the levels above the run's. That takes seconds, so it is called only
    if needed.
    """
    outcomes, update = _Outcomes(run, results), Update()
    if unseen := _higher_cases_to_keep(entries, outcomes, higher, run.level):
        outcomes = _Outcomes(run, results, unseen)
    grid = outcomes.grid
    passed = outcomes.ended_as(*PASSING)
    disclaimed = outcomes.ended_as(Status.UNSUPPORTED)
    listable = outcomes.where(lambda result: not (result.waived or result.flaky))
    unlisted = {status: outcomes.ended_as(status) & listable for status in FAILING}
    skipped = 0
    for position, listed in enumerate(entries):
        entry = listed.entry
        if not (entry.is_for_cases and entry.when.hold(run.environment)):
            continue
        selected = grid.selected(box_of(entry))
        if entry.skip:
            skipped |= 0 if entry.expired else selected
            continue
        if selected & passed:
            kept = grid.members(selected & ~passed & ~disclaimed)
            boxes = cover(kept, grid.members(selected & passed), box_of(entry))
            update.replaced[position] = [entry.model_copy(update=box) for box in boxes]
        if entry.expired and selected & unlisted[entry.expects]:
            update.unlisted.append(
                f"the entry that was at {listed.path}:{listed.line} expired on {entry.expires}, "
                "and its cases still fail; give it a new date"
            )
        if entry.symptom or entry.message:
            others = outcomes.among(selected & unlisted[entry.expects])
            unmet = {result.case for result in others if entry.unmet_by(result)}
            selected &= ~as_bits(i for i, case in enumerate(outcomes.cases) if case in unmet)
        unlisted[entry.expects] &= ~selected
    reasons = _reasons(run, results)
    for status, bits in unlisted.items():
        update.added += _new_entries(outcomes, status, bits & ~skipped, reasons)
    update.unlisted += map(
        why_not_listed, outcomes.among(outcomes.where(_cannot_be_xfailed) & ~skipped)
    )
    return update


def _higher_cases_to_keep(
    entries: Sequence[LocatedEntry],
    outcomes: _Outcomes,
    higher: Callable[[], Sequence[Case]],
    level: str,
) -> list[Case]:
    """Return the higher levels' cases if the file serves one of those levels too, or else none.

    Those cases did not run, so the entries must go on selecting them. A file serves a higher level
    if it names something that selects a case there and none in this run. In any other file, an
    entry such as `op: sum` was written for this level's cases, and is deleted once they pass.
    The smoke level is too small to say that of any entry.
    """
    grid, passed = outcomes.grid, outcomes.ended_as(*PASSING)
    for_cases = [listed.entry for listed in entries if listed.entry.is_for_cases]
    open_ended = [entry for entry in for_cases if not selects_only_core(entry)]
    if not any(grid.selected(box_of(entry)) & passed for entry in open_ended if not entry.skip):
        return []
    slices = (
        box | {name: (pattern,)}
        for box in map(box_of, for_cases)
        for name in ("check", "op", "dtype")
        for pattern in box[name]
    )
    unmatched = [box for box in slices if not grid.selected(box)]
    outlasts_smoke = level == "smoke" and any(
        glob.has_magic("".join(entry.check)) for entry in open_ended
    )
    plain = higher() if unmatched or outlasts_smoke else ()
    configurations = sorted({case.configuration for case in outcomes.cases})
    cases = [replace(case, configuration=name) for name in configurations for case in plain]
    return cases if outlasts_smoke or any(map(Grid(cases).selected, unmatched)) else []


def _reasons(run: Run, results: Sequence[Result]) -> dict[str, str]:
    """Give each failure's id the title of its cause, the worst cause first."""
    titles = {case_id: cause.title for cause in causes(run, results) for case_id in cause.ids}
    # Missing kernels are one cause, but each arrives by itself.
    titles |= {r.id: f"No kernel for {name}" for r in results if (name := missing_kernel(r))}
    return {case_id: shortened(one_line(text), LONGEST_REASON) for case_id, text in titles.items()}


def _new_entries(
    outcomes: _Outcomes, status: Status, bits: int, reasons: Mapping[str, str]
) -> Iterator[Entry]:
    """Yield entries that select exactly these cases, since an xfail that passes fails the run."""
    by_reason = defaultdict(list)
    rank = {case_id: place for place, case_id in enumerate(reasons)}
    for result in sorted(outcomes.among(bits), key=lambda result: rank[result.id]):
        excuse = result.excuse if result.excused else None  # from another file of the vendor's
        written = (excuse.reason, excuse.issue) if excuse else (reasons[result.id], None)
        by_reason[written].append(result.case)
    grid = outcomes.grid
    for written, cases in by_reason.items():
        near = grid.members(grid.selected({"op": tuple({glob.escape(c.op) for c in cases})}))
        for box in cover(cases, list(set(near) - set(cases)), {"configuration": ANYTHING}):
            yield _entry(box, status, *written)


def _entry(box: Box, status: Status, reason: str, issue: str | None) -> Entry:
    try:
        return Entry.model_validate({**box, "xfail": status, "reason": reason, "issue": issue})
    except ValidationError as error:
        problem = error.errors()[0]["msg"]
        raise ConfigError(f"no entry can select these results: {problem}") from None


def _cannot_be_xfailed(result: Result) -> bool:
    return result.flaky or (result.status in (Status.ERROR, Status.SKIPPED) and result.unexpected)


def why_not_listed(result: Result | TestResult) -> str:
    if result.flaky:
        return f"{result.id} is flaky, which no entry can expect; only `skip: true` avoids it"
    return f"{result.id} ended as {result.status}, which says nothing about the device"
