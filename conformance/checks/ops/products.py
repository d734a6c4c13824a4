"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import Sized
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, COMPLEXES, FLOAT32, FLOATS, INTEGERS
from conformance.numerics.operand import Operand
from conformance.numerics.references.products import product
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BEYOND_A_GRID, FEW, ONE
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import overwriting

LINEAR = "nn.functional.linear"
# What each computes, and the shape of the bias that it takes.
SPECS = {
    "mm": ("mk,kn->mn", None),
    "bmm": ("bmk,bkn->bmn", None),
    "matmul": ("bmk,kn->bmn", None),
    "mv": ("mk,k->m", None),
    "dot": ("k,k->", None),
    "vdot": ("k,k->", None),
    "inner": ("mk,nk->mn", None),
    "outer": ("m,n->mn", None),
    "linalg.vecdot": ("mk,mk->m", None),
    "addmm": ("mk,kn->mn", "mn"),
    "baddbmm": ("bmk,bkn->bmn", "bmn"),
    "addbmm": ("bmk,bkn->mn", "mn"),
    "addmv": ("mk,k->m", "m"),
    "addr": ("m,n->mn", "mn"),
    LINEAR: ("bmk,nk->bmn", "n"),
}
# These keep each product or each batch's result in a tensor of the dtype.
STEPWISE = ("linalg.vecdot", "addbmm")


def _first_factor(name: str, operands: Sequence[object]) -> int:
    """Its position. A bias comes before it, except in linear."""
    return int(len(operands) == 3 and name != LINEAR)


def _operator(name: str) -> Operator:
    def reference(*operands: Any, **options: Any) -> Any:
        start = _first_factor(name, operands)
        return product(SPECS[name][0], *operands[start:], *operands[:start], **options)

    # A compiler may pad a product's rows where it finds that faster.
    return operator(name, reference, tolerances.exact, traced=lambda t: replace(t, strides=""))


OPS = [_operator(name) for name in SPECS]
SCALED = [op for op in OPS if SPECS[op.name][1] and op.name != LINEAR]
Fill = Callable[..., Operand]


def call(op: Operator, data: InputGenerator, fill: Fill, **given: int) -> Sample:
    """With the lengths given by their letters, and small odd ones for the rest."""
    (spec, bias), lengths = SPECS[op.name], {"b": 2, "m": 5, "k": 19, "n": 7} | given
    a, b = (fill(*map(lengths.get, part)) for part in spec.partition("->")[0].split(","))
    if bias is None:
        return op(a, b)
    added = data.whole(-9, 9, *(lengths[letter] for letter in bias))
    if op.name == LINEAR:
        return op(a, b, added)
    return op(added, a, b) if data.dtype is BOOL else op(added, a, b, beta=3, alpha=2)


def signs(data: InputGenerator) -> Fill:
    """No term is 0, and the sums stay so small that even bfloat16 shows a missing one."""
    if data.dtype.is_inexact or data.dtype.limits[0] < 0:
        return lambda *shape: data.drawn(lambda: data.signs(*shape), shape)
    return lambda *shape: data.whole(1, 3, *shape)


def shapes(op: Operator, data: InputGenerator, size: int) -> Samples:
    """The size in each of the dimensions, and then in all at once."""
    letters = [letter for letter in "kmnb" if letter in SPECS[op.name][0]]
    for letter in letters:
        if letter != "b" or size <= (33 if op.name in STEPWISE else 4099):
            yield call(op, data, signs(data), **{letter: size})
    if len(letters) > 1 and size <= (257 if data.dtype is FLOAT32 else 67):
        yield call(op, data, signs(data), m=size, k=size + 8, n=size + 1)
        yield call(op, data, signs(data), m=1, k=size)
        yield call(op, data, signs(data), n=1, k=size)


def long_axes(op: Operator, data: InputGenerator) -> Samples:
    for letter in "mnb":
        if letter in SPECS[op.name][0].partition("->")[2]:
            yield call(op, data, signs(data), **{"m": 2, "k": 3, "n": 2, letter: BEYOND_A_GRID})


size_sweep.register(
    "products",
    [
        Sized(
            op,
            shapes,
            (0, 1, 2),
            swept=3 if op.name in ("mm", "addmm", "bmm", "mv") else 1,
            most=257 if op.name == "addbmm" else 70_001,
            linear=2 if op in SCALED else int(op.name != LINEAR),
            one_step=True,
            long=None if "dot" in op.name else long_axes,
        )
        for op in OPS
    ],
)


