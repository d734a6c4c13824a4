"""Checks of elementwise arithmetic that compilers fuse and rewrite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, STATIC, GraphSharing, Samples, check
from conformance.devices.torch_private import foreach_lerp, foreach_lerp_
from conformance.model import Mode
from conformance.numerics.dtypes import (
    EVERY_DTYPE,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    NUMBERS,
    DType,
)
from conformance.numerics.operand import DynamicScalar, Operand
from conformance.numerics.references import elementwise, lerp_forms
from conformance.samples.generator import SPECIAL_VALUES, InputGenerator
from conformance.samples.lengths import FEW, ONE, SWEEP
from conformance.samples.ranges import among_subnormals
from conformance.samples.sample import Function, Operator, Sample
from conformance.samples.variants import every_form, every_layout


def _operator(name: str, reference: Function, dtypes: Sequence[DType] = FLOATS) -> Operator:
    in_place = getattr(torch.Tensor, f"{name}_")
    op = Operator(name, getattr(torch, name), reference, tuple(dtypes), in_place, takes_out=True)
    return replace(op, traced=_as_dynamo_splits_it)


def _as_dynamo_splits_it(sample: Sample) -> Sample:
    """Allow for extra roundings where Dynamo splits addcdiv or addcmul_ into three operators.

    It does so before any backend sees the graph.
    """
    is_split = sample.op.name == "addcdiv" or (sample.op.name == "addcmul" and sample.op.writes)
    return sample.judged_by(partial(sample.op.reference, split=True)) if is_split else sample


LERP = _operator("lerp", elementwise.lerp)
ADDCMUL = _operator("addcmul", elementwise.addcmul, NUMBERS)
ADDCDIV = _operator("addcdiv", elementwise.addcdiv)
DIV = _operator("div", elementwise.div, EVERY_DTYPE)
RECIPROCAL = _operator("reciprocal", elementwise.reciprocal, EVERY_DTYPE)
POW = _operator("pow", elementwise.power, NUMBERS)
FOREACH_LERP = Operator(
    "_foreach_lerp",
    foreach_lerp,
    elementwise.foreach_lerp,
    FLOATS,
    foreach_lerp_,
    returns_list=True,
)

OPS = (LERP, ADDCMUL, ADDCDIV, DIV, RECIPROCAL, POW)
# The first two need every digit, which catches a compiler that prints too few into its kernel.
WEIGHTS = (1 / 9, 5 / 7, -0.6, 0.4999, 0.5, 1.75, -0.25)
_DECLARED_FORMULA = "the formula for lerp that the profile declares"


def ordinary(op: Operator, data: InputGenerator, *shape: int) -> Sample:
    """Return a sample with a tensor for each operand, on values well inside the domain."""
    x, y, z = data.random(*shape), data.nonzero(*shape), data.nonzero(*shape)
    if op is LERP:
        return op(x, y, data.uniform(-1, 2, *shape))
    if op in (ADDCMUL, ADDCDIV):
        return op(x, y, z, value=-2 / 7 if data.dtype.is_float else 3)
    if op is POW and data.dtype.is_float:
        return op(data.uniform(0.1, 4, *shape), x)
    if op is POW:
        return op(data.tensor(x.values % 5, shape), data.tensor(y.values % 4, shape))
    return op(x, y) if op is DIV else op(y)


@check(*OPS)
def every_length(op: Operator, data: InputGenerator) -> Samples:
    """Every element is right, in a kernel's vectorised body and in its tail."""
    for n in data.lengths(SWEEP if data.mode is not Mode.COMPILED else ONE, most=50_000):
        yield ordinary(op, data, n)
    if data.eager:
        yield ordinary(op, data, 1_100_003 if data.dtype is FLOAT32 else 70_001)
        yield ordinary(op, data, 0)
        yield ordinary(op, data)


@check(*OPS, dtypes=FLOATS)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Results are right across the dtype's range, and no intermediate is narrower than it."""
    for n in data.lengths(ONE):
        for scale in data.scales():
            sample = ordinary(op, data, n)
            x, *rest = sample.args
            if op is LERP:
                yield op(x * scale, rest[0] * scale, rest[1])
            elif op in (ADDCMUL, ADDCDIV):
                partner = 1 / scale if op is ADDCMUL else scale
                yield op(x, rest[0] * scale, rest[1] * partner, **sample.kwargs)
                yield op(x * scale, rest[0] * scale, rest[1], **sample.kwargs)
            elif op is POW:
                yield op(x * scale, data.uniform(-1, 1, n))
            else:
                yield op(x * scale, *rest)
                if op is DIV:
                    yield op(x * scale, rest[0] * scale)


