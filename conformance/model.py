"""The vocabulary that every layer shares: cases, results and the facts of a run."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MODES = ("eager", "compiled", "dynamic")
FLOAT_NAMES = ("float16", "bfloat16", "float32", "float64")
INTEGER_NAMES = ("int8", "uint8", "int16", "int32", "int64")
DTYPE_NAMES = (*FLOAT_NAMES, *INTEGER_NAMES, "bool", "complex64", "complex128")
# The families of checks that each level adds.
FAMILIES_OF = {
    "core": ("max_norm", "welford", "extremes", "totals", "arithmetic", "optimizers"),
    "full": (
        *("unary", "binary", "reductions", "scans", "softmax", "sorting", "products"),
        *("windows", "attention", "indexing", "foreach", "programs", "sundry", "draws", "opinfo"),
    ),
    "exhaustive": ("sweeps", "huge"),
}
LEVELS = tuple(FAMILIES_OF)
LEVEL_OF = {family: level for level, families in FAMILIES_OF.items() for family in families}
EVERY_FLOAT32 = 2**32
INHERITED = "inherited"
# The kinds of symptom that a known defect or a skip-list can name.
SYMPTOMS = (
    *("value", "spread", "parity", "form", "strides", "view", "damage", "resize"),
    *("exception", "crash", "fallback", "no-fallback", "graphs", "inconsistency"),
)
# How the message of an unsupported case begins, if it is another dtype that is disclaimed.
NEEDS_DTYPE = "every call needs a dtype that the profile disclaims: "
# How it begins if every call needs a capability that the device lacks.
NEEDS_CAPABILITY = "every call needs a capability that the device lacks: "
# And how it begins if the device is too small for the case's tensors.
NEEDS_MEMORY = "the device has too little free memory: the case needs "

# How a backend's fallback to the CPU shows: it has none, it warns of each, or nobody knows.
CpuFallback = Literal["never", "warns", "unknown"]

_CASE_ID = re.compile(r"(\w+)::(\w+)\[([^-]+)-(\w+)-(\w+)(?:\+([\w-]+))?\]")
# JSON allows these as they are, but many readers of a file of lines would split at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def encodable(text: Any) -> Any:
    """Escape the lone surrogates in a backend's text, which UTF-8 cannot hold."""
    return text.encode(errors="backslashreplace").decode() if isinstance(text, str) else text


Text = Annotated[str, BeforeValidator(encodable)]


class Word(str, Enum):
    """An enumeration that prints as its value."""

    def __str__(self) -> str:
        return str(self.value)


class Status(Word):
    """What was observed, whatever a skip-list says."""

    PASS = "pass"
    DEVIATION = "deviation"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    SKIPPED = "skipped"
    ERROR = "error"


PASSING = (Status.PASS, Status.DEVIATION)
FAILING = (Status.FAIL, Status.CRASH, Status.TIMEOUT)


class Verdict(Word):
    NOT_CONFORMANT = "not-conformant"
    INCOMPLETE = "incomplete"
    WITH_EXCEPTIONS = "conformant-with-exceptions"
    CONFORMANT = "conformant"


@dataclass(frozen=True)
class Case:
    """One check of one operator, in one dtype and one mode."""

    check: str
    op: str
    dtype: str
    mode: str
    configuration: str = ""  # one of the profile's named configurations, if it runs under one

    @cached_property
    def family(self) -> str:
        return self.check.partition(".")[0]

    @property
    def level(self) -> str:
        """The lowest that has it. A later release's family counts as above the core level."""
        return LEVEL_OF.get(self.family, "full")

    @property
    def is_sweep(self) -> bool:
        """Whether its calls are also made with every float32."""
        return self.family == "sweeps"

    @property
    def is_huge(self) -> bool:
        """Whether its calls are also made with tensors that fill the device."""
        return self.family == "huge"

    @cached_property
    def id(self) -> str:
        return f"{self.check.replace('.', '::')}[{self.op}-{self.dtype}-{self._setting}]"

    @property
    def _setting(self) -> str:
        return f"{self.mode}+{self.configuration}" if self.configuration else self.mode

    @property
    def plain(self) -> Case:
        """The same case under no named configuration, as the catalogue has it."""
        return replace(self, configuration="")

    @property
    def batch(self) -> str:
        """Cases of one batch go to one worker, and share a graph if they are compiled."""
        if self.is_huge:  # a device has room for one of them at a time
            return self.family
        if self.level != "core":
            by_operator = self.mode == "eager" or self.is_sweep
            return f"{self._setting}-{self.family}-{self.op if by_operator else self.dtype}"
        if self.dtype not in FLOAT_NAMES:
            kind = "integer"
        else:
            kind = "narrow" if self.dtype.endswith("16") else "wide"
        return f"{self._setting}-{self.family}-{kind}"

    @classmethod
    def from_id(cls, case_id: str) -> Case | None:
        match = _CASE_ID.fullmatch(case_id)
        if match is None or match[5] not in MODES:
            return None
        family, name, op, dtype, mode, configuration = match.groups("")
        return cls(f"{family}.{name}", op, dtype, mode, configuration)

    @classmethod
    def parse(cls, case_id: str) -> Case:
        case = cls.from_id(case_id)
        if case is None:
            raise ValueError(f"{case_id!r} is not the id of a case")
        return case


