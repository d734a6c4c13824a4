"""The base class of checks whose body yields samples.

It has only what running and reproducing those samples needs. `checks.kinds.samples` adds the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from conformance.execution.blame import kit_errors
from conformance.execution.check import Check, check_of
from conformance.execution.context import Context
from conformance.judging.comparator import CALLS_TO_IDENTIFY_CONVENTION
from conformance.judging.judge import Judge
from conformance.model import Case
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

Samples = Iterator[Sample]
Body = Callable[[Operator, InputGenerator], Samples]


@dataclass(frozen=True, kw_only=True)
class SampleSource(Check):
    """A check whose body yields the samples of a case, given its operator and seeded inputs."""

    body: Body
    ops: Sequence[Operator]

    def operator(self, case: Case) -> Operator:
        (op,) = (op for op in self.ops if op.name == case.op)
        return op

    def samples(self, case: Case, device_type: str = "cpu") -> Samples:
        """Yield the case's calls, which depend only on its id and the type of the device."""
        op = self.operator(case)
        samples = self.body(op, InputGenerator(case, device_type, self.options))
        if not case.mode.is_compiled:
            return samples
        if self.options.eager_strides:
            samples = (replace(sample, strides="eager") for sample in samples)
        return map(op.traced, samples)


def source_of(case: Case) -> SampleSource:
    """Return the case's check, which must be one that yields samples."""
    check = check_of(case)
    assert isinstance(check, SampleSource), f"{check.name} yields no samples"
    return check


def samples_to_run(judge: Judge, context: Context) -> Samples:
    """Yield the calls that the device is to make, until the judge has ended the case."""
    case = judge.case.plain
    device_type = context.known.inputs_for or context.device.profile.device_type
    limit = (
        CALLS_TO_IDENTIFY_CONVENTION
        if context.probing and not case.mode.has_symbolic_sizes
        else None
    )
    with kit_errors(judge):
        with judge.on_the_host():
            samples = islice(source_of(case).samples(case, device_type), limit)
        for number in count():
            with judge.on_the_host():
                # For the probe, one eager call shows a fallback, and only a convention needs more.
                is_enough = (
                    limit and number and not (case.mode.is_compiled or judge.has_conventions)
                )
                if is_enough or judge.done or (sample := next(samples, None)) is None:
                    return
                is_admitted = judge.admit(sample, number)
            if is_admitted:
                yield sample
