"""Follows one case from call to call, and reaches its result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from typing import Literal
from weakref import WeakKeyDictionary

from conformance import host_mark
from conformance.certificate.claim import LACKING
from conformance.checks.registry import check_of
from conformance.config.conventions import Convention
from conformance.config.defects import Known
from conformance.devices.call import Outcome
from conformance.devices.device import Device
from conformance.judging.attribution import Attribution
from conformance.judging.comparator import TELLING_CALLS, Comparator, Finding
from conformance.judging.failures import Failure
from conformance.judging.messages import finite_figure
from conformance.judging.placement import Placement
from conformance.judging.rules import Rules
from conformance.judging.traits import manner_of
from conformance.model import Case, Encounter, Excuse, Result, Status, Sweep, Symptom
from conformance.numerics.expected import Comparison
from conformance.numerics.trial import Trial
from conformance.operators.oracle import OracleLog

# Why a call was not judged.
REFUSED = "the CPU refuses it"
WRONG_REFERENCE = "the CPU's reference is wrong"
DEVICE_UNUSABLE = "the device was unusable"

Ending = tuple[Status, str, Symptom | None]


class Judge:
    """A case ends at its first failure that no defect of stock PyTorch accounts for.

    For a probe, it looks at a few calls only, and tries every value of a convention.
    """

    def __init__(self, case: Case, device: Device, known: Known, probing: bool = False) -> None:
        self.case = case
        self.places: dict[str, str] = {}  # where the work went, with the evidence
        self.numbers: WeakKeyDictionary[Trial, int] = WeakKeyDictionary()  # in the check's order
        self.dropped: Counter[str] = Counter()
        self.sweep: Sweep | None = None
        self.graphs: int | None = None
        self.was_watched = True  # False if a call may have fallen back unseen
        self._rules = Rules(device, case)
        self._known = known
        self._probing = probing
        self.attribution = Attribution(self._rules, known)
        self._comparator = Comparator(device.place.type, self._declared, self.attribution.excuse)
        self._oracle = OracleLog()
        self._calls = 0
        self._nearest = Comparison(wrong=0)
        self._lacking: str | None = None
        self._is_device_unusable = False
        self._ending: Ending | None = None
        self._excused: Ending | None = None  # the first failure that defects account for
        self._defects: dict[tuple[str, str], Encounter] = {}

    @property
    def done(self) -> bool:
        return self._ending is not None

    def trials(self) -> Iterator[Trial]:
        """Give the calls that the device is to make, until the case has ended."""
        case, profile = self.case.plain, self._rules.device.profile
        most = TELLING_CALLS if self._probing and case.mode != "dynamic" else None
        with self._oracle, host_mark.marked():
            device_type = self._known.inputs_for or profile.device_type
            trials = islice(check_of(case).trials(case, device_type), most)
        for number in count():
            with self._oracle, host_mark.marked():
                if self.done or (trial := next(trials, None)) is None:
                    return
                lacking = self._rules.lacking(trial)
            if self._is_device_unusable:
                self.dropped[DEVICE_UNUSABLE] += 1
            elif lacking:
                self._lacking = lacking
                self.dropped[LACKING] += 1
            else:
                self.numbers[trial] = number
                yield trial

    def weigh(self, trial: Trial, outcome: Outcome, eager: Outcome | None = None) -> Symptom | None:
        """Judge a call. Gives its symptom, if that is now the one which the result has."""
        with self._oracle, host_mark.marked():
            asked = self._oracle.answers
            expectation = trial.expectation()
        if self._oracle.answers > asked:
            met = self.attribution.spoilt_reference(trial, expectation, self._oracle.widened)
            if met:
                self._meet(met)
                self.dropped[WRONG_REFERENCE] += 1
                return None
        self._calls += 1
        before = self._outcome
        with host_mark.marked():
            self._take(self._comparator.compare(trial, expectation, outcome, eager))
        return self._outcome[2] if self._outcome and self._outcome is not before else None

    def fail(self, failure: Failure, at: int | None = None) -> None:
        """Take a failure that left no outputs to compare, such as an exception."""
        self._calls += failure.trial is not None
        self._take(self.attribution.excuse(failure), at)

    def weigh_graphs(self, count: int) -> None:
        if failure := self._comparator.compare_graphs(count):
            self.fail(failure)

    def end(self, status: Status, message: str, symptom: Symptom | None = None) -> None:
        self._ending = self._ending or (status, message, symptom)

    def drop_the_rest(self) -> None:
        """Only count the remaining calls, since a known defect has left the device unusable."""
        self._is_device_unusable = True

    def pinpoint(self, remark: str, **symptom: object) -> None:
        """Say where, in a call too large to be shown, the latest symptom arose."""
        assert self._outcome is not None
        status, message, seen = self._outcome
        ending = status, f"{message}\n{remark}", seen and seen.model_copy(update=symptom)
        if self._ending:
            self._ending = ending
        else:
            self._excused = ending

    def result(self) -> Result:
        placement = Placement(self._rules, self.places)
        self._judge_placement(placement)
        ending = self._ending or self._final_ending()
        status, message, symptom = ending
        is_measured = self._calls > 0 and self._comparator.has_judged_a_value
        return Result.of(
            self.case,
            status,
            message,
            error=finite_figure(self._nearest.error) if is_measured else None,
            bound=finite_figure(self._nearest.bound) if is_measured else None,
            calls=self._calls,
            dropped=dict(self.dropped + Counter({REFUSED: self._oracle.refusals})),
            reference=self._reference,
            graphs=self.graphs,
            symptom=symptom,
            sweep=self.sweep,
            conventions=[each.observation() for each in self._comparator.trackers.values()],
            ran_on=self._ran_on,
            fallbacks=placement.fallbacks,
            defects=list(self._defects.values()),
            excuse=self._excuse() if ending is self._excused else None,
        )

    @property
    def _outcome(self) -> Ending | None:
        return self._ending or self._excused

    def _declared(self, convention: Convention) -> list[str]:
        return list(convention.values) if self._probing else self._rules.declared(convention)

    def _take(self, found: Finding, at: int | None = None) -> None:
        if self.done:
            return
        is_first = found.failure or (found.excused and not self._excused)
        is_nearer = found.nearest.share_of_bound > self._nearest.share_of_bound
        if is_first or (is_nearer and not self._excused):
            self._nearest = found.nearest if found.nearest.wrong or is_nearer else self._nearest
        firsts = dict(reversed(found.excused))  # a call counts once for each defect
        for name, failure in reversed(firsts.items()):
            self._meet(self.attribution.encounter(name, failure, self._symptom(failure, at)))
            self._excused = self._excused or self._ending_of(failure, at)
        if found.failure:
            self._ending = self._ending_of(found.failure, at)

    def _meet(self, met: Encounter) -> None:
        key = met.defect, met.on
        if earlier := self._defects.get(key):
            met = earlier.model_copy(update={"calls": earlier.calls + 1})
        self._defects[key] = met

    def _ending_of(self, failure: Failure, at: int | None = None) -> Ending:
        return failure.status, failure.message, self._symptom(failure, at)

    def _symptom(self, failure: Failure, at: int | None = None) -> Symptom:
        trial = failure.trial
        if trial is None:
            return failure.symptom
        call = {"call": self.numbers.get(trial), "manner": manner_of(trial), "at": at}
        return failure.symptom.model_copy(update=call)

    def _judge_placement(self, placement: Placement) -> None:
        if not self._calls and not self._outcome:
            return
        for failure in placement.failures():
            if self._ending is None:
                self.fail(failure)
            elif self._ending[0] is Status.FAIL:
                self._ending = Status.FAIL, f"{self._ending[1]}\n{failure.message}", self._ending[2]

    def _final_ending(self) -> Ending:
        deviation = self._deviation()
        # Under --conformance-exact a deviation is a second failure, which no defect accounts for.
        if self._excused and not (deviation and self._known.exact):
            return self._excused
        if self._calls == 0 and self._lacking:
            return Status.UNSUPPORTED, self._lacking, None
        if self._calls == 0:
            return Status.ERROR, "the case has no call that can be judged", None
        if not self._comparator.has_judged_a_value and self._reference != "form":
            if self._lacking:
                return Status.UNSUPPORTED, self._lacking, None
            return Status.ERROR, "none of the case's calls has a value to judge", None
        return deviation or (Status.PASS, "", None)

    def _deviation(self) -> Ending | None:
        for tracker in self._comparator.trackers.values():
            if failure := tracker.departure:
                message = f"{tracker.description}\n{failure.message}"
                return Status.DEVIATION, message, self._symptom(failure)
        if "eager" in self.places and not self._excused:
            symptom = Symptom(kind="fallback", detail="eager")
            return Status.DEVIATION, f"not compiled: {self.places['eager']}", symptom
        return None

    def _excuse(self) -> Excuse:
        first = next(met for met in self._defects.values() if met.on == "device")
        return Excuse(
            waiver=True,
            expects=Status.FAIL,
            reason=first.reason,
            issue=first.issue,
            source=first.defect,
            by_defects=True,
        )

    @property
    def _reference(self) -> Literal["", "formula", "cpu", "form"]:
        if not self._calls:
            return ""
        if self._oracle.left_to_chance and not self._comparator.has_judged_a_value:
            return "form"
        return "cpu" if self._oracle.answers else "formula"

    @property
    def _ran_on(self) -> Literal["device", "cpu", "unobserved"]:
        if "cpu" in self.places:
            return "cpu"
        environment = self._rules.device.environment
        sees_silent_ones = {"profiler", "counter"} & set(environment.fallback_observers)
        is_observed = sees_silent_ones or (
            self.was_watched and environment.cpu_fallback != "unknown"
        )
        return "device" if is_observed else "unobserved"
