"""Checks of every operator in OpInfo under autograd's other modes, vmap and checkpointing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.kinds.transformed import Transformed
from conformance.checks.ops.opinfo import (
    a_plain_call,
    has_gradient,
    operators,
    samples_of,
    size_of,
)
from conformance.checks.training import transforms
from conformance.checks.training.transforms import differentiated, primals_of
from conformance.execution.sample_source import Body
from conformance.numerics.dtypes import DTYPES, FLOAT32
from conformance.numerics.expected import Expected
from conformance.numerics.operand import Operand
from conformance.opinfo import cpu, overrides
from conformance.opinfo.database import Entry, operator
from conformance.opinfo.differences import AlongDirections, ByEachElement
from conformance.opinfo.oracle import gradient, is_valid, with_dense_grad_output
from conformance.opinfo.stepwise import stepwise
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

_MOST_SAMPLES = 6
_LARGEST = 1000  # elements in all of a sample's operands
_BASIS = "a derivative is the slope of the forward pass, wherever that is smooth"

Calls = Callable[[Entry, Sample, InputGenerator], Samples]


def _for_each_sample(
    wanted: Callable[[Entry], bool],
    basis: str = _BASIS,
    most: int = _MOST_SAMPLES,
    needs: tuple[str, ...] = ("backward",),
) -> Callable[[Calls], Body]:
    """Register a check that makes its calls from a few small samples of each wanted entry."""
    backward = "backward" in needs

    def decorate(calls: Calls) -> Body:
        def body(op: Operator, data: InputGenerator) -> Samples:
            for entry, samples in samples_of(op, data, backward):
                # A plain call comes first, since a device may have no transformed one.
                yield from a_plain_call(samples, needs)
                for sample in _chosen(samples, backward, most) if wanted(entry) else ():
                    with suppress(cpu.CpuRefusesError):
                        for call in filter(is_valid, calls(entry, sample, data)):
                            yield replace(call, op=replace(call.op, needs=needs))

        body.__name__, body.__doc__ = calls.__name__, calls.__doc__
        register = partial(check, dtypes=[FLOAT32], modes=EAGER, kind=Transformed, basis=basis)
        return register(*operators(wanted), backward=backward)(body)

    return decorate


def _chosen(samples: list[Sample], backward: bool, most: int) -> list[Sample]:
    """Choose small samples, first those with elements and with operands of several shapes."""
    usable = [s for s in samples if s.operands and size_of(s) <= _LARGEST]
    if backward:
        usable = [
            s for s in usable if s.grad_inputs and all(x.dtype.is_float for x in primals_of(s))
        ]
    usable.sort(
        key=lambda sample: (
            min(x.values.size for x in sample.operands) == 0,
            size_of(sample) == len(sample.operands),
            len({x.shape for x in sample.operands}) == 1,
        )
    )
    return usable[:most]


def _has(*modes: str) -> Callable[[Entry], bool]:
    def wanted(entry: Entry) -> bool:
        has_modes = all(map(entry.info.has_derivative, modes))
        return has_gradient(entry) and has_modes and entry.kind != "foreach"

    return wanted


def _directions(like: Sequence[Operand], data: InputGenerator) -> list[Operand]:
    return [Operand.of(data.rng.uniform(-1, 1, x.values.shape), x.dtype) for x in like]


def _results(sample: Sample) -> list[Operand]:
    outputs = cpu.in_own_dtypes(differentiated("results", sample))
    return [Operand.of(output.values, DTYPES[output.dtype]) for output in outputs]


def _derivative(name: str, entry: Entry, sample: Sample, **steps: Sequence[Operand]) -> Sample:
    """Return the call of a derivative, whose last step is also made by finite differences."""
    call = differentiated(name, sample, **steps)
    if not overrides.follows_the_forward_pass(entry, sample):
        return call
    *earlier, last = steps
    lower = differentiated("lower", sample, **{step: steps[step] for step in earlier})
    return call.judged_by(AlongDirections(call.op.reference, lower.op, sample.grad_inputs, last))


def _gradients(call: Sample, data: InputGenerator) -> Iterator[Sample]:
    for like in cpu.in_own_dtypes(call)[:1]:
        backward = gradient(call, data, call.grad_inputs, like=like)
        yield with_dense_grad_output(replace(backward, op=stepwise(backward.op)))


@_for_each_sample(
    lambda entry: _has()(entry) and not overrides.selects(overrides.NOT_THE_SLOPE, entry), most=24
)
def gradients(entry: Entry, sample: Sample, data: InputGenerator) -> Samples:
    """The gradient is the slope of the forward pass, even where the CPU's is not."""
    if overrides.follows_the_forward_pass(entry, sample):
        call = differentiated("results", sample)
        for backward in _gradients(call, data):
            reference = ByEachElement(backward.op.reference, call.op, sample.grad_inputs)
            yield backward.judged_by(reference)


