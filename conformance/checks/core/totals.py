"""Checks of sum and mean."""

from __future__ import annotations

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.numerics.dtypes import BFLOAT16, BOOL, EVERY_DTYPE, FLOAT16, FLOAT32, FLOATS
from conformance.numerics.references import reductions
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import ONE
from conformance.samples.patterns import cancelling
from conformance.samples.ranges import among_subnormals
from conformance.samples.sample import Operator
from conformance.samples.variants import every_form, every_layout

SUM = Operator("sum", torch.sum, reductions.total, EVERY_DTYPE, takes_out=True)
MEAN = Operator("mean", torch.mean, reductions.mean, takes_out=True)

ROWS = 3


@check(SUM, MEAN)
def every_shape(op: Operator, data: InputGenerator) -> Samples:
    """Each element counts once, on data that add up exactly in any order."""
    for reduction in data.reductions():
        rows = cancelling(data.rng, reduction.rows, reduction.length)
        if data.dtype is BOOL:  # make both ends True, so that a dropped head or tail shows
            rows[:, [0, -1]] = 1
            rows = rows > 0
        yield op(data.arranged(rows, reduction), **reduction.along)


@check(SUM, MEAN, dtypes=FLOATS, basis="PyTorch adds 16-bit floats up in float32")
def accumulator(op: Operator, data: InputGenerator) -> Samples:
    """No partial sum is rounded to a type narrower than the accumulator."""
    dtype = data.dtype
    for n in data.lengths(least=8):
        # The huge first and last elements cancel. Only a full-precision accumulator keeps the ones
        # between them.
        tower = 2.0 ** min(dtype.accumulator.digits - 3, dtype.max_exponent)
        x = data.full(1, ROWS, n).put(np.s_[:, 0], tower).put(np.s_[:, -1], -tower)
        yield op(x, dim=1)
        if dtype is FLOAT16:  # a partial sum overflows float16, and so does the first row's total
            yield op(data.full(2.0**15, ROWS, n).put(np.s_[1:, n // 2 :], -(2.0**15)), dim=1)
        if data.eager:
            yield op(x.transpose(), dim=0)
            yield op(data.tensor(x.values[0]))
            typical = reductions.typical_error(op.reference)
            yield op(data.random(64, n), dim=1).judged_by(typical)


@check(SUM, MEAN)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Sums are right across the dtype's range. Integers add up in int64, never through a float."""
    for n in data.lengths():
        if data.dtype.is_float:
            for three in data.scales().reshape(-1, ROWS, 1):
                yield op((data.random(ROWS, n) + 0.75) * three, dim=1)
        else:
            lowest, highest = (max(min(int(end), 2**50), -(2**50)) for end in data.dtype.limits)
            rows = np.array([[highest], [lowest], [highest]]) - data.rng.integers(0, 2, (1, n))
            rows[0] = highest  # overflows a narrow partial sum
            yield op(data.tensor(np.maximum(rows, lowest), (ROWS, n)), dim=1)


@check(SUM, MEAN, dtypes=FLOATS)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """An infinity propagates, opposite infinities give NaN, and other rows are unaffected."""
    for n in data.lengths():
        for head, tail in ((np.inf, 1), (1, -np.inf), (np.inf, -np.inf), (1, np.nan)):
            yield op(data.random(ROWS, n).put((1, [0, n - 1]), [head, tail]), dim=1)


@check(SUM, dtypes=FLOATS)
def subnormals(op: Operator, data: InputGenerator) -> Samples:
    """Subnormal numbers add up correctly."""
    for n in data.lengths(ONE):
        rows = cancelling(data.rng, ROWS, n) * float(data.dtype.smallest_subnormal)
        yield among_subnormals(op(data.tensor(rows, (ROWS, n)), dim=1))


@check(SUM, MEAN, modes=EAGER)
def arguments(op: Operator, data: InputGenerator) -> Samples:
    """dim, keepdim, dtype and out= are honoured, and an empty sum is 0."""
    x = data.tensor(cancelling(data.rng, 4 * 19, 35), (4, 19, 35))
    for dim in (0, -2, (0, 2), (-1, 1), (0, 1, 2)):
        yield op(x, dim=dim, keepdim=True)
    yield from every_form(op(x, dim=1))
    if data.dtype in (FLOAT16, BFLOAT16) or not data.dtype.is_float:
        yield op(data.random(ROWS, 1025), dim=1, dtype=FLOAT32)
    if op is SUM:
        yield op(data.random(ROWS, 0), dim=1)


@check(SUM, MEAN, modes=STATIC)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """The input may have any layout, and the memory between its elements is not read."""
    for n in data.lengths(ONE):
        x = data.tensor(cancelling(data.rng, 15, n), (3, 5, n))
        for along in ({}, {"dim": 1}, {"dim": -1}) if data.eager else ({"dim": 1},):
            yield from every_layout(op(x, **along), data.layouts)
