"""Checks of vector norms, and of the operators that rescale rows to a maximum norm.

A row is called long if its norm is above max_norm, and short otherwise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from conformance.checks.kinds.samples import EAGER, STATIC, GraphSharing, Samples, check
from conformance.model import Mode
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, Array
from conformance.numerics.operand import Operand
from conformance.numerics.references import norms
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import ONE, SWEEP
from conformance.samples.patterns import spikes
from conformance.samples.ranges import with_squares_out_of_range
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import every_form, every_layout


def clip_grad_norm_(grads: list[torch.Tensor], max_norm: float, **options: Any) -> torch.Tensor:
    parameters = [torch.empty_like(grad) for grad in grads]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad
    return torch.nn.utils.clip_grad_norm_(parameters, max_norm, **options)


def embedding_module(indices: torch.Tensor, weight: torch.Tensor, **options: Any) -> torch.Tensor:
    return torch.nn.Embedding.from_pretrained(weight, freeze=False, **options)(indices)


RENORM = Operator(
    "renorm", torch.renorm, norms.renorm, in_place=torch.Tensor.renorm_, takes_out=True
)
EMBEDDING = Operator("nn.functional.embedding", F.embedding, norms.embedding, writes=(1,))
BAG = Operator("nn.functional.embedding_bag", F.embedding_bag, norms.embedding_bag, writes=(1,))
NORMALIZE = Operator("nn.functional.normalize", F.normalize, norms.normalize, takes_out=True)
NORM = Operator("linalg.vector_norm", torch.linalg.vector_norm, norms.vector_norm, takes_out=True)
CLIP = Operator("nn.utils.clip_grad_norm_", clip_grad_norm_, norms.clip_grad_norm, writes=(0,))

ROWS = 5
LOOKED_UP = [[3, 0, 3, 3], [1, 2, 1, 2]]  # rows are looked up unequally often, and row 4 never


def on_rows(
    op: Operator, data: InputGenerator, x: Operand, p: float = 2, max_norm: float = 1.5
) -> Sample:
    """Return the sample in which the operator takes the p-norm of each row of x."""
    if op is RENORM:
        return op(x, p, 0, max_norm)
    if op is NORM:
        return op(x, p, dim=1)
    if op is NORMALIZE:
        return op(x, p=p, dim=1)
    return op(data.indices(LOOKED_UP), x, max_norm=max_norm, norm_type=float(p))


def mixed_rows(data: InputGenerator, n: int, rows: int = ROWS) -> Operand:
    """Return rows of which row 1 has a small norm for every p >= 1, and the others larger ones."""
    scales = np.resize([2, 1 / (4 * n), 0.9, 3, 1.7], (rows, 1))
    return data.nonzero(rows, n) * scales


def _with_shortfall(sample: Sample, max_norm: float) -> Sample:
    """Also record by what fraction the rescaled norm of row 2 falls short of max_norm.

    Row 2 of the input must have a norm above max_norm.
    """
    per_convention = sample.expectation()
    p = sample.kwargs.get("norm_type") or sample.args[1]

    def curve(outputs: Sequence[Array]) -> dict[float, float]:
        shortfall = 1 - np.linalg.norm(outputs[-1][2].astype(np.float64) / max_norm, p)
        return {max_norm: float(f"{shortfall:.4g}")} if np.isfinite(shortfall) else {}

    return sample.judged_by(lambda *args, **kwargs: replace(per_convention, curve=curve))


@check(RENORM, EMBEDDING, BAG)
def epsilon(op: Operator, data: InputGenerator) -> Samples:
    """A long row comes out with the norm max_norm, however small that is.

    This catches an epsilon in the divisor, as in x * max_norm / (norm + 1e-7).
    """
    dtype = data.dtype
    # At the first max_norm, an epsilon in the divisor is plain to see and its value can be
    # estimated.
    limits = [2.0**-20 if dtype is FLOAT16 else 2.0**-24, 4 * dtype.smallest_normal]
    if data.eager:
        limits += [2.0**-k for k in (*range(-10, 15), *range(16, 31, 2), 42, 60, 100, 500, 1000)]
    for n in data.lengths(ONE):
        for max_norm in limits[: 1 if data.mode is Mode.DYNAMIC else None]:
            if max_norm < 16 * dtype.smallest_subnormal:
                continue
            # A row of 3 and -4 has an exact norm, so only the scaling is judged.
            rows = data.full(0, ROWS, n).put(np.s_[:, [0, -1]], [3, -4])
            rows = rows * (max_norm * np.array([[0.5], [0.125], [1], [2], [4]]))
            squares_fit = max_norm**2 > 2**24 * dtype.accumulator.smallest_normal
            sample = on_rows(op, data, rows, 2 if squares_fit else 1, max_norm)
            yield _with_shortfall(sample, max_norm)


@check(RENORM, EMBEDDING, modes=EAGER)
def boundary(op: Operator, data: InputGenerator) -> Samples:
    """A row of zeros, or of norm exactly max_norm, is unchanged. One just above it shrinks."""
    for max_norm in (2.0**-12, 1.0, 48.0):
        heights = np.array([[1], [0], [1 - data.dtype.eps], [1 + 32 * data.dtype.eps], [1]])
        rows = data.full(0, ROWS, 9).put(np.s_[:, 4], -heights[:, 0]) * max_norm
        yield on_rows(op, data, rows, 1, max_norm)
    if op is RENORM:
        yield op(data.random(ROWS, 9), 2, 0, 0.0)


@check(RENORM, EMBEDDING, NORMALIZE, NORM)
def every_length(op: Operator, data: InputGenerator) -> Samples:
    """The head, the tail and the block edges of a row all count towards its norm."""
    for n in data.lengths(SWEEP, most=50_000):
        yield on_rows(op, data, data.tensor(spikes(data.rng, ROWS, n), (ROWS, n)))
        if n in SWEEP.eager or not data.eager:
            yield on_rows(op, data, mixed_rows(data, n))


@check(NORM, modes=EAGER)
def every_shape(op: Operator, data: InputGenerator) -> Samples:
    """Inner, outer and whole reductions count each element once."""
    for reduction in data.reductions():
        x = data.arranged(spikes(data.rng, reduction.rows, reduction.length), reduction)
        yield op(x, **reduction.along)


@check(RENORM, EMBEDDING, BAG, NORMALIZE, NORM, modes=STATIC)
def orders(op: Operator, data: InputGenerator) -> Samples:
    """The norm is right for every order p. With p < 0, a stray 0 from a masked tail shows."""
    every = (1, 3, 1.5, np.inf, *((0.5, 0, -1, -2.5, -np.inf) if op is NORM else ()))
    for n in data.lengths(ONE if not data.eager else SWEEP, most=130):
        for p in every if data.eager else (-1, np.inf) if op is NORM else (3,):
            yield on_rows(op, data, mixed_rows(data, n), p)


@check(RENORM, NORMALIZE, NORM, modes=STATIC)
def dims(op: Operator, data: InputGenerator) -> Samples:
    """The dim is honoured, counted from either end."""
    x = data.random(4, 19, 35) * data.uniform(0, 0.3, 1, 19, 1).values
    for dim in (0, 1, 2, -1, -2) if data.eager else (-2,):
        if op is RENORM:
            yield op(x, 2, dim, 1.5)
        elif op is NORMALIZE:
            yield op(x, dim=dim)
        else:
            yield op(x, dim=(0, dim % 2 + 1), keepdim=dim < 0)
    if op is NORM and data.eager and data.dtype.accumulator is FLOAT32:
        yield op(x, dim=1, dtype=FLOAT32)


@check(RENORM, EMBEDDING, NORMALIZE, NORM)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Rows are right across the dtype's range, also where float16 cannot hold their squares."""
    for n in data.lengths(ONE):
        for scale in data.scales(power=2):
            yield on_rows(op, data, data.nonzero(ROWS, n) * (scale / 2))


