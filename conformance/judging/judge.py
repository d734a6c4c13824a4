"""Judges the calls of one case, one after the other, and makes its result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal
from weakref import WeakKeyDictionary

from conformance.config.conventions import Convention
from conformance.config.defects import KnownDefects
from conformance.config.families import family_of
from conformance.devices.call import Outcome
from conformance.devices.device import Device
from conformance.judging.attribution import Attribution
from conformance.judging.comparator import Comparator, Finding
from conformance.judging.failures import Failure
from conformance.judging.messages import finite_figure
from conformance.judging.placement import Placement
from conformance.judging.rules import Rules
from conformance.judging.tally import DEVICE_UNUSABLE, REFUSED, WRONG_REFERENCE, Conclusion, Tally
from conformance.judging.traits import call_form
from conformance.model import Case, Reason, Result, Symptom
from conformance.opinfo.oracle import OracleLog
from conformance.samples.sample import Sample
from conformance.system import host_work


class Judge:
    """Compares the calls of one case with their references, and builds the case's result.

    The case ends at its first failure that no known defect of PyTorch accounts for. When `probing`,
    every value of a convention is allowed, and not only the declared ones.
    """

    def __init__(
        self, case: Case, device: Device, known: KnownDefects, probing: bool = False
    ) -> None:
        self.case = case
        self.tally = Tally()
        self.rules = Rules(device, case)
        # The index of each sample among those that the check yields, by which a script finds it.
        self.numbers: WeakKeyDictionary[Sample, int] = WeakKeyDictionary()
        self.attribution = Attribution(self.rules, known)
        self._exact = known.exact
        self._probing = probing
        self._comparator = Comparator(
            device.torch_device.type, self._declared, self.attribution.excuse
        )
        self._oracle = OracleLog()
        self._is_device_unusable = False

    @property
    def done(self) -> bool:
        """Whether the case has ended, so that no further call should be made."""
        return self.tally.ended is not None

    @property
    def has_conventions(self) -> bool:
        """Whether any call so far depended on a convention."""
        return bool(self._comparator.trackers)

    @contextmanager
    def on_the_host(self) -> Iterator[None]:
        """Wrap the making of samples and references.

        The CPU's reference calls are then logged, and a crash is not blamed on the device.
        """
        with self._oracle, host_work.in_progress():
            yield

    def admit(self, sample: Sample, number: int) -> bool:
        """Return whether the device should run the sample. If not, count it as dropped."""
        if self._is_device_unusable:
            self.tally.dropped[DEVICE_UNUSABLE] += 1
            return False
        if lack := self.rules.lacking(sample):
            self.tally.drop_for(lack)
            return False
        self.numbers[sample] = number
        return True

    def compare(
        self, sample: Sample, outcome: Outcome, eager: Outcome | None = None
    ) -> Symptom | None:
        """Judge one call. Return its symptom if it became the failure that the result reports.

        `eager` is the outcome of the same call in eager mode, if the sample needs that.
        """
        tally, oracle = self.tally, self._oracle
        with self.on_the_host():
            asked = oracle.answers
            expectation = sample.expectation()
        is_cpus_answer = oracle.answers > asked
        if is_cpus_answer and (
            met := self.attribution.wrong_reference(sample, expectation, oracle.widened)
        ):
            tally.meet(met)
            tally.dropped[WRONG_REFERENCE] += 1
            return None
        tally.calls += 1
        before = tally.trouble
        with host_work.in_progress():
            self._take(self._comparator.compare(sample, expectation, outcome, eager))
        return tally.trouble.symptom if tally.trouble and tally.trouble is not before else None

    def count_own_comparisons(self, count: int) -> None:
        """Count what a check has compared by itself, without a sample and its reference."""
        self.tally.calls += count
        self.tally.has_own_expectations = True
        self._comparator.has_judged_a_value |= count > 0

    def count_program(self, calls: int) -> None:
        """Count the calls of a whole program, which its check has compared with the CPU's."""
        self.tally.calls += calls
        self._oracle.answers += 1
        self._comparator.has_judged_a_value = True

    def fail(self, failure: Failure, at: int | None = None) -> None:
        """Record a failure that left no outputs to compare, such as an exception."""
        if failure.sample is not None:
            self.tally.calls += 1
        self._take(self.attribution.excuse(failure), at)

    def compare_graph_count(self, count: int) -> None:
        """Fail the case if its function was compiled more often than the profile allows."""
        if failure := self._comparator.compare_graphs(count):
            self.fail(failure)

    def end(self, reason: Reason, message: str, symptom: Symptom | None = None) -> None:
        """End the case, unless it has already ended. No known defect can excuse this."""
        self.tally.ended = self.tally.ended or Conclusion(reason, message, symptom)

    def drop_the_rest(self) -> None:
        """Drop all later calls, since a known defect has left the device unusable."""
        self._is_device_unusable = True

    def pinpoint(self, remark: str, **changes: object) -> None:
        """Add a remark to the latest failure's message, and update its symptom's fields.

        This locates the failure within a call that is too large to show.
        """
        tally, trouble = self.tally, self.tally.trouble
        assert trouble is not None
        symptom = trouble.symptom and trouble.symptom.model_copy(update=changes)
        trouble = replace(trouble.with_line(remark), symptom=symptom)
        if tally.ended:
            tally.ended = trouble
        else:
            tally.excused = trouble

    def result(self) -> Result:
        """Judge where the case ran, and return its result. Call this once, after the last call."""
        tally, placement = self.tally, Placement(self.rules, self.tally.places)
        self._judge_placement(placement)
        has_values, reference = self._comparator.has_judged_a_value, self._reference
        conclusion = tally.conclude(
            self._deviation(), self._exact, is_judged=has_values or reference == "form"
        )
        is_measured = tally.calls > 0 and has_values
        return Result.because(
            self.case,
            conclusion.reason,
            conclusion.message,
            symptom=conclusion.symptom,
            lacks=conclusion.lacks,
            note="; ".join(tally.notes),
            error=finite_figure(tally.nearest.error) if is_measured else None,
            bound=finite_figure(tally.nearest.bound) if is_measured else None,
            calls=tally.calls,
            dropped=dict(tally.dropped + Counter({REFUSED: self._oracle.refusals})),
            reference=reference,
            graphs=tally.graphs,
            sweep=tally.sweep,
            conventions=[each.observation() for each in self._comparator.trackers.values()],
            ran_on=tally.ran_on(self.rules.device.environment),
            fallbacks=placement.fallbacks,
            defects=list(tally.defects.values()),
            excuse=tally.waiver() if conclusion is tally.excused else None,
        )

    def _declared(self, convention: Convention) -> list[str]:
        return list(convention.values) if self._probing else self.rules.declared(convention)

    def _take(self, found: Finding, at: int | None = None) -> None:
        """Add a finding to the tally, and end the case if part of it is not excused."""
        if self.done:
            return
        tally = self.tally
        is_first_failure = found.failure or (found.excused and not tally.excused)
        is_nearer = found.nearest.share_of_bound > tally.nearest.share_of_bound
        if (is_first_failure and found.nearest.wrong) or (
            is_nearer and (is_first_failure or not tally.excused)
        ):
            tally.nearest = found.nearest
        firsts = dict(reversed(found.excused))  # a call counts once for each defect
        for name, failure in reversed(firsts.items()):
            tally.meet(self.attribution.encounter(name, failure, self._symptom(failure, at)))
            tally.excused = tally.excused or self._conclusion(failure, at)
        if found.failure:
            tally.ended = self._conclusion(found.failure, at)

    def _conclusion(self, failure: Failure, at: int | None) -> Conclusion:
        return Conclusion(failure.reason, failure.message, self._symptom(failure, at))

    def _symptom(self, failure: Failure, at: int | None = None) -> Symptom:
        sample = failure.sample
        if sample is None:
            return failure.symptom
        manner = failure.symptom.manner or call_form(sample)
        call: dict[str, object] = {"call": self.numbers.get(sample), "manner": manner, "at": at}
        call["writes"] = bool(sample.written)
        return failure.symptom.model_copy(update=call)

    def _judge_placement(self, placement: Placement) -> None:
        """Fail the case for a fallback against the profile, or add that to an earlier failure."""
        tally = self.tally
        if not (tally.calls or tally.trouble) or not family_of(self.case).judges_fallbacks:
            return
        for failure in placement.failures():
            if tally.ended is None:
                self.fail(failure)
            elif tally.ended.reason is Reason.WRONG:
                tally.ended = tally.ended.with_line(failure.message)

    def _deviation(self) -> Conclusion | None:
        """Return the case's declared deviation from the documentation, if it showed one."""
        for tracker in self._comparator.trackers.values():
            if failure := tracker.departure:
                message = f"{tracker.description}\n{failure.message}"
                return Conclusion(Reason.DECLARED_DEVIATION, message, self._symptom(failure))
        places = self.tally.places
        if "eager" in places and not self.tally.excused:
            message = f"not compiled: {places['eager']}"
            symptom = Symptom(kind="fallback", detail="eager")
            return Conclusion(Reason.DECLARED_DEVIATION, message, symptom)
        return None

    @property
    def _reference(self) -> Literal["", "formula", "cpu", "form", "expectations"]:
        if not self.tally.calls:
            return ""
        if self.tally.has_own_expectations:
            return "expectations"
        if self._oracle.left_to_chance and not self._comparator.has_judged_a_value:
            return "form"
        return "cpu" if self._oracle.answers else "formula"
