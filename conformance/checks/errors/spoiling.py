"""Makes invalid calls from a valid one. The CPU refuses each, or its like."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from conformance.checks.kinds.refusals import ON_THE_CPU
from conformance.checks.kinds.samples import Samples
from conformance.checks.templates.wrapping import respelled
from conformance.numerics.dtypes import DTYPES, INT64
from conformance.numerics.operand import Operand
from conformance.opinfo import cpu
from conformance.samples.sample import Sample

Spoiler = Callable[[Sample], Samples]

_MOST_SAMPLES_TRIED = 12


def spoiled(samples: Iterable[Sample], spoiler: Spoiler, most: int = 2) -> Samples:
    """Yield the first few invalid calls that the spoiler can make of those samples."""
    filled = (s for s in samples if s.operands and all(x.values.size for x in s.operands))
    valid = (sample for sample in filled if not cpu.refuses(sample))
    return islice((bad for s in islice(valid, _MOST_SAMPLES_TRIED) for bad in spoiler(s)), most)


def dim_out_of_range(sample: Sample) -> Samples:
    """Put each whole-number argument beyond the input's axes, and keep those that were a dim."""
    beyond = sample.operands[0].ndim + 2
    for dim in (beyond, -beyond):
        for changed in _with_each_number(sample, dim):
            if "imension out of range" in cpu.refusal(changed):
                yield changed.invalid("a dimension is out of range")


def misfit(sample: Sample) -> Samples:
    """Lengthen one axis of one operand but the first."""
    for x in sample.operands[1:]:
        for axis in (axis for axis, length in enumerate(x.shape) if length > 1):
            longer = np.concatenate([x.values, x.values.take([0], axis)], axis)
            changed = sample.replacing({x: Operand.of(longer, x.dtype)})
            if cpu.refuses(changed):
                yield changed.invalid("the shapes do not fit")
                break


def index_out_of_range(sample: Sample) -> Samples:
    """Move one index just beyond an axis, so that a device which accepts it does little damage."""
    lengths = sorted({n for x in sample.operands for n in (*x.shape, x.values.size)})
    for x in (x for x in sample.operands if x.dtype is INT64):
        changed = (sample.replacing({x: x.put((-1,) * x.ndim, n)}) for n in lengths)
        for each in islice(filter(cpu.refuses, changed), 1):
            yield each.invalid("an index is out of range")


def overlapping_target(sample: Sample) -> Samples:
    """Write the result to a tensor whose rows all share their memory."""
    outputs = cpu.outputs(sample) if sample.op.takes_out else []
    if outputs and all(each.values.size and each.values.shape[:1] > (1,) for each in outputs):
        outs = [Operand.of(np.zeros(each.values.shape), DTYPES[each.dtype]) for each in outputs]
        # Each keeps its whole storage, so that a kernel which ignores strides stays within it.
        expanded = dict.fromkeys(outs, "{0}[:1].expand_as({0})")
        changed = respelled("into_expanded", sample.into(*outs), expanded)
        if "single memory location" in cpu.refusal(changed):
            yield changed.invalid("the elements of out= overlap")


def on_two_devices(sample: Sample) -> Samples:
    """Leave one of several operands on the CPU. The CPU shows with a meta one if it may be."""
    data = [x for x in sample.operands if x.ndim and x.dtype is sample.operands[0].dtype]
    if data[1:] and not sample.written:
        beside_meta = respelled("on_two_devices", sample, {data[-1]: "{}.to('meta')"})
        if "device" in cpu.refusal(beside_meta):
            yield respelled("on_two_devices", sample, {data[-1]: "{}.cpu()"}).invalid(ON_THE_CPU)


def _with_each_number(sample: Sample, number: int) -> Iterator[Sample]:
    def changed(value: object) -> object:
        if isinstance(value, list | tuple) and value and type(value[0]) is int:
            return type(value)([number, *value[1:]])
        return number if type(value) is int else value

    for n, value in enumerate(sample.args):
        if changed(value) is not value:
            yield replace(sample, args=(*sample.args[:n], changed(value), *sample.args[n + 1 :]))
    for name, value in sample.kwargs.items():
        if changed(value) is not value:
            yield sample.changing(**{name: changed(value)})
