"""The table of the operators that a transformer and a convolutional network need, with calls.

A young backend compiles a kernel for each shape, so all share a few. Each length is odd, and
leaves a tail after any block of a power of two.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from conformance.checks.core import arithmetic, extremes, max_norm, totals, welford
from conformance.checks.kinds.samples import Samples
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, FLOAT16, FLOATS, INT32, INT64, DType
from conformance.numerics.operand import Operand
from conformance.numerics.references import products
from conformance.numerics.tolerances import Bound
from conformance.opinfo.oracle import by_oracle
from conformance.samples.generator import InputGenerator
from conformance.samples.patterns import cancelling, raised_spikes, spikes
from conformance.samples.sample import Function, Operator

ROWS, WIDTH, WIDE = 5, 67, 4099
SHORT, LONG, TALL = (ROWS, WIDTH), (ROWS, WIDE), (WIDE, ROWS)
CHANNELS, TOKENS = 17, 129
IMAGES = (2, CHANNELS, 9, 11)
WITH_INTEGERS = (*FLOATS, INT32, INT64)

Calls = Callable[[Operator, InputGenerator], Samples]


@dataclass(frozen=True)
class Row:
    """An operator with its calls. The first call is also tried in other layouts, and compiled."""

    op: Operator
    calls: Calls
    differentiated: int = 1  # how many of the first calls also have their gradients checked
    without_gradient: str = ""  # a keyword argument for which PyTorch has none


def _on_the_cpu(
    name: str, bound: Bound = tolerances.normwise, dtypes: tuple[DType, ...] = FLOATS
) -> Operator:
    """Return torch's function of that name, with the CPU in float64 as its reference."""
    short_name = name.removeprefix("nn.functional.")
    function: Function = getattr(torch if name == short_name else F, short_name)
    in_place = getattr(torch.Tensor, f"{name}_", None)
    takes_out = name in ("add", "mul", "exp", "tanh", "sigmoid", "rsqrt", "mm", "addmm", "bmm")
    op = Operator(name, function, function, dtypes, in_place=in_place, takes_out=takes_out)
    return by_oracle(op, bound)


def _with_specials(x: Operand) -> Operand:
    """Put an infinity of each sign and a NaN of each sign in the body of a row and in its tail."""
    return x.put(np.s_[1, [0, 1, 2, 3, -4, -3, -2, -1]], [np.inf, -np.inf, np.nan, -np.nan] * 2)


def _mask(data: InputGenerator, *shape: int) -> Operand:
    return Operand.of(data.rng.random(shape) < 0.6, BOOL)


def _activation(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.nonzero(*SHORT) * 2)
    yield op(data.nonzero(*SHORT) * np.array([[2.0**-8], [1], [5], [30], [100]]))
    if op.name in ("tanh", "sigmoid", "exp", "nn.functional.relu"):
        yield op(_with_specials(data.random(*SHORT)))


def _gelu(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.nonzero(*SHORT) * 2, approximate="tanh")
    yield from _activation(op, data)


def _rsqrt(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.uniform(0.5, 2, *SHORT))
    yield op(data.uniform(0.5, 2, *SHORT) * data.scales(count=ROWS)[:, None])


def _binary(op: Operator, data: InputGenerator) -> Samples:
    options = {"alpha": 3} if op.name == "add" else {}
    yield op(data.nonzero(*SHORT), data.nonzero(WIDTH), **options)
    if data.dtype.is_float:
        scales = data.scales(power=2, count=ROWS)[:, None]
        yield op(data.nonzero(*SHORT) * scales, data.nonzero(*SHORT) * scales)
        yield op(_with_specials(data.nonzero(*SHORT)), 0.75)
    elif op.name == "div":  # more digits than a float has
        large = data.tensor(data.dtype.limits[1] - np.arange(WIDTH))
        yield op(large, data.nonzero(WIDTH), rounding_mode="floor")


def _pow(op: Operator, data: InputGenerator) -> Samples:
    if not data.dtype.is_float:
        yield op(data.whole(-1200, 1200, *SHORT), data.whole(0, 3, *SHORT))
    else:
        yield op(data.nonzero(*SHORT), 3)
        bases = data.uniform(0.5, 2, *SHORT) * data.scales(power=3, count=ROWS)[:, None]
        yield op(_with_specials(bases), data.uniform(1, 3, *SHORT).put(1, 0))


def _where(op: Operator, data: InputGenerator) -> Samples:
    x = data.random(*SHORT)
    yield op(_mask(data, *SHORT), x, data.random(WIDTH))
    if data.dtype.is_float:
        yield op(_mask(data, *SHORT), _with_specials(x), data.random(WIDTH))


def _masked_fill(op: Operator, data: InputGenerator) -> Samples:
    x, mask = data.random(*SHORT), _mask(data, *SHORT).put(1, True)
    yield op(x, mask, -np.inf if data.dtype.is_float else int(data.dtype.limits[1]) - 2)
    if data.dtype.is_float:
        yield op(_with_specials(x), mask, 0.5)


