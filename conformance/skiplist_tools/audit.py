"""Finds the entries of a skip-list that have no effect."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from conformance.config.names import Names, selects_only_core
from conformance.config.selector import ANYTHING
from conformance.config.skiplist import MOST_HINTS, LocatedEntry
from conformance.config.skiplist_entry import ALWAYS, Entry
from conformance.model import Case, Status
from conformance.skiplist_tools.grid import Grid, box_of

_ALWAYS = ALWAYS.model_dump_json()


def idle_entries(
    entries: Sequence[LocatedEntry],
    core: Sequence[Case],
    higher: Callable[[], Sequence[Case]] = tuple,
) -> Iterator[tuple[LocatedEntry, str]]:
    """Yield a complaint for each expired, unmatched or shadowed entry, in the file's order.

    An entry is shadowed if other entries already cover all its cases. `higher` loads the cases
    above the core level, and is called only if needed.
    """
    problems = _without_effect(entries, core)
    if any(id(x) in problems and not selects_only_core(x.entry) for x in entries):
        problems = _without_effect(entries, [*core, *higher()])
    problems |= _repeated(entries)
    problems |= {id(x): f"expired on {x.entry.expires}" for x in entries if x.entry.expired}
    yield from ((x, problems[id(x)]) for x in entries if id(x) in problems)


def _repeated(entries: Sequence[LocatedEntry]) -> dict[int, str]:
    """Return the complaints about entries for tests that only repeat an earlier one."""
    lines: dict[str, int] = {}
    problems = {}
    for listed in (x for x in entries if x.entry.is_for_supervised_tests and not x.entry.expired):
        meaning = listed.entry.model_dump_json(exclude={"reason", "issue", "expires"})
        if meaning in lines:
            problems[id(listed)] = f"shadowed: it repeats the entry on line {lines[meaning]}"
        lines.setdefault(meaning, listed.line)
    return problems


def _without_effect(entries: Sequence[LocatedEntry], catalogue: Sequence[Case]) -> dict[int, str]:
    """Return the complaints about unmatched and shadowed entries, keyed by each entry's id()."""
    grid, names = Grid(_under_every_configuration(catalogue, entries)), Names(catalogue)
    covered = _CoveredCases()
    live = [listed for listed in entries if listed.entry.is_for_cases and not listed.entry.expired]
    problems = {}
    unmatched = 0
    # A skip keeps a case from running wherever it stands in the file.
    for listed in sorted(live, key=lambda listed: not listed.entry.skip):
        selected = grid.selected(box_of(listed.entry))
        if not selected:
            unmatched += 1
            hint = names.misspelling(listed.entry) if unmatched <= MOST_HINTS else ""
            problems[id(listed)] = f"unmatched: this entry matches no case{hint}"
        elif line := covered.shadowing_line(listed.entry, selected):
            others = f"other entries, such as that on line {line},"
            problems[id(listed)] = f"shadowed: {others} already cover all its cases"
        elif not (listed.entry.symptom or listed.entry.message):  # those cover only some failures
            covered.add(listed, selected)
    return problems


class _CoveredCases:
    """Tracks the cases that entries cover so far, for each expected status and `when`."""

    def __init__(self) -> None:
        self._covered: dict[tuple[Status, str], int] = defaultdict(int)
        self._lines: dict[tuple[Status, str], dict[int, int]] = defaultdict(dict)

    def add(self, listed: LocatedEntry, selected: int) -> None:
        key = listed.entry.expects, listed.entry.when.model_dump_json()
        new = selected & ~self._covered[key]
        self._covered[key] |= selected
        while new:
            self._lines[key][new.bit_length()] = listed.line
            new ^= 1 << new.bit_length() - 1

    def shadowing_line(self, entry: Entry, selected: int) -> int | None:
        """If other entries cover all the selected cases, return the line of one of them."""
        conditions = _ALWAYS, entry.when.model_dump_json()
        keys = [(status, when) for status in (Status.SKIPPED, entry.expects) for when in conditions]
        left = selected
        for key in keys:
            left &= ~self._covered[key]
        lines = (self._lines[key].get(selected.bit_length()) for key in keys)
        return None if left else next(filter(None, lines))


def _under_every_configuration(
    catalogue: Sequence[Case], entries: Sequence[LocatedEntry]
) -> list[Case]:
    """Repeat the cases under each configuration that the entries name.

    Only a profile knows which configurations exist, so all of these are assumed to.
    """
    named = {name for listed in entries for name in listed.entry.configuration}
    names = ["", *sorted(named - {*ANYTHING, "default"})]
    return [replace(case, configuration=name) for name in names for case in catalogue]
