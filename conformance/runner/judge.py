"""Holds a case's outputs against their expectations, and reaches its status."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from conformance.config.conventions import DYNAMIC_GRAPHS, EAGER_PARITY, GRAPH_LIMITS, Convention
from conformance.devices.call import Outcome, Output, misplaced
from conformance.devices.device import Device
from conformance.model import (
    NEEDS_DTYPE,
    Case,
    Observation,
    Result,
    Status,
    Sweep,
    Symptom,
)
from conformance.numerics.approx import outputs_of
from conformance.numerics.expected import Comparison, Under, exactly
from conformance.numerics.trial import Trial
from conformance.operators import host
from conformance.repro.symptoms import Rules
from conformance.runner import explain

_TELLING_TRIALS = 4  # a check about a convention tells its values apart in its first few


@dataclass(frozen=True)
class Finding:
    """How one call's outputs compare with one expectation."""

    nearest: Comparison  # the element nearest to its bound, or furthest beyond it
    complaint: Callable[[], str] | None = None  # lazy, since most are never shown
    comparable: bool = True  # False if an output has the wrong shape or dtype


@dataclass
class Standing:
    """The values of a convention that have explained every output so far."""

    convention: Convention
    declared: list[str]
    fitting: list[str]
    detail: str = ""
    departure: Finding | None = None  # the first output that the exact value did not explain
    rivals: list[str] = field(default_factory=list)  # undeclared deviations that fit
    curve: dict[float, float] = field(default_factory=dict)

    @property
    def allowed(self) -> list[str]:
        return self.convention.allowed(self.declared)

    @property
    def upheld(self) -> list[str]:
        return [value for value in self.allowed if value in self.fitting]

    def describe(self, matching: Sequence[str]) -> str:
        return explain.convention(self.convention, self.declared, matching, self.detail)

    def observation(self) -> Observation:
        error, bound = _figures(self.departure.nearest) if self.departure else (None, None)
        return Observation(
            convention=self.convention.name,
            declared=self.declared,
            measured=self.fitting,
            detail=self.detail,
            error=error,
            bound=bound,
            curve=sorted(self.curve.items()),
        )