@_for_each_sample(
    lambda entry: _has("forward")(entry) and not overrides.selects(overrides.WRITES_TWICE, entry)
)
def forward_gradients(entry: Entry, sample: Sample, data: InputGenerator) -> Samples:
    """torch.func.jvp gives the derivative along its tangents."""
    yield _derivative("jvp", entry, sample, tangents=_directions(primals_of(sample), data))


@_for_each_sample(_has("reverse over reverse"))
def second_gradients(entry: Entry, sample: Sample, data: InputGenerator) -> Samples:
    """Second derivatives are right, in each order of the forward and the reverse mode."""
    first, second = (_directions(primals_of(sample), data) for _ in range(2))
    weights = _directions(_results(sample), data)
    derivative = partial(_derivative, entry=entry, sample=sample)
    # The Hessian is symmetric, so the second reverse step also gives a derivative along `second`.
    yield derivative("vjp_of_vjp", cotangents=weights, outer_cotangents=second)
    if entry.info.has_derivative("forward over reverse"):
        yield derivative("jvp_of_vjp", cotangents=weights, outer_tangents=second)
        yield derivative("jvp_of_jvp", tangents=first, outer_tangents=second)


@_for_each_sample(
    _has(), "the documentation of torch.utils.checkpoint", most=2, needs=("backward", "rng_state")
)
def checkpointed_gradients(entry: Entry, sample: Sample, data: InputGenerator) -> Samples:
    """The gradient is the same when the backward pass recomputes the operator."""
    plain = differentiated("results", sample)
    for backward in _gradients(plain, data):
        op = transforms.checkpointed(sample).op
        yield replace(backward, op=op).judged_by(backward.op.reference)


def _can_be_batched(entry: Entry) -> bool:
    return entry.kind != "foreach" and not overrides.selects(overrides.NOT_BATCHED, entry)


@_for_each_sample(_can_be_batched, "the documentation of torch.vmap", most=3, needs=())
def vmap(entry: Entry, sample: Sample, data: InputGenerator) -> Samples:
    """torch.vmap gives what a loop gives, over the first operand or over all, along either end."""
    bound = overrides.bound_of(entry, overrides.usual_bound(entry))
    for mapped, axis in ((sample.operands[:1], -1), (sample.operands, 0)):
        call, loop = transforms.batched(sample, [*dict.fromkeys(mapped)], axis, bound)
        if not cpu.refuses(call):
            yield call.judged_by(loop.op.reference)


def _table_gradient(
    indices: Operand,
    weight: Operand,
    grad_output: Operand,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    mode: str = "",
) -> list[Expected]:
    """Add each gradient to the row that it was looked up in. A bag is a row of `indices`."""
    each = grad_output.values[:, None] if mode else grad_output.values
    rows = np.zeros(weight.shape)
    np.add.at(rows, indices.values, np.broadcast_to(each, (*indices.shape, weight.shape[1])))
    if scale_grad_by_freq:
        rows /= np.bincount(indices.values.ravel(), minlength=len(rows)).clip(1)[:, None]
    if padding_idx is not None:
        rows[padding_idx] = 0
    return [Expected(weight.dtype, rows, 4 * weight.dtype.eps * np.abs(grad_output.values).max())]


@check(
    operator("nn.functional.embedding"),
    operator("nn.functional.embedding_bag"),
    dtypes=[FLOAT32],
    modes=EAGER,
    backward=True,
)
def gradient_options(op: Operator, data: InputGenerator) -> Samples:
    """padding_idx gets no gradient, and scale_grad_by_freq divides each row's by its count."""
    indices = data.indices(
        data.rng.permutation(np.repeat([0, 2, 3, 5, 6], [4, 1, 2, 8, 1])), (4, 4)
    )
    pooling = {"mode": "sum"} if op.name.endswith("bag") else {}
    grad_output = data.whole(1, 5, *((4,) if pooling else (4, 4)), 3)
    for options in (
        {"padding_idx": 3},
        {"padding_idx": -2},
        {"scale_grad_by_freq": True},
        {"scale_grad_by_freq": True, "padding_idx": 0},
    ):
        call = op(indices, data.random(7, 3), **options, **pooling).judged_by(_table_gradient)
        yield replace(call, grad_output=grad_output, grad_inputs=(1,))
