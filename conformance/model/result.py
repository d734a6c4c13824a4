"""The result of one case, which makes a line of results.jsonl."""

from __future__ import annotations

import re
from typing import Literal

from pydantic import Field

from conformance.model.case import Area, Case, Mode
from conformance.model.diagnosis import Diagnosis
from conformance.model.record import Record, Text, Word
from conformance.model.status import FAILING, PASSING, STATUS_FOR, Reason, Status

EVERY_FLOAT32 = 2**32
INHERITED = "inherited"
# The kinds of symptom that a known defect or a skip-list can name.
SYMPTOMS = (
    *("value", "spread", "parity", "form", "strides", "view", "damage", "resize"),
    *("exception", "crash", "fallback", "no-fallback", "graphs", "inconsistency"),
    "accepted",
)


class Stage(Word):
    """The last part of PyTorch that a program goes through. Each includes those before it."""

    EAGER = "eager mode"
    DYNAMO = "Dynamo"
    AOT_AUTOGRAD = "AOTAutograd"
    BACKEND = "the backend's compiler"


class Observation(Record):
    """How a case's outputs compare with the values of a convention."""

    convention: str
    declared: list[str]
    measured: list[str] = Field(description="The values tried that explain every output.")
    detail: str = ""
    error: float | None = Field(None, description="A deviation's size, in ULPs.")
    bound: float | None = Field(None, description="The documented behaviour's bound, in ULPs.")
    curve: list[tuple[float, float]] = Field(
        [], description="For renorm_epsilon: max_norm, and the share by which a row fell short."
    )


class Fallback(Record):
    """A place where some of a case's work ran, other than the one asked for."""

    to: str = Field(description="cpu, eager, aten, or the path of a generated kernel.")
    detail: Text = Field("", description="The evidence, such as the backend's warning.")
    reason: str | None = Field(None, description="The profile's reason, if it declares this.")


class ExpectedFailure(Record):
    """The skip-list entry that applies to a case."""

    waiver: bool = Field(description="True if the kit ships the entry.")
    expects: Status
    reason: str
    issue: str | None = None
    source: str = Field(description="The entry's file name and line, or the defect's name.")
    by_defects: bool = Field(
        False, description="True if the result's `defects` account for every call that failed."
    )
    unmet: str = Field("", description="The entry's symptom, if the failure shows another.")

    def mismatch_line(self, status: Status) -> str:
        return f"{self.source} expects {self.expects}, not {status}"


class Attempt(Record):
    """The second try at a case that failed unexpectedly."""

    status: Status
    message: Text = ""

    @classmethod
    def after(cls, first: Status, status: Status, message: str) -> Attempt:
        """Record a second try. Its message is kept only if it ended otherwise than the first."""
        return cls(status=status, message="" if status is first else message)

    @property
    def flaky_line(self) -> str:
        return f"flaky: a second try ended as {self.status}. {self.message}"


def with_status(status: Status, message: str) -> str:
    """Put the status before a failure's message, unless it is a plain `fail`."""
    return message if status is Status.FAIL else f"{status}: {message}"


class Symptom(Record):
    """Describes how a case failed, which is what its reproducer has to show."""

    kind: str = Field(description="Such as value, damage, exception or fallback.")
    detail: Text = Field("", description="The wrong value, the exception, or the place.")
    call: int | None = Field(None, description="Which of the case's calls shows it, from 0.")
    manner: str = Field("", description="The form of that call, such as out= or strided.")
    writes: bool = Field(
        False, description="Whether that call writes to a tensor that it is given."
    )
    spots: list[tuple[int, tuple[int, ...]]] = Field(
        [], description="The elements that show it: the number of a tensor, and an index."
    )
    at: int | None = Field(
        None, description="In a sweep, the bits of the input. In a huge tensor, the period."
    )
    stage: str = Field("", description="In a generated program, where it first goes wrong.")
    program: Text = Field(
        "", description="That program after shrinking, and the lines that run it."
    )

    @property
    def detail_without_numbers(self) -> str:
        """An exception's message without its numbers, which change with the input."""
        return re.sub(r"\d+", "", self.detail)


class Answer(Record):
    """The output of a witness or of the CPU control run: some numbers, or an exception."""

    values: list[str] = Field([], description="Each as Python writes it, since JSON has no NaN.")
    raised: Text = Field("", description="The exception's type and message.")


class Encounter(Record):
    """A defect of stock PyTorch that a case met, with the evidence."""

    defect: str = Field(description="The name of a known defect, or `inherited`.")
    reason: str
    issue: str | None = None
    on: Literal["device", "reference"] = Field(
        "device", description="Where it occurred. A call with a wrong reference is dropped."
    )
    calls: int = Field(1, description="How many of the case's calls show it.")
    call: Text = Field("", description="The first of them, with its dtypes, shapes and layouts.")
    traits: list[str] = Field([], description="That call's traits, by which a scope selects it.")
    symptom: Symptom | None = None
    answer: Answer | None = Field(
        None, description="The witness's or the CPU's output. Null if it varies from run to run."
    )

    @property
    def inherited(self) -> bool:
        """Whether no release lists it, and stock PyTorch on the CPU gave the same wrong answer."""
        return self.defect == INHERITED


class Sweep(Record):
    """What a pass over every float32 input found. Errors are in ULPs, as the host measured them."""

    inputs: int
    screened_on: Literal["device", "host"]
    confirmed: int = Field(description="How many results the host's reference judged.")
    worst_error: float | None = Field(
        description="Null where a NaN or an infinity is out of place."
    )
    worst_input: str = Field(description="The shortest decimal that gives that float32.")
    worst_bound: float | None = Field(description="The bound at that input.")
    errors: list[float] = Field(
        description="The worst for each sign and exponent, in the order of the bits; 2**24 at most."
    )


