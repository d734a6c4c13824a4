"""Checks of matrix and vector products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import (
    Gradients,
    Sizes,
    SizeSweep,
    SpecialValues,
)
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
# Each operator as an einsum, and the einsum letters of its bias if it takes one.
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
# These store each product, or each batch's result, in the input's dtype before they add up.
STEPWISE = ("linalg.vecdot", "addbmm")


def _first_factor(name: str, operands: Sequence[object]) -> int:
    """Return the position of the first factor. A bias comes before it, except in linear."""
    return 1 if len(operands) == 3 and name != LINEAR else 0


def _operator(name: str) -> Operator:
    def reference(*operands: Any, **options: Any) -> Any:
        start = _first_factor(name, operands)
        return product(SPECS[name][0], *operands[start:], *operands[:start], **options)

    # A compiler may pad the rows of the result for speed, so its strides are not checked.
    return operator(name, reference, tolerances.exact, traced=lambda t: replace(t, strides=""))


OPS = [_operator(name) for name in SPECS]
# The operators that take alpha and beta.
SCALED = [op for op in OPS if SPECS[op.name][1] and op.name != LINEAR]
Fill = Callable[..., Operand]


def call(op: Operator, data: InputGenerator, fill: Fill, **given: int) -> Sample:
    """Return a sample whose factors are made by `fill(*shape)`.

    `given` sets lengths by their einsum letters: b, m, k and n. The others stay small.
    """
    (spec, bias), lengths = SPECS[op.name], {"b": 2, "m": 5, "k": 19, "n": 7} | given
    a, b = (fill(*map(lengths.get, part)) for part in spec.partition("->")[0].split(","))
    if bias is None:
        return op(a, b)
    added = data.whole(-9, 9, *(lengths[letter] for letter in bias))
    if op.name == LINEAR:
        return op(a, b, added)
    return op(added, a, b) if data.dtype is BOOL else op(added, a, b, beta=3, alpha=2)


def signs(data: InputGenerator) -> Fill:
    """Return a maker of factors that are +1 or -1, or small and positive in an unsigned dtype.

    No term is 0 and the sums stay small, so that even bfloat16 shows a missing term.
    """
    if data.dtype.is_inexact or data.dtype.limits[0] < 0:
        return lambda *shape: data.drawn(lambda: data.signs(*shape), shape)
    return lambda *shape: data.whole(1, 3, *shape)


def shapes(op: Operator, data: InputGenerator, size: int) -> Samples:
    """Yield samples with the size in each dimension in turn, and then in several at once."""
    letters = [letter for letter in "kmnb" if letter in SPECS[op.name][0]]
    for letter in letters:
        if letter != "b" or size <= (33 if op.name in STEPWISE else 4099):
            yield call(op, data, signs(data), **{letter: size})
    if len(letters) > 1 and size <= (257 if data.dtype is FLOAT32 else 67):
        yield call(op, data, signs(data), m=size, k=size + 8, n=size + 1)
        yield call(op, data, signs(data), m=1, k=size)
        yield call(op, data, signs(data), n=1, k=size)


def long_axes(op: Operator, data: InputGenerator) -> Samples:
    """Yield samples in which each dimension of the result in turn is very long."""
    for letter in "mnb":
        if letter in SPECS[op.name][0].partition("->")[2]:
            yield call(op, data, signs(data), **{"m": 2, "k": 3, "n": 2, letter: BEYOND_A_GRID})


_MOST_USED = ("mm", "addmm", "bmm", "mv")
_DOT_PRODUCTS = ("dot", "vdot", "linalg.vecdot")


def _row(op: Operator) -> SizeSweep:
    # The result is linear in the first factor and the bias together. Those are the leading
    # operands, except in linear, whose bias comes last.
    linear_operands = 0 if op.name == LINEAR else 2 if op in SCALED else 1
    return SizeSweep(
        op,
        shapes,
        sizes=Sizes(
            largest=257 if op.name == "addbmm" else 70_001,
            samples_per_ordinary_size=3 if op.name in _MOST_USED else 1,
        ),
        gradients=Gradients(of_operands=(0, 1, 2), subnormal_grad_output=True),
        special_values=SpecialValues(subnormal_operands=linear_operands),
        build_long_axes=None if op.name in _DOT_PRODUCTS else long_axes,
    )


size_sweep.register("products", [_row(op) for op in OPS])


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
        if "k" in given:  # the large end terms cancel; only a full accumulator keeps the rest
            sample = call(op, data, lambda *shape: data.full(1, *shape), **given)
            yield with_ends(sample, (half, half), (half, -half))
        if data.eager and k <= 129:
            yield call(op, data, data.random, m=64, n=64, k=k)
            scale = data.scales(power=2, count=3)[k % 2 * 2] ** (
                0.5 if data.dtype.max_exponent < 20 else 1
            )
            yield call(op, data, lambda *shape, s=scale: data.nonzero(*shape) * s, **given)


def with_ends(sample: Sample, first: tuple[float, float], last: tuple[float, float]) -> Sample:
    """Return the sample with those pairs of factors as the first and last terms of each sum."""
    parts = SPECS[sample.op.name][0].partition("->")[0].split(",")
    start = _first_factor(sample.op.name, sample.args)
    changed = {}
    for x, part, head, tail in zip(sample.args[start:], parts, first, last, strict=False):
        before = (slice(None),) * part.index("k")
        changed[x] = x.put((*before, 0), head).put((*before, -1), tail)
    return sample.replacing(changed)


@check(*OPS, dtypes=INTEGERS, modes=EAGER)
def large_integers(op: Operator, data: InputGenerator) -> Samples:
    """Integer products are exact: they pass through no float and no narrower integer."""
    bits = int(data.dtype.limits[1]).bit_length()
    for k in (3, 67):
        largest = 2 ** max((bits - 9) // 2, 1)
        yield call(op, data, lambda *shape, n=largest: data.whole(-n, n, *shape), k=k)


@check(*OPS, dtypes=FLOATS, modes=EAGER)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """An infinity or a NaN affects the outputs whose sums include it, and no others."""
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
    """With beta=0, as an int or a float, the bias is ignored even if it holds NaN."""
    for given in ({}, {"m": 1, "n": 3, "k": 2}) if data.eager or data.dtype is FLOAT32 else ({},):
        bias, *factors = call(op, data, signs(data), **given).args
        for beta in (0.0, 0):
            sample = op(bias * np.nan, *factors, beta=beta, alpha=0.5)
            yield sample
            if data.eager and op.in_place is not None:
                yield sample.in_place()


@check(*SCALED, dtypes=(*FLOATS, *COMPLEXES), modes=STATIC)
def scaling(op: Operator, data: InputGenerator) -> Samples:
    """alpha and beta may be fractional or negative, the bias broadcasts, and an empty sum is 0."""
    bias, *factors = call(op, data, signs(data)).args
    yield op(data.whole(-9, 9, bias.shape[-1]), *factors, beta=-0.75, alpha=2.5)
    if data.eager:
        yield op(data.whole(2, 9), *factors, beta=0.5, alpha=-0.25)
        yield op(bias, *factors, beta=1, alpha=0)
        yield call(op, data, signs(data), k=0)
        yield from overwriting(op(bias, *factors, beta=3, alpha=2), [bias])
    if data.dtype.is_complex:
        yield op(bias, *factors, beta=2 - 1j, alpha=0.5 + 3j)
