"""Checks of scaled dot-product attention."""

from __future__ import annotations

from typing import Any

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import (
    Compilation,
    Gradients,
    Sizes,
    SizeSweep,
)
from conformance.numerics.dtypes import BOOL, FLOATS
from conformance.numerics.operand import Operand
from conformance.numerics.references.products import attention
from conformance.opinfo.database import operator
from conformance.opinfo.oracle import gradient
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BEYOND_A_GRID, edges
from conformance.samples.sample import Operator, Sample

ATTENTION = operator("nn.functional.scaled_dot_product_attention", attention)
# Fused kernels support some of these sizes, pad others, and leave the rest to the math path.
HEAD_SIZES = (1, 8, 16, 20, 32, 40, 64, 72, 80, 96, 128, 160, 256, 264)


def call(
    data: InputGenerator,
    queries: int,
    keys: int,
    size: int = 16,
    heads: int = 2,
    groups: int = 0,
    **options: Any,
) -> Sample:
    """Return a sample in which a missing or a stray key changes the result.

    Every score is far below 0, so a stray key of zeros would dominate the softmax. The first key,
    the last and one at a block edge carry most of the weight. `size` is the head size, and `groups`
    the number of key and value heads if it differs from `heads`.
    """
    query = (data.random(1, heads, queries, size) * 0.5).put((..., 0), np.sqrt(size))
    key = (data.random(1, groups or heads, keys, size) * 0.5).put((..., 0), -14)
    key = key.put((..., [0, keys - 1, data.choice(edges(keys).tolist())], 0), -14 + np.log(keys))
    return ATTENTION(query, key, data.random(1, groups or heads, keys, size), **options)


def allowed(data: InputGenerator, queries: int, keys: int) -> Operand:
    """Return a boolean mask. Every row allows a key, and some allow only the first or the last."""
    mask = data.rng.random((queries, keys)) < 0.6
    mask[::3], mask[1::4] = False, False
    mask[::2, -1], mask[1::2, 0] = True, True
    return Operand.of(mask, BOOL, (queries, keys))


def lengths(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples with n keys or n queries: plain, causal, masked and with grouped queries."""
    yield call(data, 5, n)
    yield call(data, n, 19, is_causal=True, scale=0.3)
    yield call(data, 5, n, attn_mask=allowed(data, 5, n))
    bias = data.random(5, n).put(~allowed(data, 5, n).values, -np.inf)
    yield call(data, 5, n, attn_mask=bias, scale=0.3)
    yield call(data, 7, n, heads=6, groups=2, enable_gqa=True, is_causal=True)
    if n <= 300:
        yield call(data, n, n, size=64, is_causal=True)
        yield call(data, 1, n, size=64, heads=4, groups=2, enable_gqa=True)


def many_heads(op: Operator, data: InputGenerator) -> Samples:
    for shape in ((BEYOND_A_GRID, 1), (1, BEYOND_A_GRID)):
        yield op(*(data.random(*shape, n, 8) for n in (1, 2, 2)))


size_sweep.register(
    "attention",
    [
        SizeSweep(
            ATTENTION,
            lengths,
            sizes=Sizes(largest=4099, samples_per_ordinary_size=2),
            gradients=Gradients(of_operands=(0, 1, 2)),
            compilation=Compilation(samples=2, views_as_operands=False),
            expanded_operands=False,
            build_long_axes=many_heads,
        )
    ],
)


@check(ATTENTION, dtypes=FLOATS, modes=EAGER)
def head_sizes(op: Operator, data: InputGenerator) -> Samples:
    """Results and gradients are right at every head size, and value's head size may differ."""
    for size in HEAD_SIZES:
        sample = call(data, 19, 35, size, is_causal=size % 16 == 0)
        yield from (sample, gradient(sample, data, grad_inputs=(0, 1, 2)))
        yield op(*sample.args[:2], data.random(1, 2, 35, 24), **sample.kwargs)
    yield op(*(x.reshape(*x.shape[1:]) for x in call(data, 19, 35).args))
    yield op(*(data.random(3, 2, 19, 16) for _ in range(3)), attn_mask=data.random(3, 1, 1, 19))


@check(ATTENTION, dtypes=FLOATS, modes=EAGER)
def large_scores(op: Operator, data: InputGenerator) -> Samples:
    """Scores too large for exp, or for float16 itself, cause no overflow."""
    for keys in (5, 67, 257):
        for height in (40, -40, 300):
            query, key, value = call(data, 5, keys).args
            yield op(query.put((..., 0), height), key.put((..., 0), abs(height)), value)
        # The masked keys score far above the others, so that a kernel fails if it masks with a
        # large finite number instead of -inf.
        query, key, value = call(data, 5, keys).args
        query, key = (
            query.put((..., 0), 2048),
            key.put((..., 0), 0).put((..., slice(1, None), 0), 4096),
        )
        yield op(query, key, value, attn_mask=Operand.of(np.arange(keys)[None] == 0, BOOL))
        yield op(query, key.put((..., slice(5), 0), 0), value, is_causal=True)
        query, key, value = call(data, 5, keys).args
        yield op(query, key, value * 2.0 ** (data.dtype.max_exponent // 2 + 5))


@check(ATTENTION, dtypes=FLOATS, modes=EAGER)
def many_tiles(op: Operator, data: InputGenerator) -> Samples:
    """A mask applies in every tile of a large score matrix, where all keys weigh about the same."""
    for n in (259, 1031):
        query, key = (data.random(1, 2, n, 32) * 0.25 for _ in range(2))
        value = data.random(1, 2, n, 32) + np.linspace(-8, 8, n)[:, None]
        yield op(query, key, value, is_causal=True)
        yield op(query, key, value, attn_mask=allowed(data, n, n))
