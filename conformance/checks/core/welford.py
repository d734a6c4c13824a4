"""Checks of variances, and of the normalisation layers that are built on them."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from conformance.checks.kinds.samples import EAGER, STATIC, GraphSharing, Samples, check
from conformance.model import Mode
from conformance.numerics.dtypes import BFLOAT16, FLOAT32, FLOAT64
from conformance.numerics.operand import DynamicScalar, Operand
from conformance.numerics.references import moments
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import FEW, ONE, POWERS_OF_TWO, SWEEP
from conformance.samples.patterns import cancelling, raised_spikes
from conformance.samples.ranges import with_squares_out_of_range
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import every_form, every_layout


def layer_norm(x: torch.Tensor, dims: int = 1, **options: Any) -> torch.Tensor:
    return F.layer_norm(x, x.shape[-dims:], **options)


def rms_norm(x: torch.Tensor, dims: int = 1, **options: Any) -> torch.Tensor:
    return F.rms_norm(x, x.shape[-dims:], **options)


VAR = Operator("var", torch.var, moments.var, takes_out=True)
STD = Operator("std", torch.std, moments.std, takes_out=True)
VAR_MEAN = Operator("var_mean", torch.var_mean, moments.var_mean)
LAYER_NORM = Operator("nn.functional.layer_norm", layer_norm, moments.layer_norm)
GROUP_NORM = Operator("nn.functional.group_norm", F.group_norm, moments.group_norm)
BATCH_NORM = Operator("nn.functional.batch_norm", F.batch_norm, moments.batch_norm, writes=(1, 2))
RMS_NORM = Operator("nn.functional.rms_norm", rms_norm, moments.rms_norm)

VARIANCES = (VAR, STD, VAR_MEAN)
CENTRED_LAYERS = (LAYER_NORM, GROUP_NORM, BATCH_NORM)
LAYERS = (*CENTRED_LAYERS, RMS_NORM)

ROWS = 3


def on_rows(op: Operator, x: Operand, **options: Any) -> Sample:
    """Return the sample in which the operator takes the statistics of each row of x."""
    if op in VARIANCES:
        return op(x, dim=1, **options)
    if op is GROUP_NORM:
        return op(x.reshape(1, *x.shape), x.shape[0], **options)
    if op is BATCH_NORM:
        return op(x.reshape(1, *x.shape), None, None, training=True, **options)
    return op(x, **options)


@check(*VARIANCES)
def every_shape(op: Operator, data: InputGenerator) -> Samples:
    """The head, the tail and the block edges count once, in inner, outer and whole reductions."""
    for reduction in data.reductions(least=2):
        rows = raised_spikes(data.rng, reduction.rows, reduction.length)
        yield op(data.arranged(rows, reduction), **reduction.along)


@check(*LAYERS)
def every_length(op: Operator, data: InputGenerator) -> Samples:
    """The head, the tail and the block edges of a row all count towards its statistics."""
    for n in data.lengths(SWEEP, least=2, most=None if data.dtype is FLOAT32 else 50_000):
        yield on_rows(op, data.tensor(raised_spikes(data.rng, ROWS, n), (ROWS, n)))
    if data.eager:
        yield on_rows(op, data.tensor(raised_spikes(data.rng, 2, 100_003)))
        yield on_rows(op, data.random(70_001, 4) if op is not BATCH_NORM else data.random(1031, 9))


@check(*VARIANCES, *LAYERS)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Rows are right across the dtype's range, also where float16 cannot hold their squares."""
    for n in data.lengths():
        for three in data.scales(power=2).reshape(-1, ROWS, 1):
            yield on_rows(op, (data.random(ROWS, n) + 0.75) * three)