def _triu(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.random(*SHORT), 1)
    if data.dtype.is_float:
        yield op(_with_specials(data.random(*SHORT)), 1)


def _total(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.tensor(cancelling(data.rng, *LONG)), dim=1)
    yield op(data.tensor(cancelling(data.rng, *LONG)).transpose(), dim=0, keepdim=True)
    # Partial sums leave the dtype's range, and only the accumulator's holds them.
    height = 2**15 if data.dtype in (FLOAT16, INT64) else 2**30
    tall = data.full(height, *LONG)
    yield op(tall.put(np.s_[1:, WIDE // 2 :], -height) if data.dtype.is_float else tall, dim=1)


def _argmax(op: Operator, data: InputGenerator) -> Samples:
    x = data.whole(-99, -50, *LONG)
    yield op(x.put((range(ROWS), [0, 256, 1024, 2048, WIDE - 1]), -7), dim=1)
    yield op(x.put(np.s_[:, [300, 700, -1]], -7), dim=1)
    yield op(x.put(([0, 1], [1, 0]), -7))
    if data.dtype.is_float:
        yield op(x.put(np.s_[:, 5], 1).put(np.s_[:, 600], 1 + data.dtype.eps), dim=1)
        yield op(x.put((1, 600), np.nan).put((2, -1), -np.nan), dim=1)


def _softmax(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.random(*LONG).put(np.s_[:, [0, -1]], 8), 1)
    yield op(data.random(*TALL).put([0, -1], 8), 0)
    # exp overflows or underflows unless the row's own maximum is taken off.
    offsets = np.array([[0], [200], [-500], [1000], [0]])
    yield op((data.random(*SHORT) * 40 + offsets).put(np.s_[0, :40], -np.inf), 1)
    yield op(data.random(*TALL) * 40, 0)


def _product(op: Operator, data: InputGenerator) -> Samples:
    """Yield products of whole numbers, which add up exactly in any order."""
    batch = (2,) if op.name == "bmm" else ()
    for depth in (WIDTH, WIDE):
        left, right = data.whole(-2, 2, *batch, 19, depth), data.whole(-2, 2, *batch, depth, 35)
        if op.name == "addmm":
            yield op(data.whole(-9, 9, 19, 35), left, right, beta=2, alpha=0.5)
        elif op.name == "nn.functional.linear":
            yield op(left.reshape(1, 19, depth), right.transpose(), data.whole(-9, 9, 35))
        else:
            yield op(left, right)


def _attention(op: Operator, data: InputGenerator) -> Samples:
    """Yield calls whose scores are far below 0, so that a stray key of zeros would dominate."""
    query, key, value = (data.random(1, 4, TOKENS, 16) * 0.5 for _ in range(3))
    query, key = query.put((..., 0), 4), key.put((..., 0), -8).put((..., [0, -1], 0), -4)
    mask = _mask(data, TOKENS, TOKENS).put((..., -2), True).put(np.s_[0, :100], False)
    yield op(query, key, value, attn_mask=mask, scale=0.3)
    yield op(query, key, value, is_causal=True)
    yield op(query, key, value)
    yield op(query, *(data.tensor(x.values[:, :2]) for x in (key, value)), enable_gqa=True)


def _normalisation(op: Operator, data: InputGenerator) -> Samples:
    yield (sample := welford.with_parameters(op, data, WIDTH))
    if op is welford.LAYER_NORM:
        yield op(data.random(*TALL), weight=data.nonzero(ROWS), bias=data.random(ROWS))
    if op is welford.BATCH_NORM:
        yield sample.changing(training=False)
        yield op(*sample.args[:2], sample.args[2] * 2.0**-20, eps=1e-7)
    yield welford.on_rows(op, data.tensor(raised_spikes(data.rng, *LONG)))
    yield welford.on_rows(
        op, (data.random(*SHORT) + 0.75) * np.array([[2.0**-12], [1], [1], [8], [500]])
    )
    yield welford.on_rows(op, data.random(*SHORT).put((1, 0), np.inf))


def _convolution(op: Operator, data: InputGenerator) -> Samples:
    images, bias = data.whole(-2, 2, *IMAGES), data.whole(1, 9, 19)
    yield op(images, data.whole(-2, 2, 19, CHANNELS, 3, 3), bias, stride=(2, 1), padding=1)
    yield op(images, data.whole(-2, 2, CHANNELS, 1, 3, 3), padding=2, dilation=2, groups=CHANNELS)
    yield op(images, data.whole(-2, 2, 19, CHANNELS, 1, 1))


def _pooling(op: Operator, data: InputGenerator) -> Samples:
    # A plane's values all differ, so that a maximum has one gradient, and are below a padding of 0.
    planes = [data.rng.permutation(99) for _ in range(2 * CHANNELS)]
    images = data.tensor(-1 - np.reshape(planes, IMAGES))
    if op.name.endswith("adaptive_avg_pool2d"):
        yield op(images, (4, 3))
        yield op(images * 512, (4, 3))  # the sum of a window is beyond float16
    else:
        options = {"count_include_pad": False} if "avg" in op.name else {}
        yield op(images, 3, stride=(3, 4), padding=1, ceil_mode=True, **options)
        yield op(images.put((0, 1, 4, 4), np.nan), 2, ceil_mode=True)


def _embedding(op: Operator, data: InputGenerator) -> Samples:
    tokens = data.indices(data.rng.integers(0, 257, (1, WIDE)))
    yield op(tokens, data.random(257, ROWS), padding_idx=2)


def _renorm(op: Operator, data: InputGenerator) -> Samples:
    yield max_norm.on_rows(op, data, max_norm.mixed_rows(data, WIDTH), p=2.5)
    yield max_norm.on_rows(op, data, data.tensor(spikes(data.rng, *LONG)))
    yield max_norm.on_rows(op, data, max_norm.mixed_rows(data, WIDTH) * 500)


def _lerp(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.random(*SHORT), data.random(*SHORT), 0.3)
    far = data.uniform(0.6, 1, *SHORT) * 2.0**15.9  # in float16, the difference overflows
    yield op(far, far * -1, 0.3)


def _cross_entropy(op: Operator, data: InputGenerator) -> Samples:
    logits, classes = data.random(*SHORT) * 3, data.indices([0, WIDTH - 1, -100, 5, 5])
    yield op(logits, classes, weight=data.uniform(0.5, 2, WIDTH), label_smoothing=0.25)
    yield op(logits * 20, classes, reduction="none")
    yield op(logits, data.full(1 / 64, *SHORT).put(np.s_[:, :3], 0), label_smoothing=0.25)


def _cat(op: Operator, data: InputGenerator) -> Samples:
    yield op([data.random(*IMAGES), data.random(2, 3, 9, 11)], 1)


def _gather(op: Operator, data: InputGenerator) -> Samples:
    yield op(data.random(*SHORT), 1, data.indices(data.rng.integers(0, WIDTH, SHORT)))


_ATTENTION = Operator(
    "nn.functional.scaled_dot_product_attention", F.scaled_dot_product_attention, products.attention
)
_ELEMENTWISE, _EXACT = tolerances.elementwise, tolerances.exact
TABLE = [
    *(Row(_on_the_cpu(name, _ELEMENTWISE), _activation, 2) for name in ("tanh", "sigmoid", "exp")),
    Row(_on_the_cpu("nn.functional.silu", _ELEMENTWISE), _activation, 2),
    # Far below 0, one rounding of 1 + erf is much more than the result itself.
    Row(_on_the_cpu("nn.functional.gelu"), _gelu, 2),
    Row(_on_the_cpu("nn.functional.relu", _EXACT), _activation),
    Row(_on_the_cpu("rsqrt", _ELEMENTWISE), _rsqrt),
    *(Row(_on_the_cpu(name, _ELEMENTWISE, WITH_INTEGERS), _binary) for name in ("add", "mul")),
    Row(arithmetic.DIV, _binary),
    Row(arithmetic.POW, _pow),
    Row(_on_the_cpu("where", _EXACT, WITH_INTEGERS), _where),
    Row(_on_the_cpu("masked_fill", _EXACT, WITH_INTEGERS), _masked_fill),
    Row(_on_the_cpu("triu", _EXACT), _triu),
    *(Row(op, _total) for op in (totals.SUM, totals.MEAN)),
    Row(extremes.INDICES[0], _argmax, differentiated=0),
    *(Row(_on_the_cpu(name), _softmax, 2) for name in ("softmax", "log_softmax")),
    *(Row(_on_the_cpu(name), _product) for name in ("mm", "addmm", "bmm", "nn.functional.linear")),
    Row(_ATTENTION, _attention, 2),
    *(Row(op, _normalisation, 2) for op in (welford.LAYER_NORM, welford.BATCH_NORM)),
    Row(welford.RMS_NORM, _normalisation),
    Row(max_norm.RENORM, _renorm, differentiated=0),
    Row(arithmetic.LERP, _lerp),
    Row(_on_the_cpu("nn.functional.conv2d", tolerances.nearest_whole), _convolution, 2),
    Row(_on_the_cpu("nn.functional.max_pool2d", _EXACT), _pooling),
    *(Row(_on_the_cpu(f"nn.functional.{n}avg_pool2d"), _pooling) for n in ("", "adaptive_")),
    Row(_on_the_cpu("nn.functional.embedding", _EXACT), _embedding),
    Row(_on_the_cpu("nn.functional.cross_entropy"), _cross_entropy, without_gradient="weight"),
    Row(_on_the_cpu("cat", _EXACT, WITH_INTEGERS), _cat),
    Row(_on_the_cpu("gather", _EXACT, WITH_INTEGERS), _gather),
]