class Result(Record):
    """The result of one case."""

    id: str
    check: str
    op: str
    dtype: str
    mode: Mode
    configuration: str = ""
    area: Area | None = Field(None, description="Null in a report from before 0.3.0.")
    status: Status
    status_reason: Reason | None = Field(None, description="Null in a report from before 0.3.0.")
    lacks: str = Field("", description="What the device lacks, if it is unsupported.")
    message: Text = ""
    error: float | None = Field(None, description="The error nearest its bound, in ULPs.")
    bound: float | None = Field(None, description="The bound on that error, in ULPs.")
    calls: int = Field(0, description="How many calls were judged.")
    seconds: float | None = Field(
        None, description="How long it took. Cases of one graph share its time equally."
    )
    dropped: dict[str, int] = Field({}, description="The calls that were not judged, by cause.")
    reference: Literal["", "formula", "cpu", "form", "expectations"] = Field(
        "",
        description="What the outputs were compared with: the documented mathematics, the CPU, "
        "only a dtype and a shape, where PyTorch leaves the values to chance, or the expectations "
        "of a check of the runtime.",
    )
    graphs: int | None = None
    kernels: dict[str, int] = Field(
        {}, description="With --conformance-kernels: each overload reached, and its largest tensor."
    )
    conventions: list[Observation] = []
    ran_on: Literal["device", "cpu", "unobserved"] = "unobserved"
    fallbacks: list[Fallback] = []
    excuse: ExpectedFailure | None = None
    defects: list[Encounter] = []
    graph_cases: list[str] = Field(
        [], description="If it fails only in a shared graph, the fewest cases that fail together."
    )
    partial_graph: bool = Field(
        False, description="True if the selection left out cases that share its graph."
    )
    retry: Attempt | None = None
    flaky: bool = Field(False, description="True if the retry ended with another status.")
    note: Text = Field("", description="Something seen that does not change the status.")
    symptom: Symptom | None = None
    diagnosis: Diagnosis | None = None
    sweep: Sweep | None = None
    repro: str | None = Field(None, description="A script that shows the failure: repro/NAME.py.")

    @classmethod
    def of(cls, case: Case, status: Status, message: str = "", **more: object) -> Result:
        fields = {"id": case.id, **vars(case), "status": status, "message": message, **more}
        return cls.model_validate(fields)

    @classmethod
    def because(cls, case: Case, reason: Reason, message: str = "", **more: object) -> Result:
        """Make the result of a case that ended for that reason, which decides its status."""
        return cls.of(case, STATUS_FOR[reason], message, status_reason=reason, **more)

    @property
    def case(self) -> Case:
        return Case(self.check, self.op, self.dtype, self.mode, self.configuration)

    def retried(self, second: Result) -> Result:
        """Return this result with its retry attached, marked flaky if the statuses differ."""
        retry = Attempt.after(self.status, second.status, second.message)
        return self.model_copy(update={"retry": retry, "flaky": retry.status is not self.status})

    def held_to_the_documentation(self) -> Result:
        """Return the result under --conformance-exact, where a deviation fails."""
        if self.status is not Status.DEVIATION:
            return self
        message = f"{self.message}\n--conformance-exact accepts no deviation"
        worst = max(self.conventions, key=lambda seen: seen.error or 0, default=None) or self
        changes = {"message": message, "error": worst.error, "bound": worst.bound}
        reason = Reason.DEVIATION_REFUSED
        return self.model_copy(
            update={"status": STATUS_FOR[reason], "status_reason": reason, **changes}
        )

    def only_recorded(self) -> Result:
        """Return a failure as a difference that is recorded, and decides nothing."""
        if self.status not in FAILING:
            return self
        evidence = "reference", "dropped", "ran_on", "fallbacks", "kernels"
        kept = {name: getattr(self, name) for name in evidence}
        calls = max(self.calls, 1)  # a worker that dies does not count the call that ended it
        return Result.because(self.case, Reason.RECORDED, self.message, calls=calls, **kept)

    @property
    def failure_text(self) -> str:
        """The message, with what else a reader of a failure needs to know."""
        lines = [with_status(self.status, self.message)]
        if self.note:
            lines.append(self.note)
        if self.flaky and self.retry:
            lines.append(self.retry.flaky_line)
        if self.excuse and self.excuse.unmet:
            lines.append(f"{self.excuse.source} expects another symptom: {self.excuse.unmet}")
        elif self.excuse and not self.excused:
            lines.append(self.excuse.mismatch_line(self.status))
        return "\n".join(lines).strip()

    @property
    def excused(self) -> bool:
        """Whether a skip-list expected this status, or defects of stock PyTorch explain it."""
        excuse = self.excuse
        return bool(excuse and excuse.expects is self.status and not (self.flaky or excuse.unmet))

    @property
    def waived(self) -> bool:
        return self.excused and self.excuse is not None and self.excuse.waiver

    @property
    def provisional(self) -> bool:
        """Whether it may yet fail once it is compiled with all the cases that share its graph."""
        return self.partial_graph and (self.status in PASSING or self.waived)

    @property
    def unexpected(self) -> bool:
        """Whether this result fails the pytest run."""
        if self.status in PASSING:
            return self.excuse is not None and not self.excuse.waiver
        return not self.excused and self.status is not Status.UNSUPPORTED
