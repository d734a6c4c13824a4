"""The kind of check that calls a unary operator on every float32.

The host's reference is too slow for 2**32 inputs. A prefilter compares every result with the same
operator in float64, and the reference judges only the worst results and a seeded sample.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from conformance.checks.kinds.full_size import FullSizeCheck, eager_function, function_under_test
from conformance.config.script_request import ScriptRequest
from conformance.devices.call import DeviceError, Outcome
from conformance.devices.prefilter import Candidates, Prefilter
from conformance.execution.context import Context
from conformance.judging.judge import Judge
from conformance.judging.messages import finite_figure
from conformance.judging.rules import Rules
from conformance.model import Sweep
from conformance.numerics.approx import documented
from conformance.numerics.dtypes import FLOAT32, Array
from conformance.numerics.expected import Expected, identical
from conformance.numerics.operand import Operand
from conformance.repro.sample_script import SampleScript
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Sample
from conformance.system import host_work

_HOST = torch.device("cpu")
_SIGNS_AND_EXPONENTS = 512
_NO_DIGIT_RIGHT = 2.0**FLOAT32.digits  # ULPs


@dataclass(frozen=True)
class Filtered:
    """Holds the results that a prefilter picked out, as one sample for the judge."""

    candidates: Candidates
    sample: Sample
    on_device: bool  # whether the prefilter ran on the device, or on the host

    @property
    def expected(self) -> list[Expected]:
        return documented(self.sample.expectation())


class Float32Sweep(FullSizeCheck):
    """Makes each call of one float32 tensor again, with all 2**32 inputs."""

    def run_at_full_size(self, small: Sample, judge: Judge, context: Context) -> None:
        _sweep(small, judge, context)

    def script_writer(self, request: ScriptRequest, rules: Rules) -> SampleScript:
        return _WorstInputScript(request, rules)


class _WorstInputScript(SampleScript):
    def as_it_failed(self, sample: Sample) -> Sample:
        """Put the input that failed into every element."""
        bits = self.request.symptom.at
        if bits is None:
            return sample
        (x,) = sample.operands
        return sample.replacing({x: x.put(..., np.uint32(bits).view(np.float32))})


def _sweep(small: Sample, judge: Judge, context: Context) -> None:
    filtered = _on_the_device(judge, context, small)
    if filtered is None:
        filtered = _filtered(judge, context, small, _prefilter(judge, context, _HOST))
    judge.tally.sweep = _joined(judge.tally.sweep, _summary(small, filtered))
    judge_candidates(judge, small, filtered.sample, filtered.candidates)


def judge_candidates(judge: Judge, small: Sample, sample: Sample, candidates: Candidates) -> None:
    """Judge the results that a sweep kept. `sample` is `small` with their inputs."""
    judge.numbers[sample] = judge.numbers[small]
    if symptom := judge.compare(sample, Outcome(candidates.outputs, {})):
        remark = f"of {candidates.screened:,} inputs, the host judged the worst and a seeded sample"
        spots = symptom.spots[:1]
        bits = int(candidates.inputs[spots[0][1]].view(np.uint32)) if spots else None
        judge.pinpoint(remark, at=bits, spots=[(position, (0,)) for position, _ in spots])


def _on_the_device(judge: Judge, context: Context, small: Sample) -> Filtered | None:
    """Prefilter on the device. Return None if it lacks the memory, or a true float64 kernel."""
    device, in_float64 = context.device, replace(judge.case, dtype="float64")
    if device.torch_device.type == "cpu" or device.profile.unsupported_reason(
        in_float64, device.environment
    ):
        return None
    prefilter = _prefilter(judge, context, device.torch_device)
    with context.own_work() as evidence:
        works = prefilter.works_for(eager_function(small, context.device))
    if not works or not evidence.certain or evidence.notice:
        return None
    try:
        filtered = _filtered(judge, context, small, prefilter)
    except DeviceError as error:
        if error.out_of_memory:
            return None
        raise
    is_sound = all(map(_is_sound, filtered.candidates.references, filtered.expected))
    return filtered if is_sound else None


def _prefilter(judge: Judge, context: Context, scratch_device: torch.device) -> Prefilter:
    torch_device = context.device.torch_device
    torch_device = _HOST if torch_device.type == "cpu" else torch_device  # to cpu:0 would be a copy
    rng = InputGenerator(judge.case.plain).rng
    return Prefilter(torch_device, scratch_device, rng, context.heartbeat)


def _filtered(judge: Judge, context: Context, small: Sample, prefilter: Prefilter) -> Filtered:
    """Run every input through the prefilter, and compute the reference for those it picks."""
    on_device = prefilter.scratch_device is not _HOST
    # An exception from a prefilter on the host is the kit's error, and no failure of the device.
    own_work = context.own_work() if on_device else context.watching_fallbacks(())
    with own_work, function_under_test(small, judge, context.device) as tested:
        candidates = prefilter.scan(tested, eager_function(small, context.device))
    sample = with_inputs(small, candidates.inputs)
    with host_work.in_progress():
        expectation = sample.expectation()  # once, since it may take seconds
    return Filtered(candidates, sample.judged_by(lambda *_, **__: expectation), on_device)


def _is_sound(reference: Array, expected: Expected) -> bool:
    """Return whether the device's float64 results were fit to prefilter with.

    A float64 kernel that is wrong, or that computes in float32, may have hidden a wrong result.
    """
    rounded = expected.dtype.round(reference)
    if expected.dtype is FLOAT32 and reference.dtype == np.float64:
        has_digits = ~identical(reference, rounded)
        needs_digits = ~identical(expected.value, FLOAT32.round(expected.value))
        if has_digits.sum() < needs_digits.sum() // 16:
            return False
    return not expected.compare(rounded).wrong


def with_inputs(sample: Sample, inputs: Array) -> Sample:
    return replace(sample.replacing({sample.operands[0]: Operand.of(inputs, FLOAT32)}), strides="")


def _summary(small: Sample, filtered: Filtered) -> Sweep:
    """Summarise a sweep's errors for the report."""
    candidates, expected = filtered.candidates, filtered.expected
    each = np.array(
        [e.errors(got.values) for e, got in zip(expected, candidates.outputs, strict=True)]
    )
    position, worst = np.unravel_index(each.argmax(), each.shape)
    there = documented(with_inputs(small, candidates.inputs[worst, None]).expectation())[position]
    by_exponent = np.zeros(_SIGNS_AND_EXPONENTS)
    np.maximum.at(by_exponent, candidates.inputs.view(np.uint32) >> 23, each.max(axis=0))
    return Sweep(
        inputs=candidates.screened,
        screened_on="device" if filtered.on_device else "host",
        confirmed=np.unique(candidates.inputs.view(np.uint32)).size,
        worst_error=finite_figure(each[position, worst]),
        worst_input=str(candidates.inputs[worst]),
        worst_bound=finite_figure(there.final.bounds()[0]),
        errors=[float(f"{min(error, _NO_DIGIT_RIGHT):.2g}") for error in by_exponent.round(2)],
    )


def _joined(earlier: Sweep | None, latest: Sweep) -> Sweep:
    """Merge two sweeps of one case. An operator is swept once for each set of its options."""
    if earlier is None:
        return latest
    both = earlier, latest
    worse = max(both, key=lambda each: np.inf if each.worst_error is None else each.worst_error)
    changes = {
        "screened_on": "device" if any(s.screened_on == "device" for s in both) else "host",
        "confirmed": earlier.confirmed + latest.confirmed,
        "errors": [*map(max, earlier.errors, latest.errors)],
    }
    return worse.model_copy(update=changes)
