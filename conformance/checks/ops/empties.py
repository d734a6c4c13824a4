"""Checks of every operator in OpInfo on tensors without elements, and on those without axes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops.opinfo import (
    a_plain_call,
    checks_its_shapes,
    gradient_samples,
    has_gradient,
    operators,
    samples_of,
)
from conformance.devices.torch_version import torch_is_at_least
from conformance.numerics.dtypes import FLOAT32
from conformance.numerics.operand import Operand
from conformance.opinfo import cpu
from conformance.opinfo.oracle import is_valid
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

_MOST_SAMPLES = 3


class _Axis(NamedTuple):
    operand: int
    place: int
    place_from_back: int
    length: int


def _widest(samples: list[Sample]) -> list[Sample]:
    """Choose the valid samples with the most axes, of those that have elements."""
    filled = [s for s in samples if s.operands and all(x.values.size for x in s.operands)]
    filled.sort(key=lambda sample: -sum(x.ndim for x in sample.operands))
    return list(islice(filter(is_valid, filled), _MOST_SAMPLES))


def _degenerate_shapes(sample: Sample) -> Iterator[tuple[tuple[int, ...], ...]]:
    """Yield shapes for the operands, with an axis of length 0 or with no axes.

    Which axes must agree is not known, so each goes alone, with those of its length at its place
    from the front or from the back, and with all of its length.
    """
    shapes = [x.values.shape for x in sample.operands]
    axes = [
        _Axis(n, place, place - len(shape), length)
        for n, shape in enumerate(shapes)
        for place, length in enumerate(shape)
    ]
    for chosen in axes:
        as_long = [axis for axis in axes if axis.length == chosen.length]
        from_front = [axis for axis in as_long if axis.place == chosen.place]
        from_back = [axis for axis in as_long if axis.place_from_back == chosen.place_from_back]
        for group in ([chosen], from_front, from_back, as_long):
            zeroed = {(axis.operand, axis.place) for axis in group}
            yield tuple(
                tuple(0 if (n, axis) in zeroed else length for axis, length in enumerate(shape))
                for n, shape in enumerate(shapes)
            )
    yield ((),) * len(shapes)
    for n in range(len(shapes)):
        yield (*shapes[:n], (), *shapes[n + 1 :])


def _crashes_the_reference(sample: Sample) -> bool:
    """Return whether a defect in skiplists/defects/empties.yaml would end the CPU's process."""
    shapes = [x.shape for x in sample.operands]
    if sample.op.name == "nn.functional.pdist":
        return bool(sample.grad_inputs) and shapes[0][:1] == (0,)
    if sample.op.name == "nn.functional.scaled_dot_product_attention":
        return not torch_is_at_least(2, 13) and any(shape[-3:-2] == (0,) for shape in shapes)
    return False


def _is_accepted_by_oversight(sample: Sample) -> bool:
    """Return whether the call is invalid, though the CPU and the meta kernel may let it through."""
    shapes = [x.shape for x in sample.operands]
    if sample.op.name == "nn.functional.group_norm":  # later releases refuse it
        return shapes[0][1:2] == (0,)
    if sample.op.name == "index_add":  # no index is in range
        dim = sample.args[1]
        return bool(sample.operands[1].values.size) and shapes[0][dim:][:1] == (0,)
    return False


def _degenerate(sample: Sample) -> Samples:
    """Yield the valid calls with those shapes: the CPU and the meta kernel must accept them."""
    for shapes in dict.fromkeys(_degenerate_shapes(sample)):
        changes = {
            x: Operand.of(np.resize(x.values, shape), x.dtype)
            for x, shape in zip(sample.operands, shapes, strict=True)
            if shape != x.shape
        }
        changed = sample.replacing(changes)
        objections = _crashes_the_reference, _is_accepted_by_oversight, cpu.has_invalid_shapes
        if changes and not any(objection(changed) for objection in objections):
            yield from filter(is_valid, [changed])


@check(*operators(checks_its_shapes), dtypes=[FLOAT32], modes=EAGER)
def forward(op: Operator, data: InputGenerator) -> Samples:
    """A call with an axis of length 0, or with 0-dim tensors, gives the right result."""
    for _, samples in samples_of(op, data):
        widest = _widest(samples)
        yield from a_plain_call(widest + samples)  # the others may have no values
        for sample in widest:
            yield from _degenerate(sample)


@check(
    *operators(lambda entry: checks_its_shapes(entry) and has_gradient(entry)),
    dtypes=[FLOAT32],
    modes=EAGER,
    backward=True,
)
def backward(op: Operator, data: InputGenerator) -> Samples:
    """Such a call gives the right gradients, which are zeros where an input has no effect."""
    for entry, samples in samples_of(op, data, backward=True):
        chosen = _widest([s for s in samples if s.grad_inputs and has_gradient(entry)])[:2]
        calls = (call for sample in chosen for call in _degenerate(sample))
        firsts = (g for call in calls for g in islice(gradient_samples(entry, call, data), 1))
        yield from a_plain_call(samples, needs=("backward",))
        yield from firsts