@check(NORM, dtypes=(BFLOAT16, FLOAT32, FLOAT64))
def squares_out_of_range(op: Operator, data: InputGenerator) -> Samples:
    """A norm that the dtype can hold is right, even if the squares overflow or underflow."""
    far = 2.0 ** (data.dtype.max_exponent * 3 // 4)
    for n in data.lengths(ONE):
        for factor in (far, 1 / far):
            yield with_squares_out_of_range(
                on_rows(op, data, data.nonzero(ROWS, n)), factor, degree=1
            )


@check(NORMALIZE, NORM)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """An infinity or a NaN affects its own row and no other."""
    for n in data.lengths():
        for special in (np.inf, -np.inf, np.nan):
            x = data.nonzero(ROWS, n).put(([0, 2, 3], [0, n // 2, n - 1]), special)
            for p in (2, 1, np.inf) if data.eager else (2,):
                yield on_rows(op, data, x, p)


@check(NORMALIZE)
def rows_below_eps(op: Operator, data: InputGenerator) -> Samples:
    """A row whose norm is below eps is divided by eps, so a row of zeros stays zero."""
    for n in data.lengths(ONE):
        x = data.nonzero(ROWS, n).put(0, 0)
        yield on_rows(op, data, x)
        if data.dtype is not FLOAT16:
            yield on_rows(op, data, x * np.array([[1], [1e-16], [1e-14], [1e-12], [1e-10]]))
        if data.eager:
            yield op(x * np.array([[1], [0.01], [0.1], [1], [0.001]]), eps=0.375)


@check(RENORM, EMBEDDING, BAG, NORMALIZE, NORM, modes=STATIC)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """Operands may have any layout, and the memory around them stays untouched."""
    for n in data.lengths(ONE):
        yield from every_layout(on_rows(op, data, mixed_rows(data, n)), data.layouts)


@check(RENORM, NORMALIZE, NORM, modes=STATIC)
def forms(op: Operator, data: InputGenerator) -> Samples:
    """In-place and out= calls give the same result, and write only their targets."""
    for n in data.lengths(ONE):
        yield from every_form(on_rows(op, data, mixed_rows(data, n)), data.targets)


@check(RENORM, basis="the derivative of x * max_norm / norm(x)", sharing=GraphSharing.CHECK)
def gradient(op: Operator, data: InputGenerator) -> Samples:
    """A rescaled row's gradient is projected and scaled, and any other row's passes through."""
    # Autograd's own formula adds 1e-7 to the norm, which no backend can change. At this scale that
    # is negligible.
    scale = {FLOAT16: 1.0, FLOAT64: 2.0**40}.get(data.dtype, 2.0**10)
    for n in data.lengths(ONE):
        for p, dim in ((2, 0), (1, 0), (3, 0), (2, 1)) if data.eager else ((2, 0),):
            x, grad_output = mixed_rows(data, n) * scale, data.random(ROWS, n)
            if dim == 1:
                x, grad_output = x.transpose(), grad_output.transpose()
            yield op(x, p, dim, 1.5 * scale).backward(grad_output).judged_by(norms.renorm_gradient)


@check(EMBEDDING, modes=EAGER)
def lookups(op: Operator, data: InputGenerator) -> Samples:
    """Each row that is looked up is rescaled once, however often it occurs, and no other is."""
    module = replace(op, function=embedding_module)
    for rows, count, width in ((7, 1, 3), (40, 33, 16), (300, 1025, 67), (2100, 5000, 9)):
        weight = mixed_rows(data, width, rows)
        skewed = (data.rng.random(count) ** 3 * rows).astype(np.int64)
        indices = data.indices(skewed).put(-1, rows - 1)
        yield op(indices, weight, max_norm=1.5)
        yield op(Operand.of(indices.values, INT32), weight, max_norm=0.75, norm_type=1.0)
        yield op(indices, weight, max_norm=1.5, padding_idx=rows - 1)
        yield module(indices.reshape(1, count), weight, max_norm=1.25, norm_type=4.0)


@check(EMBEDDING, BAG, modes=EAGER)
def batches(op: Operator, data: InputGenerator) -> Samples:
    """A row that every sequence of a batch looks up is still rescaled only once."""
    for width in (67, 20_011):
        indices = data.indices(data.rng.permuted(np.tile([0, 1, 3], (40, 1)), axis=1))
        yield op(indices, mixed_rows(data, width), max_norm=1.5)


@check(BAG)
def bags(op: Operator, data: InputGenerator) -> Samples:
    """Every mode pools the rescaled rows, over bags of unequal sizes and an empty one."""
    indices = data.indices([7, 0, 7, 7, 2, 1, 5, 3, 3, 9, 0, 6])
    offsets = data.indices([0, 1, 4, 4, 9])
    for n in data.lengths(ONE if not data.eager else SWEEP, most=260):
        # All negative, so that a maximum that starts from 0 shows.
        weight = data.tensor(-np.abs(mixed_rows(data, n, 11).values), (11, n))
        for mode in ("sum", "mean", "max"):
            yield op(indices, weight, offsets, max_norm=1.5, mode=mode)
            if data.eager and n in (3, 16, 67):
                closed = data.indices([*offsets.values, 12])
                yield op(indices, weight, closed, max_norm=2.5, mode=mode, include_last_offset=True)
                yield op(indices, weight, offsets, max_norm=1.5, mode=mode, padding_idx=7)
        if data.eager:
            scaling = data.nonzero(12)
            yield op(indices, weight, offsets, max_norm=1.5, mode="sum", per_sample_weights=scaling)


@check(CLIP)
def clipping(op: Operator, data: InputGenerator) -> Samples:
    """Gradients are scaled by their total norm, which is returned. Below max_norm none changes."""
    for n in data.lengths(most=1025):
        grads = [data.nonzero(n), data.nonzero(3, 5), data.nonzero(2, n)]
        for scale in (1, 2.0**-9):
            yield op([grad * scale for grad in grads], 1.5)
        if data.eager:
            yield op([grad * 2.0**-12 for grad in grads], 2.0**-13)
            for p, foreach in ((1.0, None), (np.inf, None), (3.0, None), (2.0, False)):
                yield op(grads, 0.75, norm_type=p, foreach=foreach)
            yield op([grads[0].put(-1, np.nan), grads[1]], 1.5)
    if data.eager:
        yield from every_layout(op([data.nonzero(5, 19), data.nonzero(3)], 1.5))
        yield op([data.nonzero(size % 7) for size in range(300)], 1.5)
        yield op([data.tensor(spikes(data.rng, 1, 200_003)), data.nonzero(3)], 1.5)