@check(*VARIANCES, *CENTRED_LAYERS)
def large_offsets(op: Operator, data: InputGenerator) -> Samples:
    """The variance is right when the mean is far above the spread, where E[x^2] - E[x]^2 fails."""
    digits = min(data.dtype.digits - 5, data.dtype.accumulator.digits // 2 + 1)
    for n in data.lengths():
        # The largest offset at which a row still adds up exactly.
        offset = 2.0 ** min(digits, data.dtype.accumulator.digits - 1 - int(n).bit_length())
        rows = np.sign(cancelling(data.rng, ROWS, n)) + offset * np.array([[1], [-1], [0.5]])
        yield on_rows(op, data.tensor(rows, (ROWS, n)))
        yield on_rows(op, data.random(ROWS, n) + 1.22 * 2.0**digits)


@check(*VARIANCES, *CENTRED_LAYERS)
def constant_rows(op: Operator, data: InputGenerator) -> Samples:
    """A constant row has a variance of 0, and normalises to zeros."""
    for n in data.lengths(POWERS_OF_TWO):
        x = data.full(np.array([[3], [-2047], [0]]), ROWS, n)
        sample = on_rows(op, x)
        yield sample if op in VARIANCES else sample.judged_by(moments.normalised_constant)


@check(VAR, STD, LAYER_NORM, dtypes=(BFLOAT16, FLOAT32, FLOAT64))
def squares_out_of_range(op: Operator, data: InputGenerator) -> Samples:
    """A result that the dtype can hold is right, even if the squares overflow or underflow."""
    top = data.dtype.max_exponent
    for n in data.lengths(ONE):
        x = data.tensor(data.signs(ROWS, n), (ROWS, n))
        if op is VAR:  # each square fits, and their sum does not
            yield with_squares_out_of_range(on_rows(op, x), 2.0 ** (top // 2), degree=2)
        elif op is STD:
            for power in (top * 3 // 4, -top * 3 // 4):
                yield with_squares_out_of_range(on_rows(op, x), 2.0**power, degree=1)
        else:
            yield with_squares_out_of_range(on_rows(op, x * 2.0**30), 2.0 ** (top // 2), degree=0)


@check(*VARIANCES, *LAYERS)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """A row with an infinity or a NaN never has a finite variance, and affects no other row."""
    for n in data.lengths():
        for special, at in ((np.inf, 0), (-np.inf, n - 1), (np.nan, n // 2), (np.inf, np.s_[:])):
            yield on_rows(op, data.random(ROWS, n).put((1, at), special))


@check(
    VAR_MEAN,
    dtypes=(FLOAT32, FLOAT64),
    modes=STATIC,
    basis="the convention that the profile declares",
)
def combine(op: Operator, data: InputGenerator) -> Samples:
    """Welford's step combines two equal infinite means in the way that the profile declares."""
    x = data.random(ROWS, 16).put(0, np.inf).put(2, -np.inf)
    yield on_rows(op, x).judged_by(moments.var_mean_of_infinities)


@check(*VARIANCES, modes=STATIC)
def arguments(op: Operator, data: InputGenerator) -> Samples:
    """correction, keepdim and several dims are honoured."""
    x = data.random(3, 5, 7) + 0.75
    yield op(x, dim=(0, -1), correction=2.5, keepdim=True)
    if data.eager:
        for correction in (0, 2, -1):
            yield op(x, dim=-2, correction=correction)
            yield op(x, correction=correction)
        yield op(data.random(ROWS, 1), dim=1, correction=0)
        yield op(data.random(ROWS, 1), dim=1)


def with_parameters(op: Operator, data: InputGenerator, n: int, eps: float = 0.375) -> Sample:
    """Return a sample of the layer with no optional argument at its default."""
    x = (data.random(2, 6, n) + data.random(1, 6, 1).values) * 0.75
    size = n if op in (LAYER_NORM, RMS_NORM) else 6
    options = {"weight": data.nonzero(size), "bias": data.random(size), "eps": eps}
    if op is RMS_NORM:
        del options["bias"]
    if op is BATCH_NORM:
        running = data.random(6), data.uniform(0.5, 2, 6)
        return op(x, *running, training=True, momentum=0.3, **options)
    return op(x, 2, **options) if op is GROUP_NORM else op(x, **options)


@check(*LAYERS)
def parameters(op: Operator, data: InputGenerator) -> Samples:
    """weight, bias, eps, the groups and the running statistics are honoured."""
    for n in data.lengths(FEW if data.eager else ONE):
        sample = with_parameters(op, data, n)
        yield sample
        if data.mode is not Mode.DYNAMIC:
            yield sample.changing(weight=None)
        if not data.eager:
            continue
        if op is not RMS_NORM:
            yield sample.changing(bias=None)
        if op is BATCH_NORM:
            yield sample.changing(training=False)
            yield op(data.random(n, 6), *sample.args[1:], **sample.kwargs)
        elif op is not GROUP_NORM:
            yield op(sample.args[0], dims=2)


@check(*LAYERS, modes=EAGER)
def eps_dominates(op: Operator, data: InputGenerator) -> Samples:
    """Where the variance is near eps or below it, eps is added unchanged under the square root."""
    for n in data.lengths(ONE):
        x = data.nonzero(ROWS, n) * np.array([[2.0**-6], [2.0**-9], [2.0**-12]])
        yield on_rows(op, x)
        yield on_rows(op, x, eps=2.0**-22)


@check(*LAYERS, dtypes=[FLOAT32], modes=[Mode.DYNAMIC], sharing=GraphSharing.CHECK)
def changing_eps(op: Operator, data: InputGenerator) -> Samples:
    """Each call uses its own eps, not one that an earlier call left in the graph."""
    for eps in (0.5, 2.5, 7.5, 20.5, 0.5):
        yield on_rows(op, data.random(ROWS, 19), eps=DynamicScalar(eps))


@check(*VARIANCES, *LAYERS, modes=STATIC)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """Operands may have any layout, and the memory around them stays untouched."""
    for n in data.lengths(ONE):
        sample = (
            op(data.random(2, 6, n), dim=1) if op in VARIANCES else with_parameters(op, data, n)
        )
        if op is BATCH_NORM:  # the running statistics have a check of their own
            sample = op(sample.args[0], None, None, **sample.kwargs)
        yield from every_layout(sample, data.layouts, singly=data.eager)
        if not data.eager:
            continue
        yield from every_form(sample)
        if op in VARIANCES:
            yield from every_layout(sample.changing(dim=None))
        elif op in (GROUP_NORM, BATCH_NORM):  # kernels have a separate path for images
            yield from every_layout(op(data.random(2, 6, 5, 7), *sample.args[1:], **sample.kwargs))


@check(BATCH_NORM, modes=EAGER)
def strided_statistics(op: Operator, data: InputGenerator) -> Samples:
    """Running statistics that are views of a larger tensor are updated too."""
    yield from every_layout(with_parameters(op, data, 19))