class Record(BaseModel):
    """Something that is written to the report directory, or sent to another process."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    def to_json(self, indent: int | None = None) -> str:
        return self.model_dump_json(by_alias=True, indent=indent).translate(_LINE_BREAKS)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


class Environment(Record):
    """The device and the software of a run."""

    device_type: str
    chip: Text
    torch: str
    torch_commit: str = Field("", description="The git commit that torch was built from.")
    backend: str | None = Field(description="The torch.compile backend; null if disclaimed.")
    cpu_capability: str
    os: str
    python: str
    details: dict[str, Text] = Field({}, description="The driver, the runtime and the like.")
    switches: dict[str, Text] = Field({}, description="The reduced-precision settings in force.")
    lacks: list[str] = Field([], description="The dtypes that the device says it does not have.")
    cpu_fallback: CpuFallback = "unknown"
    fallback_observers: list[str] = Field(
        [], description="What shows a fallback to the CPU: warnings, profiler or counter."
    )
    builds: dict[str, Text] = Field(
        {}, description="For each package of the backend, its version and a digest of its files."
    )
    capabilities: dict[str, bool] = Field(
        {}, description="Which of PyTorch's optional features the device has."
    )
    devices: int | None = Field(None, description="How many devices of its type the host has.")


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
    detail: Text = Field("", description="What showed it.")
    reason: str | None = Field(None, description="The profile's reason, if it declares this.")


class Excuse(Record):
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


class Attempt(Record):
    """The second try at a case that failed unexpectedly."""

    status: Status
    message: Text = ""


class Symptom(Record):
    """What a reproducer has to show."""

    kind: str = Field(description="Such as value, damage, exception or fallback.")
    detail: Text = Field("", description="The wrong value, the exception, or the place.")
    call: int | None = Field(None, description="Which of the case's calls shows it, from 0.")
    manner: str = Field("", description="The form of that call, such as out= or strided.")
    spots: list[tuple[int, tuple[int, ...]]] = Field(
        [], description="The elements that show it: the number of a tensor, and an index."
    )
    at: int | None = Field(
        None, description="In a sweep, the bits of the input. In a huge tensor, the period."
    )

    @property
    def gist(self) -> str:
        """An exception's message without its numbers, which change with the input."""
        return re.sub(r"\d+", "", self.detail)


class Answer(Record):
    """What a few lines of PyTorch gave: some numbers, or an exception."""

    values: list[str] = Field([], description="Each as Python writes it, since JSON has no NaN.")
    raised: Text = Field("", description="The exception's type and message.")


