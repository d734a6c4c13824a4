"""The contents of certificate.json."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from conformance.certificate.coverage import WORDS
from conformance.model import (
    Area,
    Environment,
    Record,
    Result,
    Run,
    Status,
    TestReport,
    Verdict,
    Word,
)


class Scope(Record):
    """Sums up a set of cases by their number, operators, dtypes and modes."""

    cases: int
    ops: list[str]
    dtypes: list[str]
    modes: list[str]


class CertificateException(Scope):
    """One way in which the device falls short of the documentation, and still conforms."""

    kind: Literal["deviation", "waiver", "inherited", "fallback", "unsupported"]
    name: str
    summary: str
    issue: str | None = None


class Measurement(Scope):
    """The values that the profile declares for a convention, and those that these cases showed."""

    convention: str
    declared: list[str]
    measured: list[str]
    detail: str = ""


class Route(Scope):
    """Cases that fell back to one target, such as the CPU, or took one named kernel path."""

    to: str
    declared: bool


class Accuracy(Record):
    """The worst error of one operator over every float32 input."""

    id: str
    status: Status
    error: float | None = Field(
        description="In ULPs; null if a NaN or an infinity is out of place."
    )
    bound: float | None
    input: str
    screened_on: Literal["device", "host"]


class Claim(Record):
    """The part of the level that the device claims: all but the unsupported cases."""

    cases: int = Field(0, description="How many cases have a result.")
    claimed: int = Field(0, description="How many of those are not unsupported.")
    dtypes: list[str] = Field([], description="The dtypes that have a claimed case.")
    modes: list[str] = Field([], description="The modes that have a claimed case.")
    without_dtypes: list[str] = Field([], description="The dtypes whose every case is unsupported.")
    without_modes: list[str] = Field([], description="The modes whose every case is unsupported.")
    without_capabilities: list[str] = Field(
        [], description="The capabilities that the profile disclaims, or PyTorch denies the device."
    )


class AreaVerdict(Record):
    """The verdict that one area's cases would get by themselves."""

    area: Area
    verdict: Verdict
    counts: dict[Status, int] = Field(description="The number of cases of each status that occurs.")
    missing: int = Field(description="How many of its cases have no result.")


class Ability(Record):
    """The settings, such as `bfloat16 compiled`, in which a network does one job."""

    right: list[str]
    wrong: list[str] = Field(description="Those with a failure, even a waived one.")
    untested: list[str] = Field(description="Those that were unsupported, or did not run.")
    falls_back: bool = Field(description="Whether some of the work was seen to run on the CPU.")


class Network(Record):
    """Whether one network of the area `models` runs, and whether it trains."""

    name: str
    runs: Ability
    trains: Ability


class Harm(Word):
    """What a cause does to a user's program, the worst first."""

    GROUND = "ground"  # copies or views are broken, and no other result can be trusted
    DAMAGE = "damage"  # to memory, or a crash or a hang
    WRONG = "wrong"  # silently, in an operator of the smoke level
    WRONG_ELSEWHERE = "wrong-elsewhere"
    ACCURACY = "accuracy"
    RAISES = "raises"
    OTHER = "other"
    MISSING = "missing"


class Cause(Record):
    """One reason why cases failed."""

    harm: Harm
    title: str = Field(description="The kernels, the symptom, and the conditions that it needs.")
    dtypes: list[str]
    ops: list[str] = Field(description="The operators of its cases.")
    cases: int
    ids: list[str]
    follow: list[str] = Field(
        [], description="For broken ground, the ids that only follow from it."
    )
    missing: dict[str, int] = Field({}, description="How many cases each missing kernel blocks.")
    example: str = Field(description="The id of a case that shows it under the fewest conditions.")
    repro: str | None = Field(None, description="That case's reproducer.")


class CustomOperator(Record):
    """The outcomes of one custom operator's cases."""

    op: str
    counts: dict[Status, int] = Field(description="The number of cases of each status that occurs.")
    missing: int = Field(description="How many of its cases have no result.")


class CustomChecks(Record):
    """The outcome of a vendor's own checks, which do not count towards the verdict."""

    operators: list[CustomOperator]
    causes: list[Cause]


class Certificate(Record):
    """The verdict on a run, with everything that qualifies it."""

    schema_version: Literal[1] = Field(1, alias="schema")
    verdict: Verdict
    level: str
    exact: bool
    kit: str
    started: str
    profile: str
    environment: Environment
    counts: dict[Status, int]
    missing: int = Field(description="How many cases of the level have no result.")
    reasons: list[str] = Field(description="Why the verdict is not a conformant one.")
    causes: list[Cause] = Field(
        [], description="Of the failures without a waiver, the worst first."
    )
    areas: list[AreaVerdict] = Field(
        [], description="One for each area in which the level has cases."
    )
    networks: list[Network] = []
    conventions: list[Measurement]
    fallbacks: list[Route]
    fallback_watch: str = Field(description="How far fallbacks to the CPU could be observed.")
    exceptions: list[CertificateException]
    notes: list[str] = Field(description="Remarks that do not affect the verdict.")
    digests: dict[str, str] = Field(description="SHA-256 of the profile, cases and results.")
    left_out: dict[str, str] = Field({}, description="What the level does not test, and why.")
    coverage: dict[str, dict[str, str]] = Field(
        {}, description=f"By operator and dtype, one of: {', '.join(WORDS)}."
    )
    sweeps: list[Accuracy] = []
    scope: Claim = Claim()
    references: dict[str, int] = Field(
        {}, description="How many cases had each kind of reference, as a result names it."
    )
    calls: int = Field(0, description="How many calls were judged.")
    dropped: dict[str, int] = Field({}, description="The calls that were not judged, by cause.")
    custom: CustomChecks | None = Field(None, description="Null if the profile names no checks.")

    @property
    def every_cause(self) -> list[Cause]:
        """The causes of the suite's failures, and then those of the custom checks'."""
        return [*self.causes, *(self.custom.causes if self.custom else ())]


@dataclass(frozen=True)
class Report:
    """Holds everything that the files of a report directory are rendered from."""

    run: Run
    results: Sequence[Result]  # of the suite's cases
    certificate: Certificate
    custom: Sequence[Result] = ()  # of the vendor's own
    tests: TestReport = field(default_factory=TestReport)  # the supervised ones
