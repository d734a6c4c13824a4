"""Compares what a call did with what it should have done.

The suite and the shrinker of reproducers both use this, so they cannot disagree.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from conformance.config.conventions import DYNAMIC_GRAPHS, EAGER_PARITY, GRAPH_LIMITS, Convention
from conformance.devices.call import Outcome, Output, misplaced
from conformance.judging import messages
from conformance.judging.conventions import ConventionTracker
from conformance.judging.failures import (
    CaseFailure,
    Damage,
    Failure,
    MissingView,
    UnexpectedView,
    WrongForm,
    WrongStrides,
    WrongValues,
)
from conformance.model import Symptom
from conformance.numerics.approx import outputs_of
from conformance.numerics.expected import Comparison, Expected, PerConvention, exactly
from conformance.opinfo import cpu
from conformance.samples.sample import Sample

CALLS_TO_IDENTIFY_CONVENTION = (
    4  # a check must distinguish a convention's values within this many calls
)
_EXACT = Comparison(wrong=0)


@dataclass(frozen=True)
class Finding:
    """How a call, or one aspect of it, compares with what is expected."""

    failure: Failure | None = None  # the part that no known defect accounts for
    excused: tuple[tuple[str, Failure], ...] = ()  # each defect's name, with what it accounts for
    nearest: Comparison = _EXACT  # the element nearest its bound, or furthest beyond


# Takes a failure, and says which part of it is a defect of stock PyTorch.
Excuser = Callable[[Failure], Finding]


class Comparator:
    """Compares the calls of one case, which must all follow the same value of a convention."""

    def __init__(
        self,
        device_type: str,
        declared: Callable[[Convention], list[str]],
        excuse: Excuser = Finding,
    ) -> None:
        self.trackers: dict[Convention, ConventionTracker] = {}
        self.has_judged_a_value = False
        self._device_type = device_type
        self._declared = declared
        self._excuse = excuse
        self._calls = 0

    def compare(
        self, sample: Sample, expectation: object, outcome: Outcome, eager: Outcome | None = None
    ) -> Finding:
        """Judge the outputs, then side effects, then parity with eager. Stop at a failure."""
        self._calls += 1
        if isinstance(expectation, PerConvention):
            found = self._per_convention(expectation, sample, outcome.outputs)
        else:
            found = self._values(expectation, sample, outcome.outputs, self._excuse)
        if found.failure:
            return found
        for failure in _side_effects(sample, outcome, eager):
            side = self._excuse(failure)
            found = Finding(side.failure, found.excused + side.excused, found.nearest)
            if found.failure:
                break
        if eager is not None and sample.against_eager and not (found.failure or found.excused):
            parity = self._parity(sample, expectation, outcome, eager)
            return parity if parity.failure or parity.excused else found
        return found

    def compare_graphs(self, count: int) -> Failure | None:
        """Judge how often a function with symbolic sizes was compiled."""
        tracker = self._tracker(DYNAMIC_GRAPHS)
        tracker.fitting = [name for name, limit in GRAPH_LIMITS.items() if count <= limit]
        if tracker.upheld:
            return None
        summary = f"one function with symbolic sizes was compiled {count} times"
        return CaseFailure(None, f"{summary}\n{tracker.description}", Symptom(kind="graphs"))

    def _tracker(self, convention: Convention) -> ConventionTracker:
        if convention not in self.trackers:
            self.trackers[convention] = ConventionTracker.of(convention, self._declared(convention))
        return self.trackers[convention]

    def _values(
        self, expectation: object, sample: Sample, outputs: Sequence[Output], excuse: Excuser
    ) -> Finding:
        """Compare the outputs' count, dtypes, shapes and devices, and then their values."""
        expected = outputs_of(expectation)
        if mismatch := messages.mismatch(expected, outputs, self._device_type):
            found = excuse(WrongForm(sample, mismatch))
            if not found.failure and (cast := _with_one_dtype_mended(expected, outputs)):
                further = self._values(expectation, sample, cast, excuse)
                found = replace(further, excused=found.excused + further.excused)
                if found.failure:
                    return found
            return replace(found, nearest=Comparison(1, error=math.inf))
        compared = [e.compare(output.values) for e, output in zip(expected, outputs, strict=True)]
        self.has_judged_a_value |= any(each.judged for each in compared)
        for position, worst in enumerate(compared):
            if worst.wrong:
                found = excuse(WrongValues(sample, outputs, expected, position, worst))
                rest = found.failure
                return replace(
                    found, nearest=rest.worst if isinstance(rest, WrongValues) else worst
                )
        nearest = max(compared, key=lambda each: each.share_of_bound, default=_EXACT)
        return Finding(nearest=nearest)

    def _per_convention(
        self, per_convention: PerConvention, sample: Sample, outputs: Sequence[Output]
    ) -> Finding:
        """Compare the outputs under each value of a convention, and narrow down which fit."""
        tracker = self._tracker(per_convention.convention)
        arrays = [output.values for output in outputs]

        def compare(value: str, excuse: Excuser = Finding) -> Finding:
            return self._values(per_convention.outputs(value), sample, outputs, excuse)

        upheld_before = tracker.upheld
        if self._calls <= CALLS_TO_IDENTIFY_CONVENTION:  # rivals are only used to explain a failure
            tracker.rivals = [value for value in tracker.rivals if not compare(value).failure]
        findings = {value: compare(value) for value in tracker.fitting}
        if all(findings[value].failure for value in upheld_before):
            findings |= {value: compare(value, self._excuse) for value in upheld_before}
        tracker.fitting = [value for value, found in findings.items() if not found.failure]
        # Outputs of the wrong shape, or changed by a known defect, say nothing of the convention.
        measurable = not any(
            isinstance(found.failure, WrongForm) or found.excused for found in findings.values()
        )
        if measurable:
            tracker.curve |= per_convention.curve(arrays)
        if (exact := findings.get(per_convention.convention.exact or "")) and exact.failure:
            tracker.departure = exact.failure
        if tracker.upheld:
            if tracker.departure and measurable and not tracker.detail:
                tracker.detail = per_convention.measure(arrays)
            return findings[tracker.upheld[0]]
        tracker.detail = per_convention.measure(arrays) if measurable else ""
        tracker.fitting += [value for value in tracker.rivals if not compare(value).failure]
        found = findings[upheld_before[-1]]
        if not isinstance(found.failure, WrongValues):
            return found
        others = [compare(v).failure for v in tracker.allowed if v != upheld_before[-1]]
        failure = replace(found.failure, otherwise=others)
        # The convention leads the message only where it explains the failure.
        if tracker.detail or tracker.fitting:
            return replace(found, failure=replace(failure, lead=tracker.description))
        return replace(found, failure=replace(failure, remark=tracker.description))

    def _parity(
        self, sample: Sample, expectation: object, ours: Outcome, eager: Outcome
    ) -> Finding:
        """Compare a compiled call with the eager one, as closely as the profile promises."""
        pairs = zip(eager.outputs, outputs_of(expectation), strict=False)
        bitwise = [exactly(output.values, expected.dtype) for output, expected in pairs]
        parities = {"bitwise": bitwise, "within-bounds": expectation}
        found = self._per_convention(
            PerConvention(EAGER_PARITY, parities.__getitem__), sample, ours.outputs
        )
        if isinstance(found.failure, WrongValues):
            return replace(found, failure=replace(found.failure, against_eager=True))
        return found


def _with_one_dtype_mended(expected: Sequence[Expected], outputs: Sequence[Output]) -> list[Output]:
    """Return the outputs with the first one of a wrong dtype cast, or [] if there is none.

    The values can then still be judged.
    """
    for position, (wanted, output) in enumerate(zip(expected, outputs, strict=False)):
        if output.dtype != wanted.dtype.name:
            values = wanted.dtype.round(output.values)
            cast = replace(output, values=values, dtype=wanted.dtype.name)
            return [*outputs[:position], cast, *outputs[position + 1 :]]
    return []


def _side_effects(sample: Sample, outcome: Outcome, eager: Outcome | None) -> Iterator[Failure]:
    """Yield the call's other faults: changed memory, wrong aliasing, or wrong strides."""
    for operand, after in outcome.damaged.items():
        yield Damage(sample, operand, after)
    if view := cpu.unexpected_view(sample, outcome):
        yield UnexpectedView(sample, *view)
    if eager and sample.keeps_views:
        yield from (MissingView(sample, *v) for v in eager.shared if v not in outcome.shared)
    if strayed := misplaced(sample, outcome, eager):
        yield WrongStrides(sample, outcome.outputs, *strayed)