@check(LERP, ADDCMUL, ADDCDIV, dtypes=[FLOAT16], basis="PyTorch computes 16-bit floats in float32")
def wide_intermediates(op: Operator, data: InputGenerator) -> Samples:
    """A result that fits float16 is right, even if a difference, product or quotient does not."""
    for n in data.lengths(ONE):
        large, options = data.uniform(36_000, 60_000, n), ordinary(op, data, n).kwargs
        if op is LERP:
            yield op(large, large * -1, data.uniform(0, 1, n))
        elif op is ADDCMUL:
            yield op(data.random(n), large, data.uniform(2, 3, n), **options)
        else:  # compiled, addcdiv stores its quotient in float16, so that has to fit
            divisors = data.uniform(0.35, 0.5, n) if data.eager else data.uniform(1, 2, n)
            yield op(data.random(n), large, divisors, **options)


@check(DIV, RECIPROCAL, POW, ADDCMUL, ADDCDIV, dtypes=FLOATS, basis="IEEE 754, and C99 for pow")
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """Zeros of both signs, infinities and NaN give the standard results in every combination."""
    for n in data.lengths(ONE):
        sample = ordinary(op, data, n)
        for operands in data.crossed(SPECIAL_VALUES, len(sample.args), n):
            yield op(*operands, **sample.kwargs)


@check(DIV, RECIPROCAL, dtypes=FLOATS)
def subnormals(op: Operator, data: InputGenerator) -> Samples:
    """Subnormal operands and results keep their value."""
    dtype = data.dtype
    for n in data.lengths(ONE):
        small = data.tensor(data.rng.integers(4, 8, n) * (dtype.smallest_normal / 8), (n,))
        if op is DIV:
            yield among_subnormals(op(small, data.full(2.0**-6, n)))
            yield among_subnormals(op(small * 8, data.full(8, n)))
            yield among_subnormals(op(small * 8, small * 2.0**-4))
        else:
            yield among_subnormals(op(small))


@check(LERP, FOREACH_LERP)
def scalar_weights(op: Operator, data: InputGenerator) -> Samples:
    """A Python weight is right on either side of 0.5, and outside [0, 1]."""
    for n in data.lengths(FEW if data.eager else ONE):
        for weight in WEIGHTS if data.eager else WEIGHTS[:2]:
            yield interpolation(op, data.random(n), data.random(n), weight)


def interpolation(op: Operator, start: Operand, end: Operand, weight: Operand | float) -> Sample:
    """Return a sample of lerp, or of _foreach_lerp on lists of one tensor."""
    if op is LERP:
        return op(start, end, weight)
    return op([start], [end], [weight] if isinstance(weight, Operand) else weight)


@check(LERP, FOREACH_LERP, dtypes=(FLOAT32, FLOAT64), modes=STATIC, basis=_DECLARED_FORMULA)
def form_with_scalar(op: Operator, data: InputGenerator) -> Samples:
    """With a Python weight, lerp matches the formula that the profile declares, bit for bit."""
    for weight in WEIGHTS[:3]:
        sample = interpolation(op, data.random(67), data.random(67), weight)
        yield sample.judged_by(lerp_forms.lerp if op is LERP else lerp_forms.foreach_lerp)


@check(LERP, FOREACH_LERP, dtypes=(FLOAT32, FLOAT64), modes=STATIC, basis=_DECLARED_FORMULA)
def form_with_tensor(op: Operator, data: InputGenerator) -> Samples:
    """With tensor weights, lerp matches the formula that the profile declares, bit for bit."""
    for weights in (data.uniform(-1, 2, 67), data.full(0.5, 67), data.full(-0.5, 67)):
        sample = interpolation(op, data.random(67), data.random(67), weights)
        yield sample.judged_by(lerp_forms.lerp if op is LERP else lerp_forms.foreach_lerp)


@check(LERP, FOREACH_LERP)
def end_points(op: Operator, data: InputGenerator) -> Samples:
    """Weight 0 gives start exactly. Weight 1 gives end exactly, unless the formula is one-sided."""
    reference = lerp_forms.at_end_points
    for n in data.lengths(ONE):
        start, end = data.random(n) * 1000, data.nonzero(n) * 0.001
        weights: list[Operand | float] = [data.tensor(data.rng.integers(0, 2, n), (n,))]
        if data.eager:
            weights += [0.0, 1.0, 1]
        for weight in weights:
            yield interpolation(op, start, end, weight).judged_by(reference)
            yield interpolation(op, end, start, weight).judged_by(reference)


