"""Skip-lists: the kit's waivers, and a vendor's own known failures."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from conformance.config.defects import defects
from conformance.config.document import Document, Section
from conformance.config.families import family_of
from conformance.config.names import Names, selects_only_core
from conformance.config.profile import Profile
from conformance.config.selector import (
    ANYTHING,
    CASE_FIELDS,
    Index,
    OneOrMore,
    as_bits,
)
from conformance.config.shipped import shipped
from conformance.config.skiplist_entry import Entry, EntryConditions
from conformance.config.supervised import SupervisedIndex
from conformance.model import (
    PASSING,
    Case,
    Environment,
    ExpectedFailure,
    Result,
    Status,
    TestId,
    TestResult,
)
from conformance.system.heap import no_collection

MOST_HINTS = 20  # finding the nearest spelling is slow


class LocatedDefect(Section):
    """A known defect whose wrong answer varies, so that it is listed by device and version."""

    name: str
    when: EntryConditions = EntryConditions()
    skip: bool = False  # for one that corrupts the heap

    def entries(self) -> Iterator[Entry]:
        """Yield entries for the cases that the defect skips or crashes.

        Such a case has no wrong call that could be matched against the defect's scope.
        """
        defect = defects()[self.name]
        for scope in defect.scope:
            if self.skip or "crash" in scope.shows:
                yield Entry.model_validate(
                    {name: getattr(scope, name) for name in CASE_FIELDS}
                    | {"when": self.when, "reason": defect.reason, "issue": defect.issue}
                    | ({"skip": True} if self.skip else {"xfail": "crash", "message": scope.detail})
                )


class SkipList(Section):
    schema_version: Literal["1"] = Field(alias="schema")
    defects: tuple[LocatedDefect, ...] = ()  # in the files that ship with the kit
    entries: Annotated[tuple[Entry, ...], OneOrMore] = ()


@dataclass(frozen=True)
class LocatedEntry:
    """A skip-list entry with its file and line. `waiver` is true if the kit ships it."""

    entry: Entry
    path: Path
    line: int
    waiver: bool

    @property
    def excuse(self) -> ExpectedFailure:
        """The entry in the form that a result records."""
        return ExpectedFailure(
            waiver=self.waiver,
            expects=self.entry.expects,
            reason=self.entry.reason.strip(),
            issue=self.entry.issue,
            source=f"{self.path.name}:{self.line}",
        )


@no_collection()
def read_skiplist(path: Path, waiver: bool = False) -> list[LocatedEntry]:
    document = Document(path)
    if document.is_empty:
        return []
    parsed = document.parse(SkipList)
    numbered = [(("entries", i), entry) for i, entry in enumerate(parsed.entries)]
    if parsed.defects and path.resolve() not in shipped("skiplists").values():
        raise document.error("only the kit's own files list `defects`; use `entries`", "defects")
    for position, defect in enumerate(parsed.defects if waiver else ()):
        numbered += [(("defects", position), entry) for entry in defect.entries()]
    return [LocatedEntry(entry, path, document.line(*where), waiver) for where, entry in numbered]


def listed_defects_for(profile: Profile) -> list[LocatedDefect]:
    """List the defects with no repeatable answer that the profile's shipped skip-lists name."""
    return [each for name in ("common", *profile.waivers) for each in read_listed_defects(name)]


def read_listed_defects(name: str) -> tuple[LocatedDefect, ...]:
    """Read the defects that the shipped skip-list of that name lists by device and version."""
    return Document(shipped("skiplists")[name]).parse(SkipList).defects


def read_waivers(profile: Profile) -> list[LocatedEntry]:
    """Read the entries of the shipped skip-lists that apply to the profile."""
    files = shipped("skiplists")
    names = ("common", *profile.waivers)
    return [listed for name in names for listed in read_skiplist(files[name], waiver=True)]


