"""Skip-lists: the kit's waivers, and a vendor's own known failures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from conformance.config.document import Document, Section
from conformance.config.errors import one_of, suggestion
from conformance.config.profile import Profile
from conformance.config.selector import Selector, matches
from conformance.config.shipped import shipped
from conformance.model import FAILING, Case, Environment, Excuse, Result, Status


def _failing(word: str) -> str:
    return one_of(word, map(str, FAILING), "status")


class Entry(Selector):
    xfail: Annotated[str, AfterValidator(_failing)] | None = None
    skip: bool = False
    reason: str
    issue: str | None = None
    expires: date | None = None

    @model_validator(mode="after")
    def _one_action_and_a_reason(self) -> Entry:
        if self.skip and self.xfail:
            raise ValueError("an entry has either `xfail` or `skip`, not both")
        if not self.reason.strip():
            raise ValueError("an entry needs a reason")
        return self

    @property
    def expects(self) -> Status:
        return Status.SKIPPED if self.skip else Status(self.xfail or "fail")

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires < date.today()


class SkipList(Section):
    schema_version: Literal["1"] = Field(alias="schema")
    entries: tuple[Entry, ...] = ()


@dataclass(frozen=True)
class Listed:
    """An entry, and where it stands."""

    entry: Entry
    path: Path
    line: int
    waiver: bool

    @property
    def excuse(self) -> Excuse:
        return Excuse(
            waiver=self.waiver,
            expects=self.entry.expects,
            reason=self.entry.reason.strip(),
            issue=self.entry.issue,
            source=f"{self.path.name}:{self.line}",
        )


def read_skiplist(path: Path, waiver: bool = False) -> list[Listed]:
    document = Document(path)
    entries = document.parse(SkipList).entries
    return [Listed(e, path, document.line("entries", i), waiver) for i, e in enumerate(entries)]


def read_waivers(profile: Profile) -> list[Listed]:
    files = shipped("skiplists")
    names = ("common", *profile.waivers)
    return [listed for name in names for listed in read_skiplist(files[name], waiver=True)]


class SkipLists:
    """The entries whose conditions hold in one environment."""

    def __init__(self, entries: Iterable[Listed], environment: Environment) -> None:
        relevant = [listed for listed in entries if listed.entry.when.hold(environment)]
        self._expired = [listed for listed in relevant if listed.entry.expired]
        self._active = [listed for listed in relevant if not listed.entry.expired]

    def skip(self, case: Case) -> Excuse | None:
        """The entry that keeps the case from running, if any."""
        return next((e for e in self._excuses(case) if e.expects is Status.SKIPPED), None)

    def settle(self, result: Result) -> Result:
        """Attach the entry that applies: one that expected the status, else the strictest."""
        excuses = [] if result.status is Status.UNSUPPORTED else self._excuses(result.case)
        expected = [excuse for excuse in excuses if excuse.expects is result.status]
        excuse = next(iter(expected or excuses[::-1]), None)
        return result if excuse == result.excuse else result.model_copy(update={"excuse": excuse})

    def carry_over(self, earlier: Iterable[Result]) -> list[Result]:
        """The results that a resumed run keeps. A skipped case never ran, so it gets its chance."""
        return [self.settle(result) for result in earlier if result.status is not Status.SKIPPED]

    def expired(self) -> Iterator[str]:
        for listed in self._expired:
            yield f"{listed.path}:{listed.line}: expired on {listed.entry.expires}, and is ignored"

    def unmatched(self, catalogue: Sequence[Case]) -> Iterator[str]:
        """Complaints about a vendor's entries that select nothing."""
        for listed in self._active:
            if not listed.waiver and not any(map(listed.entry.selects, catalogue)):
                hint = _misspelling(listed.entry, catalogue)
                yield f"{listed.path}:{listed.line}: this entry matches no case{hint}"

    def _excuses(self, case: Case) -> list[Excuse]:
        """Waivers first, since only they count towards the verdict."""
        found = [listed.excuse for listed in self._active if listed.entry.selects(case)]
        return sorted(found, key=lambda excuse: not excuse.waiver)


def _misspelling(selector: Selector, catalogue: Sequence[Case]) -> str:
    for field in ("op", "check"):
        names = sorted({getattr(case, field) for case in catalogue})
        for pattern in getattr(selector, field):
            if not any(matches(name, [pattern]) for name in names):
                return f": unknown {field} {pattern!r}; {suggestion(pattern, names)}"
    return ""