class Encounter(Record):
    """A defect of stock PyTorch that a case met, with the evidence."""

    defect: str = Field(description="The name of a known defect, or `inherited`.")
    reason: str
    issue: str | None = None
    on: Literal["device", "reference"] = Field(
        "device", description="Whose calls it spoilt. Those of the CPU's reference are dropped."
    )
    calls: int = Field(1, description="How many of the case's calls show it.")
    call: Text = Field("", description="The first of them, with its operands' forms.")
    traits: list[str] = Field([], description="What a defect's scope can say of that call.")
    symptom: Symptom | None = None
    answer: Answer | None = Field(
        None, description="The witness's or the CPU's. Null for a defect with no steady answer."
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
    id: str
    check: str
    op: str
    dtype: str
    mode: str
    configuration: str = ""
    status: Status
    message: Text = ""
    error: float | None = Field(None, description="The error nearest its bound, in ULPs.")
    bound: float | None = Field(None, description="The bound on that error, in ULPs.")
    calls: int = Field(0, description="How many calls were judged.")
    dropped: dict[str, int] = Field({}, description="The calls that were not judged, by cause.")
    reference: Literal["", "formula", "cpu", "form"] = Field(
        "",
        description="What the outputs were held against: the documented mathematics, the CPU, or "
        "only a dtype and a shape, where PyTorch leaves the values to chance.",
    )
    graphs: int | None = None
    conventions: list[Observation] = []
    ran_on: Literal["device", "cpu", "unobserved"] = "unobserved"
    fallbacks: list[Fallback] = []
    excuse: Excuse | None = None
    defects: list[Encounter] = []
    company: list[str] = Field(
        [], description="If it fails only in a shared graph, the ids of the fewest cases in one."
    )
    partial_graph: bool = Field(
        False, description="True if the selection left out cases that share its graph."
    )
    retry: Attempt | None = None
    flaky: bool = Field(False, description="True if the retry ended with another status.")
    note: Text = Field("", description="Something seen that does not change the status.")
    symptom: Symptom | None = None
    sweep: Sweep | None = None
    repro: str | None = Field(None, description="A script that shows the failure: repro/NAME.py.")

    @classmethod
    def of(cls, case: Case, status: Status, message: str = "", **more: object) -> Result:
        fields = {"id": case.id, **vars(case), "status": status, "message": message, **more}
        return cls.model_validate(fields)

    @property
    def case(self) -> Case:
        return Case(self.check, self.op, self.dtype, self.mode, self.configuration)

    def retried(self, second: Result) -> Result:
        flaky = second.status is not self.status
        retry = Attempt(status=second.status, message=second.message if flaky else "")
        return self.model_copy(update={"retry": retry, "flaky": flaky})

    def held_to_the_documentation(self) -> Result:
        """The result under --conformance-exact, where a deviation fails."""
        if self.status is not Status.DEVIATION:
            return self
        message = f"{self.message}\n--conformance-exact accepts no deviation"
        worst = max(self.conventions, key=lambda seen: seen.error or 0, default=None) or self
        changes = {"message": message, "error": worst.error, "bound": worst.bound}
        return self.model_copy(update={"status": Status.FAIL, **changes})

    @property
    def story(self) -> str:
        """The message, with what else a reader of a failure needs to know."""
        lines = [self.message if self.status is Status.FAIL else f"{self.status}: {self.message}"]
        if self.note:
            lines.append(self.note)
        if self.flaky and self.retry:
            lines.append(f"flaky: a second try ended as {self.retry.status}. {self.retry.message}")
        if self.excuse and self.excuse.unmet:
            lines.append(f"{self.excuse.source} expects another symptom: {self.excuse.unmet}")
        elif self.excuse and not self.excused:
            lines.append(f"{self.excuse.source} expects {self.excuse.expects}, not {self.status}")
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


class Run(Record):
    """The first line of results.jsonl: what was run, and on what."""

    schema_version: Literal[1] = Field(1, alias="schema")
    kit: str
    started: str
    level: str
    exact: bool
    waivers: bool = Field(description="False under --conformance-no-skiplist.")
    shard: tuple[int, int] | None = None
    profile: str
    profile_digest: str
    environment: Environment
    required: list[str] = Field(description="The id of every case of the level.")
    left_out: dict[str, str] = Field({}, description="What the level does not test, and why.")

    def differences(self, other: Run) -> dict[str, tuple[Any, Any]]:
        """What keeps the results of the two from standing in one certificate."""
        ours, theirs = (run.plain() for run in (self, other))
        for facts in (ours, theirs):
            facts |= facts.pop("environment")
            facts |= facts.pop("details")
            facts |= {f"the build of {name}": build for name, build in facts.pop("builds").items()}
            facts |= {f"the capability {n}": has for n, has in facts.pop("capabilities").items()}
            del facts["devices"]  # no case uses more than one
            # Hosts in one pool differ in these, and an accelerator's results do not depend on them.
            facts["python"] = ".".join(facts["python"].split(".")[:2])
            if facts["device_type"] != "cpu":
                del facts["cpu_capability"]
        names = [name for name in ours | theirs if name not in ("started", "shard")]
        return {n: (ours.get(n), theirs.get(n)) for n in names if ours.get(n) != theirs.get(n)}