@check(
    *(op for op in OPS if op.name not in STEPWISE),
    dtypes=FLOATS,
    basis="PyTorch adds 16-bit products up in float32",
)
def accumulator(op: Operator, data: InputGenerator) -> Samples:
    """No operand, product or partial sum is rounded to a type narrower than the accumulator."""
    half = 2.0 ** min((data.dtype.accumulator.digits - 2) // 2, 11)
    for k in data.lengths(FEW if data.eager else ONE):
        given = {"k" if "k" in SPECS[op.name][0] else "m": k}
        yield call(op, data, data.random, **given)
        if "k" in given:  # the ends cancel, and only a full accumulator keeps what lies between
            sample = call(op, data, lambda *shape: data.full(1, *shape), **given)
            yield with_ends(sample, (half, half), (half, -half))
        if data.eager and k <= 129:
            yield call(op, data, data.random, m=64, n=64, k=k)
            scale = data.scales(power=2, count=3)[k % 2 * 2] ** (
                0.5 if data.dtype.max_exponent < 20 else 1
            )
            yield call(op, data, lambda *shape, s=scale: data.nonzero(*shape) * s, **given)


def with_ends(sample: Sample, first: tuple[float, float], last: tuple[float, float]) -> Sample:
    """The call with those pairs of factors at the two ends of each sum."""
    parts = SPECS[sample.op.name][0].partition("->")[0].split(",")
    start = _first_factor(sample.op.name, sample.args)
    changed = {}
    for x, part, head, tail in zip(sample.args[start:], parts, first, last, strict=False):
        before = (slice(None),) * part.index("k")
        changed[x] = x.put((*before, 0), head).put((*before, -1), tail)
    return sample.replacing(changed)


@check(*OPS, dtypes=INTEGERS, modes=EAGER)
def large_integers(op: Operator, data: InputGenerator) -> Samples:
    """Integer products are exact, with no float and no narrower integer in between."""
    bits = int(data.dtype.limits[1]).bit_length()
    for k in (3, 67):
        largest = 2 ** max((bits - 9) // 2, 1)
        yield call(op, data, lambda *shape, n=largest: data.whole(-n, n, *shape), k=k)


@check(*OPS, dtypes=FLOATS, modes=EAGER)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """An infinity or a NaN reaches the results that it is a term of, and no others."""
    for k in (3, 67):
        for special in (np.nan, np.inf):
            sample = call(op, data, lambda *shape: data.whole(-1, 1, *shape), k=k)
            start = _first_factor(op.name, sample.args)
            for x in sample.args[start : start + 2]:
                yield sample.replacing({x: x.put((-1,) * x.ndim, special)})


@check(
    *SCALED, dtypes=FLOATS, modes=STATIC, basis="the documentation: if beta is 0, input is ignored"
)
def ignored_bias(op: Operator, data: InputGenerator) -> Samples:
    """With a beta of 0, as an int or a float, not even a NaN in the bias counts."""
    for given in ({}, {"m": 1, "n": 3, "k": 2}) if data.eager or data.dtype is FLOAT32 else ({},):
        bias, *factors = call(op, data, signs(data), **given).args
        for beta in (0.0, 0):
            sample = op(bias * np.nan, *factors, beta=beta, alpha=0.5)
            yield from (sample, *[sample.in_place()] * (data.eager and op.in_place is not None))


@check(*SCALED, dtypes=(*FLOATS, *COMPLEXES), modes=STATIC)
def scaling(op: Operator, data: InputGenerator) -> Samples:
    """Fractional and negative alpha and beta count, the bias broadcasts, and an empty sum is 0."""
    bias, *factors = call(op, data, signs(data)).args
    yield op(data.whole(-9, 9, bias.shape[-1]), *factors, beta=-0.75, alpha=2.5)
    if data.eager:
        yield op(data.whole(2, 9), *factors, beta=0.5, alpha=-0.25)
        yield op(bias, *factors, beta=1, alpha=0)
        yield call(op, data, signs(data), k=0)
        yield from overwriting(op(bias, *factors, beta=3, alpha=2), [bias])
    if data.dtype.is_complex:
        yield op(bias, *factors, beta=2 - 1j, alpha=0.5 + 3j)
