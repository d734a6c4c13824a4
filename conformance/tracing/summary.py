"""Sums a recording up, in one result for each signature."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from conformance.model import FAILING, Record, Status
from conformance.model.record import Text
from conformance.tracing.journal import Judgement, Kind, Recording, gravity
from conformance.tracing.signatures import TensorSignature

_NO_SAMPLE = "no call of it was sampled"


class TraceResult(Record):
    """A line of a trace's results.jsonl. Its place is that of the call which `message` is about."""

    schema_version: Literal[1] = Field(1, alias="schema")
    kind: Literal["trace"] = "trace"
    id: str
    op: Text
    status: Status
    message: Text = ""
    call: Text
    calls: int
    judged: int = 0
    in_part: int = Field(0, description="How many of the judged calls were judged only in part.")
    failed: int = 0
    error: float | None = Field(None, description="In ULPs, or for a graph in absolute terms.")
    bound: float | None = None
    module: Text = ""
    line: Text = ""
    phase: str = ""
    step: int | None = None
    defects: list[str] = Field([], description="The known defects that explain its failures.")
    fallback: Text = Field("", description="The evidence that it runs on the CPU.")
    repro: str | None = None


@dataclass
class Entry:
    """All that is known of one kind of call."""

    number: int
    kind: Kind
    calls: int
    judgements: list[Judgement]
    fallback: str = ""

    @property
    def worst(self) -> Judgement:
        """The first failure, in its fullest form, or else the call that came nearest to one."""
        skipped = Judgement(status=Status.SKIPPED, message=self.kind.not_judged or _NO_SAMPLE)
        failures = [each for each in self.judgements if each.status in FAILING]
        new = [each for each in failures if not each.defects] or failures
        with_script = (each for each in new if each.script)
        return next(with_script, new[0]) if new else max([*self.judgements, skipped], key=gravity)

    @property
    def judged(self) -> list[Judgement]:
        """The calls that were compared. A narrowed graph's second judgement is not one more."""
        unjudged = (Status.SKIPPED, Status.ERROR, Status.CRASH)
        return [each for each in self.judgements if each.status not in unjudged and not each.script]

    @property
    def dtype(self) -> str:
        if case := self.worst.case:
            return case.dtype
        given = self.kind.signature.arguments.values() if self.kind.signature else ()
        return next((x.dtype for x in given if isinstance(x, TensorSignature)), "")

    def result(self, repro: str | None) -> TraceResult:
        worst, judged = self.worst, self.judged
        place = {"step": worst.place.step, **worst.place.site.plain()} if self.judgements else {}
        return TraceResult(
            id=f"{self.kind.op}#{self.number}",
            op=self.kind.op,
            status=worst.status,
            message=worst.message,
            call=self.kind.call,
            calls=self.calls,
            judged=len(judged),
            in_part=sum(each.in_part for each in judged),
            failed=sum(each.status is Status.FAIL for each in judged),
            error=worst.error,
            bound=worst.bound,
            defects=[met.defect for met in worst.defects],
            fallback=self.fallback,
            repro=repro,
            **place,
        )


@dataclass
class Finding:
    """The failures of one operator in one dtype, or of one graph."""

    entries: list[Entry]  # in the order of their first failures
    script: str | None = None
    repro: str | None = None
    remark: str = ""  # why it has no reproducer

    @property
    def first(self) -> Judgement:
        return self.entries[0].worst

    @property
    def title(self) -> str:
        entry = self.entries[0]
        return f"{entry.kind.op} ({entry.dtype or entry.kind.call})"

    @property
    def failed(self) -> int:
        return max(sum(j.status in FAILING for e in self.entries for j in e.judged), 1)


class Summary:
    """Holds a recording by kind of call, with its failures grouped."""

    def __init__(self, recording: Recording, judgements: Sequence[Judgement]) -> None:
        self.judgements = judgements
        pairs = enumerate(zip(recording.kinds, recording.counts, strict=True))
        self.entries = [Entry(number, kind, count, []) for number, (kind, count) in pairs]
        for judgement in judgements:
            self.entries[judgement.kind].judgements.append(judgement)
        groups: dict[tuple[str, str, bool], list[Entry]] = defaultdict(list)
        for number in dict.fromkeys(each.kind for each in judgements if each.status in FAILING):
            entry = self.entries[number]
            groups[Finding([entry]).title, entry.worst.status, bool(entry.worst.defects)].append(
                entry
            )
        failures = [Finding(entries) for entries in groups.values()]
        self.findings = [each for each in failures if not each.first.defects]
        self.known = [each for each in failures if each.first.defects]

    @property
    def calls(self) -> int:
        return sum(entry.calls for entry in self.entries)

    @property
    def judged(self) -> int:
        return sum(len(entry.judged) for entry in self.entries)

    @property
    def in_part(self) -> int:
        return sum(each.in_part for entry in self.entries for each in entry.judged)

    @property
    def signatures(self) -> int:
        return sum(bool(entry.judged) for entry in self.entries)

    @property
    def first_nan(self) -> tuple[Entry, Judgement] | None:
        """The first call that made a NaN from inputs without one."""
        found = (each for each in self.judgements if each.makes == "NaN")
        return next(((self.entries[each.kind], each) for each in found), None)

    @property
    def fallbacks(self) -> list[tuple[str, int]]:
        """The operators that ran on the CPU, with their numbers of calls, most first."""
        counts = Counter[str]()
        for entry in self.entries:
            counts[entry.kind.op] += entry.calls if entry.fallback else 0
        return (+counts).most_common()

    @property
    def not_judged(self) -> dict[str, list[tuple[str, int]]]:
        """For each reason, the operators of which a signature was not judged, with their calls."""
        reasons: dict[str, Counter[str]] = defaultdict(Counter)
        for entry in self.entries:
            if not entry.judged and entry.worst.status is not Status.CRASH:
                reasons[entry.worst.message][entry.kind.op] += entry.calls
        return {reason: counts.most_common() for reason, counts in reasons.items()}