@check(FOREACH_LERP, modes=EAGER)
def lists(op: Operator, data: InputGenerator) -> Samples:
    """Every tensor of a list gets its own weight, also in lists of hundreds or with empty ones."""
    for sizes in ([67, 0, 1, 70_001, 4099], [size % 11 for size in range(400)]):
        starts, ends, weights = ([data.random(n) for n in sizes] for _ in range(3))
        for weight in (0.3, 0.7, weights, data.rng.uniform(-1, 2, len(sizes)).tolist()):
            yield op(starts, ends, weight)
            yield op(starts, ends, weight).in_place()
    starts, ends = ([data.random(5, 19), data.random(3, 4)] for _ in range(2))
    yield from every_layout(op(starts, ends, 0.7))
    yield from every_form(op(starts, ends, 0.3))


@check(DIV, dtypes=NUMBERS, modes=STATIC)
def rounding_modes(op: Operator, data: InputGenerator) -> Samples:
    """floor and trunc division are right for every pair of signs, and for exact multiples."""
    for n in data.lengths(FEW if data.eager else ONE):
        divisors = data.rng.integers(1, 12, n) * (data.signs(n) if data.dtype.limits[0] else 1)
        x = data.tensor(data.rng.integers(max(data.dtype.limits[0], -100), 100, n))
        x = x.put(np.s_[::3], np.abs(divisors[::3]) * 7)
        if not data.dtype.is_float:  # a value that would not survive a conversion to float
            x = x.put(-1, data.dtype.limits[1] - 1)
        for mode in ("floor", "trunc"):
            yield op(x, data.tensor(divisors), rounding_mode=mode)
            if data.eager:
                yield op(x, 7, rounding_mode=mode)


@check(DIV, dtypes=(FLOAT32, FLOAT64), modes=STATIC, basis="floor division is Python's //")
def nearly_whole_quotients(op: Operator, data: InputGenerator) -> Samples:
    """Floor division floors the exact quotient, even if the rounded quotient is a whole number."""
    for n in data.lengths(ONE):
        divisors = data.nonzero(n) * 0.1
        yield op(divisors * data.rng.integers(1, 100, n), divisors, rounding_mode="floor")


@check(DIV, POW, ADDCMUL, ADDCDIV, dtypes=FLOATS, modes=STATIC)
def scalars(op: Operator, data: InputGenerator) -> Samples:
    """A Python int or float operand keeps the precision of the accumulator's dtype."""
    every = (3, -0.5, 2, 2.0, 0.5, -1, -2, 1.7, -2.3, 1, 0, 5)
    for n in data.lengths(FEW if data.eager else ONE, most=129):
        for scalar in every if data.eager else every[:2]:
            sample = ordinary(op, data, n)
            if op is POW:
                yield op(data.nonzero(n) * 3, scalar)
                if data.eager and scalar in (2, 0.5, 3):
                    yield op(scalar, data.random(n))
            elif op is DIV:
                yield op(sample.args[0], scalar)
            else:
                yield sample.changing(value=scalar)


@check(
    LERP,
    DIV,
    POW,
    ADDCMUL,
    ADDCDIV,
    dtypes=[FLOAT32],
    modes=[Mode.DYNAMIC],
    sharing=GraphSharing.CHECK,
)
def changing_scalars(op: Operator, data: InputGenerator) -> Samples:
    """Each call uses its own scalar, not one that an earlier call left in the graph."""
    for scalar in map(DynamicScalar, (0.25, 0.75, 1.5, 2.5, 0.25)):
        sample = ordinary(op, data, 19)
        yield sample.changing(value=scalar) if sample.kwargs else op(*sample.args[:-1], scalar)


@check(*OPS, dtypes=FLOATS, modes=[Mode.COMPILED, Mode.DYNAMIC], basis="the profile's promise")
def parity(op: Operator, data: InputGenerator) -> Samples:
    """Where the profile promises it, a compiled result equals the eager one bit for bit."""
    for n in data.lengths(ONE):
        for _ in range(4):
            yield ordinary(op, data, n).beside_eager()


@check(*OPS, modes=STATIC)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """Operands may have any layout, and they broadcast."""
    sample = ordinary(op, data, 3, 5, 19)
    yield from every_layout(sample, data.layouts, singly=data.eager)
    if data.eager and op is not RECIPROCAL:
        for shape in ((19,), (5, 1), ()):
            yield op(*sample.args[:-1], ordinary(op, data, *shape).args[-1], **sample.kwargs)


@check(*OPS, dtypes=FLOATS, modes=STATIC)
def forms(op: Operator, data: InputGenerator) -> Samples:
    """In-place and out= calls give the same result, and write only their targets."""
    yield from every_form(ordinary(op, data, 3, 5, 19), data.targets)
    if data.eager and op is not RECIPROCAL:  # one tensor as the target and as an operand
        sample = ordinary(op, data, 67)
        yield op(sample.args[0], *sample.args[1:-1], sample.args[0], **sample.kwargs).in_place()