class SkipLists:
    """Looks up the skip-list entries whose conditions hold in one environment."""

    def __init__(self, entries: Iterable[LocatedEntry], environment: Environment) -> None:
        relevant = [listed for listed in entries if listed.entry.when.hold(environment)]
        self._expired = [listed for listed in relevant if listed.entry.expired]
        active = [listed for listed in relevant if not listed.entry.expired]
        self._for_tests = [listed for listed in active if listed.entry.test]
        # Skips first, since a skip keeps a test from running wherever it stands in the file.
        self._for_supervised = sorted(
            (x for x in active if not x.entry.is_for_cases), key=lambda x: not x.entry.skip
        )
        # Waivers first, since only they count towards the verdict.
        self._for_cases = sorted(
            (x for x in active if x.entry.is_for_cases), key=lambda x: not x.waiver
        )
        self._index = Index([listed.entry for listed in self._for_cases])
        self._expecting = {
            status: as_bits(i for i, x in enumerate(self._for_cases) if x.entry.expects is status)
            for status in Status
        }
        self._naming_checks = as_bits(
            i for i, x in enumerate(self._for_cases) if x.entry.check != ANYTHING
        )

    def skip(self, case: Case) -> ExpectedFailure | None:
        """Return the entry that keeps the case from running, if any."""
        return self._first(self._index.selecting(case) & self._expecting[Status.SKIPPED])

    def selects(self, case: Case) -> bool:
        return bool(self._index.selecting(case))

    def attach_expectation(self, result: Result) -> Result:
        """Return the result with the entry that applies to it as its `excuse`.

        An entry that expects the result's status is preferred. Otherwise it is the last one that
        selects the case, so that a vendor's strict entry wins over a waiver.
        """
        if result.excuse and result.excuse.by_defects:
            return result
        found = 0 if result.status is Status.UNSUPPORTED else self._index.selecting(result.case)
        if result.status in PASSING and family_of(result.case).may_postdate_skiplists:
            found &= self._naming_checks  # an entry with no `check` may predate the case
        excuse = self._expecting_that(result, found) or self._last(found)
        return result if excuse == result.excuse else result.model_copy(update={"excuse": excuse})

    def for_test(self, nodeid: str) -> ExpectedFailure | None:
        """Return the entry for one of a vendor's own tests, if any."""
        return next((x.excuse for x in self._for_tests if x.entry.names(nodeid)), None)

    def for_supervised_test(
        self, test: TestId, status: Status | None = None, message: str = ""
    ) -> ExpectedFailure | None:
        """Return the entry for a supervised test, if any. A skip comes before any other.

        Once the test has run, pass its status and message. Then an entry that expects both is
        preferred, and one with `strict: false` is dropped if the test passed.
        """
        index = self._supervised_index
        found = [self._for_supervised[i] for i in index.selecting(index.matches(test))]
        if status in PASSING:
            found = [listed for listed in found if listed.entry.strict]
        if not found:
            return None
        excuses = [
            x.excuse.model_copy(update={"unmet": x.entry.unmet_by_message(message)})
            for x in found
            if x.entry.expects is status
        ]
        return min(excuses, key=lambda excuse: bool(excuse.unmet), default=found[0].excuse)

    def skip_of_test(self, test: TestId) -> ExpectedFailure | None:
        """Return the entry that keeps a supervised test from running, if any."""
        excuse = self.for_supervised_test(test)
        return excuse if excuse and excuse.expects is Status.SKIPPED else None

    def attach_to_test(self, result: TestResult) -> TestResult:
        """Return a supervised test's result with the entry that applies to it as its `excuse`."""
        excuse = self.for_supervised_test(result.test, result.status, result.message)
        return result.model_copy(update={"excuse": excuse})

    @cached_property
    def _supervised_index(self) -> SupervisedIndex:
        return SupervisedIndex([listed.entry for listed in self._for_supervised])

    def carry_over(self, earlier: Iterable[Result]) -> list[Result]:
        """Return the results that a resumed run keeps. Skipped cases and errors run again."""
        unjudged = Status.SKIPPED, Status.ERROR
        return [
            self.attach_expectation(result) for result in earlier if result.status not in unjudged
        ]

    def expired(self) -> Iterator[str]:
        """Yield a warning for each entry that is past its date."""
        for listed in self._expired:
            yield f"{listed.path}:{listed.line}: expired on {listed.entry.expires}, and is ignored"

    def unmatched(
        self, catalogue: Sequence[Case], higher: Callable[[], Sequence[Case]] = tuple
    ) -> Iterator[str]:
        """Yield a warning for each of a vendor's entries that selects no case at any level.

        `higher` loads the cases of the levels above the run's, and is called only if needed.
        """
        unused = self._selecting_nothing(catalogue)
        if not all(selects_only_core(listed.entry) for listed in unused):
            catalogue = [*catalogue, *higher()]
            unused = self._selecting_nothing(catalogue)
        names = Names(catalogue if unused else ())
        for number, listed in enumerate(unused):
            hint = names.misspelling(listed.entry) if number < MOST_HINTS else ""
            yield f"{listed.path}:{listed.line}: this entry matches no case{hint}"

    def _selecting_nothing(self, catalogue: Sequence[Case]) -> list[LocatedEntry]:
        if all(listed.waiver for listed in self._for_cases):
            return []
        used = reduce(or_, map(self._index.selecting, catalogue), 0)
        flags = zip(self._for_cases, f"{used:0{len(self._for_cases)}b}"[::-1], strict=True)
        return [listed for listed, flag in flags if flag == "0" and not listed.waiver]

    def _expecting_that(self, result: Result, selecting: int) -> ExpectedFailure | None:
        """Find the first entry that expects the result's status and symptom.

        Failing that, return the first that expects its status, marked with the unmet symptom.
        """
        bits, nearest = selecting & self._expecting[result.status], None
        while bits:
            listed = self._for_cases[(bits & -bits).bit_length() - 1]
            if not (unmet := listed.entry.unmet_by(result)):
                return listed.excuse
            nearest = nearest or listed.excuse.model_copy(update={"unmet": unmet})
            bits &= bits - 1
        return nearest

    def _first(self, bits: int) -> ExpectedFailure | None:
        return self._last(bits & -bits)

    def _last(self, bits: int) -> ExpectedFailure | None:
        return self._for_cases[bits.bit_length() - 1].excuse if bits else None