class Judge:
    """Follows one case to its first failure or its end.

    For a probe, it looks at a few trials only, and tries every value of a convention.
    """

    def __init__(self, case: Case, device: Device, probing: bool = False) -> None:
        self.case = case
        self.device_type = device.profile.device_type
        self.places: dict[str, str] = {}  # where the compiler sent the work, with the evidence
        self.most_trials = _TELLING_TRIALS if probing and case.mode != "dynamic" else None
        self.numbers: WeakKeyDictionary[Trial, int] = WeakKeyDictionary()  # in the check's order
        self.sweep: Sweep | None = None
        self.was_watched = True  # False if a large call may have fallen back without a word
        self._rules = Rules(device, case)
        self._symptom: Symptom | None = None
        self._probing = probing
        self._device = device
        self._standings: dict[Convention, Standing] = {}
        self._nearest = Comparison(wrong=0)
        self._ending: tuple[Status, str] | None = None
        self._calls = 0
        self._graphs: int | None = None
        self._wanted: str | None = None  # a disclaimed dtype, for which a call was left out

    def admits(self, trial: Trial) -> bool:
        """Whether the call keeps to the device's dtypes."""
        lacking = self._rules.lacking(trial)
        self._wanted = min(lacking, default=self._wanted)
        return not lacking

    @property
    def done(self) -> bool:
        return self._ending is not None

    def end(self, status: Status, message: str, symptom: Symptom | None = None) -> None:
        if not self.done:
            self._ending, self._symptom = (status, message), symptom

    def pinpoint(self, remark: str, **symptom: object) -> None:
        """Say where, in a call too large to be shown, the latest symptom arose."""
        if self._ending:
            self._ending = self._ending[0], f"{self._ending[1]}\n{remark}"
        if self._symptom:
            self._symptom = self._symptom.model_copy(update=symptom)

    def weigh(self, trial: Trial, outcome: Outcome, eager: Outcome | None = None) -> Symptom | None:
        """Gives the symptom, if this call is the one that shows it."""
        self._calls += 1
        expectation = trial.expectation()
        if isinstance(expectation, Under):
            self._weigh_under(expectation, trial, outcome.outputs)
        else:
            self._take(self._compare(expectation, trial, outcome.outputs))
        if outcome.damaged:
            self.end(Status.FAIL, explain.damage(trial, next(iter(outcome.damaged))))
        if not self.done and (view := host.stray_view(trial, outcome)):
            self.end(Status.FAIL, explain.view(trial, *view))
        if not self.done and (strayed := misplaced(trial, outcome, eager)):
            self.end(Status.FAIL, explain.strides(trial, outcome.outputs, *strayed))
        if eager is not None and trial.against_eager and not self.done:
            pairs = zip(eager.outputs, outputs_of(expectation), strict=False)
            bitwise = [exactly(output.values, expected.dtype) for output, expected in pairs]
            parities = {"bitwise": bitwise, "within-bounds": expectation}
            self._weigh_under(Under(EAGER_PARITY, parities.__getitem__), trial, outcome.outputs)
        departs = any(standing.departure for standing in self._standings.values())
        if self.done or (departs and self._symptom is None):
            self._note_symptom(trial, outcome, eager)
            return self._symptom
        return None

    def weigh_graphs(self, count: int, limited: bool) -> None:
        self._graphs = count
        if limited:
            standing = self._standing(DYNAMIC_GRAPHS)
            standing.fitting = [name for name, limit in GRAPH_LIMITS.items() if count <= limit]
            if not standing.upheld:
                summary = f"one function with symbolic sizes was compiled {count} times"
                message = f"{summary}\n{standing.describe(standing.fitting)}"
                self.end(Status.FAIL, message, Symptom(kind="graphs"))

    def result(self) -> Result:
        status, message = self._ending or self._final_status()
        error, bound = _figures(self._nearest) if self._calls else (None, None)
        return Result.of(
            self.case,
            status,
            message,
            error=error,
            bound=bound,
            calls=self._calls,
            graphs=self._graphs,
            symptom=self._symptom,
            sweep=self.sweep,
            conventions=[standing.observation() for standing in self._standings.values()],
        )

    def _note_symptom(self, trial: Trial, outcome: Outcome, eager: Outcome | None) -> None:
        """Of the failure, or else of the deviation that --conformance-exact would fail."""
        with suppress(Exception):  # a reproducer is never worth a status
            found = Rules(self._device, self.case, not self.done).symptom(trial, outcome, eager)
            symptom = found or Symptom(kind="inconsistency")
            self._symptom = symptom.model_copy(update={"call": self.numbers[trial]})

    def _final_status(self) -> tuple[Status, str]:
        if self._calls == 0 and self._wanted:
            return Status.UNSUPPORTED, f"{NEEDS_DTYPE}{self._wanted}"
        if self._calls == 0:
            return Status.ERROR, "the check made no call"
        for standing in self._standings.values():
            if standing.departure and standing.departure.complaint:
                evidence = standing.departure.complaint()
                return Status.DEVIATION, f"{standing.describe(standing.fitting)}\n{evidence}"
        return Status.PASS, ""

    def _standing(self, convention: Convention) -> Standing:
        if convention not in self._standings:
            device = self._device
            declared = device.profile.declared(convention, self.case, device.environment)
            declared = list(convention.values) if self._probing else declared
            standing = Standing(convention, declared, list(convention.values))
            if convention.exact:
                standing.fitting = standing.allowed
                standing.rivals = [v for v in convention.values if v not in standing.allowed]
            self._standings[convention] = standing
        return self._standings[convention]

    def _weigh_under(self, under: Under, trial: Trial, outputs: list[Output]) -> None:
        standing = self._standing(under.convention)

        def compare(value: str) -> Finding:
            return self._compare(under.outputs(value), trial, outputs)

        upheld_before = standing.upheld
        if self._calls <= _TELLING_TRIALS:  # they matter only for explaining a failure
            standing.rivals = [value for value in standing.rivals if not compare(value).complaint]
        findings = {value: compare(value) for value in standing.fitting}
        standing.fitting = [value for value, found in findings.items() if not found.complaint]
        if any(found.comparable for found in findings.values()):
            standing.curve |= under.sample([output.values for output in outputs])
        exact = findings.get(under.convention.exact or "")
        if exact is not None and exact.complaint:
            standing.departure = exact
        if standing.upheld:
            if standing.departure and not standing.detail:
                standing.detail = under.measure([output.values for output in outputs])
            self._take(findings[standing.upheld[0]])
            return
        failure = findings[upheld_before[-1]]
        standing.detail = under.measure([o.values for o in outputs]) if failure.comparable else ""
        standing.fitting += [value for value in standing.rivals if not compare(value).complaint]
        remark = standing.describe(standing.fitting)
        # The convention leads the message only where it explains the failure.
        explains = standing.detail or standing.fitting
        self._take(failure, *((remark, "") if explains else ("", remark)))

    def _take(self, finding: Finding, before: str = "", after: str = "") -> None:
        if finding.complaint:
            self._nearest = finding.nearest
            self.end(Status.FAIL, f"{before}\n{finding.complaint()}\n{after}".strip())
        elif finding.nearest.share_of_bound > self._nearest.share_of_bound:
            self._nearest = finding.nearest

    def _compare(self, expectation: object, trial: Trial, outputs: list[Output]) -> Finding:
        expected = outputs_of(expectation)
        mismatch = explain.mismatch(expected, outputs, self._device.place.type)
        if mismatch:
            unbounded = Comparison(1, error=math.inf)
            return Finding(unbounded, lambda: explain.failure(trial, mismatch), comparable=False)
        found = [e.compare(output.values) for e, output in zip(expected, outputs, strict=True)]
        for position, comparison in enumerate(found):
            if comparison.wrong:
                return Finding(comparison, _complaint(trial, outputs, position, comparison))
        return Finding(max(found, key=lambda each: each.share_of_bound, default=Comparison(0)))


def finite_figure(ulps: float) -> float | None:
    """As JSON can hold it."""
    return float(f"{ulps:.4g}") if math.isfinite(ulps) else None


def _figures(comparison: Comparison) -> tuple[float | None, float | None]:
    return finite_figure(comparison.error), finite_figure(comparison.bound)


def _complaint(
    trial: Trial, outputs: list[Output], position: int, comparison: Comparison
) -> Callable[[], str]:
    return lambda: explain.wrong_values(trial, outputs, position, comparison)
