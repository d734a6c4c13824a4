"""Judges the calls of one case, one after the other, and makes its result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal
from weakref import WeakKeyDictionary

from conformance.certificate.claim import LACKING
from conformance.config.conventions import Convention
from conformance.config.defects import Known
from conformance.devices.call import Outcome
from conformance.devices.device import Device
from conformance.judging.attribution import Attribution
from conformance.judging.comparator import Comparator, Finding
from conformance.judging.failures import Failure
from conformance.judging.messages import finite_figure
from conformance.judging.placement import Placement
from conformance.judging.rules import Rules
from conformance.judging.tally import DEVICE_UNUSABLE, REFUSED, WRONG_REFERENCE, Conclusion, Tally
from conformance.judging.traits import manner_of
from conformance.model import Case, Reason, Result, Symptom
from conformance.opinfo.oracle import OracleLog
from conformance.samples.sample import Sample
from conformance.system import reference_flag


class Judge:
    """Ends a case at its first failure that no defect of stock PyTorch accounts for.

    When `probing`, it tries every value of a convention, and not only the declared ones.
    """

    def __init__(self, case: Case, device: Device, known: Known, probing: bool = False) -> None:
        self.case = case
        self.tally = Tally()
        self.rules = Rules(device, case)
        self.numbers: WeakKeyDictionary[Sample, int] = WeakKeyDictionary()  # in the check's order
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
        return self.tally.ended is not None

    @contextmanager
    def on_the_host(self) -> Iterator[None]:
        """Wrap the making of samples and references, so that a crash there blames no device."""
        with self._oracle, reference_flag.marked():
            yield

    def admit(self, sample: Sample, number: int) -> bool:
        """Say whether the device is to make the check's call of that number, or drop the call."""
        if self._is_device_unusable:
            self.tally.dropped[DEVICE_UNUSABLE] += 1
            return False
        if lack := self.rules.lacking(sample):
            self.tally.lack = lack
            self.tally.dropped[LACKING] += 1
            return False
        self.numbers[sample] = number
        return True

    def compare(
        self, sample: Sample, outcome: Outcome, eager: Outcome | None = None
    ) -> Symptom | None:
        """Judge a call. Give its symptom, if that is now the one which the result has."""
        tally, oracle = self.tally, self._oracle
        with self.on_the_host():
            asked = oracle.answers
            expectation = sample.expectation()
        is_cpus_answer = oracle.answers > asked
        if is_cpus_answer and (
            met := self.attribution.spoilt_reference(sample, expectation, oracle.widened)
        ):
            tally.meet(met)
            tally.dropped[WRONG_REFERENCE] += 1
            return None
        tally.calls += 1
        before = tally.trouble
        with reference_flag.marked():
            self._take(self._comparator.compare(sample, expectation, outcome, eager))
        return tally.trouble.symptom if tally.trouble and tally.trouble is not before else None

    def count_own_comparisons(self, count: int) -> None:
        """Count what a check has compared by itself, without a sample and its reference."""
        self.tally.calls += count
        self._comparator.has_judged_a_value |= count > 0

    def fail(self, failure: Failure, at: int | None = None) -> None:
        """Take a failure that left no outputs to compare, such as an exception."""
        if failure.sample is not None:
            self.tally.calls += 1
        self._take(self.attribution.excuse(failure), at)

    def compare_graph_count(self, count: int) -> None:
        if failure := self._comparator.compare_graphs(count):
            self.fail(failure)

    def end(self, reason: Reason, message: str, symptom: Symptom | None = None) -> None:
        """End the case, unless it has ended. No defect of stock PyTorch can excuse this."""
        self.tally.ended = self.tally.ended or Conclusion(reason, message, symptom)

    def drop_the_rest(self) -> None:
        """Only count the remaining calls, since a known defect has left the device unusable."""
        self._is_device_unusable = True

    def pinpoint(self, remark: str, **changes: object) -> None:
        """Say where, in a call too large to be shown, the latest symptom arose."""
        tally, trouble = self.tally, self.tally.trouble
        assert trouble is not None
        symptom = trouble.symptom and trouble.symptom.model_copy(update=changes)
        trouble = replace(trouble.with_line(remark), symptom=symptom)
        if tally.ended:
            tally.ended = trouble
        else:
            tally.excused = trouble

    def result(self) -> Result:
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
        call = {"call": self.numbers.get(sample), "manner": manner_of(sample), "at": at}
        return failure.symptom.model_copy(update=call)

    def _judge_placement(self, placement: Placement) -> None:
        tally = self.tally
        if not tally.calls and not tally.trouble:
            return
        for failure in placement.failures():
            if tally.ended is None:
                self.fail(failure)
            elif tally.ended.reason is Reason.WRONG:
                tally.ended = tally.ended.with_line(failure.message)

    def _deviation(self) -> Conclusion | None:
        for tracker in self._comparator.trackers.values():
            if failure := tracker.departure:
                message = f"{tracker.description}\n{failure.message}"
                return Conclusion(Reason.DECLARED_DEVIATION, message, self._symptom(failure))
        places = self.tally.places
        if "eager" in places and not self.tally.excused:
            message, symptom = (
                f"not compiled: {places['eager']}",
                Symptom(kind="fallback", detail="eager"),
            )
            return Conclusion(Reason.DECLARED_DEVIATION, message, symptom)
        return None

    @property
    def _reference(self) -> Literal["", "formula", "cpu", "form"]:
        if not self.tally.calls:
            return ""
        if self._oracle.left_to_chance and not self._comparator.has_judged_a_value:
            return "form"
        return "cpu" if self._oracle.answers else "formula"
