"""Skip-lists: the kit's waivers, and a vendor's own known failures."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from conformance.config.defects import defects
from conformance.config.document import Document, Section
from conformance.config.families import family_of
from conformance.config.names import Names, selects_only_core
from conformance.config.profile import Profile, regular_expression
from conformance.config.selector import (
    ANYTHING,
    CASE_FIELDS,
    Conditions,
    Index,
    OneOrMore,
    Selector,
    as_bits,
    known,
    matches,
)
from conformance.config.shipped import shipped
from conformance.model import (
    FAILING,
    PASSING,
    SYMPTOMS,
    Case,
    Environment,
    ExpectedFailure,
    Result,
    Status,
)
from conformance.system.heap import no_collection

MOST_HINTS = 20  # finding the nearest spelling is slow


def _status(word: Any) -> Any:
    """Read `xfail: true` as `xfail: fail`."""
    return "fail" if str(word).lower() in ("true", "yes") else word


def _day(text: Any) -> Any:
    try:
        return date.fromisoformat(text) if isinstance(text, str) else text
    except ValueError:
        raise ValueError(f"{text!r} is not a date of the form 2027-03-31") from None


_Status = Annotated[str, BeforeValidator(_status), known([*map(str, FAILING)], "status")]


class Entry(Selector):
    """One entry of a skip-list: the cases or tests that it skips or expects to fail, and why."""

    test: Annotated[tuple[str, ...], OneOrMore] = ()  # node ids of a vendor's own tests
    xfail: _Status | None = None
    skip: bool = False
    symptom: Annotated[tuple[Annotated[str, known(SYMPTOMS, "symptom")], ...], OneOrMore] = ()
    message: Annotated[str, AfterValidator(regular_expression)] = ""
    reason: str
    issue: str | None = None
    expires: Annotated[date | None, BeforeValidator(_day)] = None

    @model_validator(mode="after")
    def _one_action_and_a_reason(self) -> Entry:
        if self.skip and self.xfail:
            raise ValueError("an entry has either `xfail` or `skip`, not both")
        if (self.skip or self.test) and (self.symptom or self.message):
            raise ValueError("`symptom` and `message` are for the kit's cases that are run")
        if not self.reason.strip():
            raise ValueError("an entry needs a reason")
        if self.test and any(getattr(self, name) != ANYTHING for name in CASE_FIELDS):
            raise ValueError("an entry selects either your own `test` or the kit's cases, not both")
        return self

    def names(self, nodeid: str) -> bool:
        """Say whether `test` has the node id, its file, its function, or a glob that matches it."""
        return any(
            nodeid == name
            or nodeid.startswith((f"{name}::", f"{name}["))
            or matches(nodeid, [name])
            for name in self.test
        )

    def unmet_by(self, result: Result) -> str:
        """Describe the symptom that the entry expects and the failure lacks, or return ""."""
        kind = result.symptom.kind if result.symptom else str(result.status)
        if self.symptom and kind not in self.symptom:
            return " or ".join(self.symptom)
        return "" if re.search(self.message, result.message) else f"a message with {self.message!r}"

    @property
    def expects(self) -> Status:
        return Status.SKIPPED if self.skip else Status(self.xfail or "fail")

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires < date.today()


class LocatedDefect(Section):
    """A known defect whose wrong answer varies, so that it is listed by device and version."""

    name: str
    when: Conditions = Conditions()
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
        # Waivers first, since only they count towards the verdict.
        self._for_cases = sorted(
            (x for x in active if not x.entry.test), key=lambda x: not x.waiver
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
