"""What a case's calls have shown so far, and the conclusion that follows from it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from conformance.certificate.claim import LACKING
from conformance.judging.rules import MissingFeature
from conformance.model import (
    Encounter,
    Environment,
    ExpectedFailure,
    Reason,
    Status,
    Sweep,
    Symptom,
)
from conformance.numerics.expected import Comparison

# Why a call was not judged.
REFUSED = "the CPU refuses it"
EAGER_REFUSES = "eagerly, the device refuses it or gives other dtypes than the CPU"
BEYOND_LIMITS = "the device refuses it, as a kernel with limits of its own may"
WRONG_REFERENCE = "the CPU's reference is wrong"
DEVICE_UNUSABLE = "the device was unusable"


@dataclass(frozen=True)
class Conclusion:
    """Holds the reason, the message and the symptom with which a case ends."""

    reason: Reason
    message: str = ""
    symptom: Symptom | None = None
    lacks: str = ""

    def with_line(self, line: str) -> Conclusion:
        return replace(self, message=f"{self.message}\n{line}")


@dataclass
class Tally:
    """Accumulates what the calls of one case have shown."""

    calls: int = 0  # how many were judged
    dropped: Counter[str] = field(default_factory=Counter)  # the others, by cause
    # The element whose error is nearest to its bound, or furthest beyond it.
    nearest: Comparison = field(default_factory=lambda: Comparison(wrong=0))
    lack: MissingFeature | None = (
        None  # what the device lacked for the latest call that it could not make
    )
    defects: dict[tuple[str, str], Encounter] = field(default_factory=dict)
    ended: Conclusion | None = None  # set once something has stopped the case
    excused: Conclusion | None = None  # the first failure that known defects account for
    places: dict[str, str] = field(default_factory=dict)  # where work went, with the evidence
    was_watched: bool = True  # False if a call may have fallen back unseen
    was_traced: bool = False  # whether the profiler or the fallback counter watches its calls
    has_own_expectations: bool = False  # whether its check compares values without a reference
    graphs: int | None = None
    sweep: Sweep | None = None
    notes: list[str] = field(default_factory=list)  # what was seen that decides nothing

    @property
    def trouble(self) -> Conclusion | None:
        """The failure that the result would report now, if there is one."""
        return self.ended or self.excused

    def drop_for(self, lack: MissingFeature) -> None:
        """Count a call that was not made, because the device lacks what it needs."""
        self.lack = lack
        self.dropped[LACKING] += 1

    def meet(self, met: Encounter) -> None:
        """Count a call that showed a defect of stock PyTorch, and keep the first one's evidence."""
        key = met.defect, met.on
        if earlier := self.defects.get(key):
            met = earlier.model_copy(update={"calls": earlier.calls + 1})
        self.defects[key] = met

    def conclude(self, deviation: Conclusion | None, exact: bool, is_judged: bool) -> Conclusion:
        """Decide how the case ends. `is_judged` is False if no call had anything to compare."""
        if self.ended:
            return self.ended
        # Under --conformance-exact a deviation is a second failure, which no defect accounts for.
        if self.excused and not (deviation and exact):
            return self.excused
        if self.calls and is_judged:
            return deviation or Conclusion(Reason.WITHIN_BOUNDS)
        if self.lack:
            return Conclusion(self.lack.reason, self.lack.message, lacks=self.lack.name)
        if self.calls:
            return Conclusion(
                Reason.NOTHING_JUDGED, "none of the case's calls has a value to judge"
            )
        return Conclusion(Reason.NOTHING_JUDGED, "the case has no call that can be judged")

    def waiver(self) -> ExpectedFailure:
        """Make the waiver of a case whose failures are all accounted for by defects."""
        first = next(met for met in self.defects.values() if met.on == "device")
        return ExpectedFailure(
            waiver=True,
            expects=Status.FAIL,
            reason=first.reason,
            issue=first.issue,
            source=first.defect,
            by_defects=True,
        )

    def ran_on(self, environment: Environment) -> Literal["device", "cpu", "unobserved"]:
        """Return where the case ran: "unobserved" if a CPU fallback could have gone unseen."""
        if "cpu" in self.places:
            return "cpu"
        observers = environment.fallback_observers
        sees_silent_ones = self.was_traced and ("profiler" in observers or "counter" in observers)
        trusts_warnings = self.was_watched and environment.cpu_fallback != "unknown"
        return "device" if sees_silent_ones or trusts_warnings else "unobserved"
