"""Checks of max, min, amax, amin, argmax and argmin."""

from __future__ import annotations

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.numerics.dtypes import EVERY_DTYPE, FLOATS, NUMBERS, Array
from conformance.numerics.operand import Operand
from conformance.numerics.references.reductions import extremes
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import FEW, ONE, SWEEP, edges
from conformance.samples.patterns import neighbours, ranked
from conformance.samples.ranges import among_subnormals
from conformance.samples.sample import Operator
from conformance.samples.variants import every_form, every_layout

_MAXIMA = ("argmax", "max", "amax")


def _operator(name: str, values: bool, indices: bool) -> Operator:
    reference = extremes(np.argmax if name in _MAXIMA else np.argmin, values, indices)
    dtypes = EVERY_DTYPE if values else NUMBERS
    return Operator(name, getattr(torch, name), reference, dtypes, takes_out=True)


INDICES = [_operator(name, values=False, indices=True) for name in ("argmax", "argmin")]
BOTH = [_operator(name, values=True, indices=True) for name in ("max", "min")]
VALUES = [_operator(name, values=True, indices=False) for name in ("amax", "amin")]
OPS = (*INDICES, *BOTH, *VALUES)

ROWS = 48  # enough to give every block edge of a row of 8193 a row of its own


def is_max(op: Operator) -> bool:
    return op.name in _MAXIMA


def losing_rows(op: Operator, data: InputGenerator, n: int) -> tuple[Operand, int]:
    """Return rows of one sign, and a value that would be the extreme of any of them."""
    rows, winner = ranked(data.rng, ROWS, n, data.dtype, is_max(op))
    return data.tensor(rows, (ROWS, n)), winner


def an_edge_each(n: int, shift: int = 0) -> tuple[Array, Array]:
    """Return an index that picks a different block edge in each row."""
    return np.arange(ROWS), np.resize(np.roll(edges(n), shift), ROWS)


@check(*OPS)
def every_shape(op: Operator, data: InputGenerator) -> Samples:
    """The extreme is found at the tail and the head, in inner, outer and whole reductions."""
    for reduction in data.reductions():
        count, n = reduction.rows, reduction.length
        rows, winner = ranked(data.rng, count, n, data.dtype, is_max(op))
        places = np.array([n - 1, 0, *data.rng.permutation(edges(n))])
        for first in range(3 if count == 1 else 1):
            marked = rows.copy()
            marked[np.arange(count), np.resize(places[first:], count)] = winner
            yield op(data.arranged(marked, reduction), **reduction.along)


@check(*OPS)
def block_edges(op: Operator, data: InputGenerator) -> Samples:
    """The extreme is found on either side of every block edge, in data of one sign."""
    for n in data.lengths(SWEEP, most=8193, every=False):
        x, winner = losing_rows(op, data, n)
        yield op(x.put(an_edge_each(n), winner), dim=1)


@check(*OPS, basis="the documentation: of equal extremes, the first is returned")
def ties(op: Operator, data: InputGenerator) -> Samples:
    """Of equal extremes the first is returned, wherever in the row the others are."""
    for n in data.lengths():
        x, winner = losing_rows(op, data, n)
        x = x.put(an_edge_each(n), winner).put(an_edge_each(n, shift=1), winner)
        x = x.put(np.s_[::3, -1], winner).put(-1, winner).put(np.s_[-2, n // 2 :], winner)
        yield op(x, dim=1)
        if data.eager:
            yield op(x.transpose(), dim=0)
    if data.eager:
        for n in (67, 4099, 300_007):
            rows, winner = ranked(data.rng, 1, n, data.dtype, is_max(op))
            x = data.tensor(rows[0]).put([n // 3, n // 2 + 1, n - 1], winner)
            yield op(x, dim=0)
            yield op(x)


@check(*INDICES, dtypes=FLOATS, basis="IEEE 754: the two zeros are equal")
def signed_zeros(op: Operator, data: InputGenerator) -> Samples:
    """Zeros of both signs tie, so the first wins."""
    for n in data.lengths():
        x, _ = losing_rows(op, data, n)
        zeros = data.signs(ROWS) * 0.0
        yield op(x.put(an_edge_each(n), zeros).put(an_edge_each(n, shift=1), -zeros), dim=1)


@check(*VALUES, dtypes=FLOATS)
def subnormals(op: Operator, data: InputGenerator) -> Samples:
    """A subnormal extreme keeps its value."""
    for n in data.lengths(ONE):
        x = data.nonzero(ROWS, n) * (data.dtype.smallest_normal / 4)
        yield among_subnormals(op(x, dim=1))


@check(*OPS, dtypes=FLOATS, basis="the documentation, and PyTorch's rule that NaN propagates")
def nan_wins(op: Operator, data: InputGenerator) -> Samples:
    """A NaN of either sign is the extreme of its row, and the index is that of the first NaN."""
    infinity = np.inf if is_max(op) else -np.inf
    for n in data.lengths():
        for nan in (np.nan, -np.nan):
            x = data.random(ROWS, n).put(np.s_[::2, n // 2], infinity).put(an_edge_each(n), nan)
            x = x.put(np.s_[1::4, -1], nan).put(-1, nan).put(-2, data.random(n).values)
            yield op(x, dim=1)
            if data.eager:
                yield op(x.transpose(), dim=0)
                yield op(data.random(n).put(n * 2 // 3, nan))


@check(*OPS, dtypes=NUMBERS)
def limits(op: Operator, data: InputGenerator) -> Samples:
    """Adjacent values are told apart, and a row full of the reduction's identity gives index 0."""
    losers, winners = zip(*neighbours(data.dtype, is_max(op)), strict=True)
    lowest, highest = (-np.inf, np.inf) if data.dtype.is_float else data.dtype.limits
    for n in data.lengths():
        background = np.resize(np.array(losers, data.dtype.host), (ROWS, 1))
        x = data.full(background, ROWS, n)
        x = x.put(an_edge_each(n), np.resize(np.array(winners, data.dtype.host), ROWS))
        x = x.put(-1, lowest).put(-2, highest)
        yield op(x, dim=1)
        if data.eager:
            yield op(x.transpose(), dim=0)
            yield op(data.full(lowest if is_max(op) else highest, n))


@check(*OPS, modes=EAGER)
def arguments(op: Operator, data: InputGenerator) -> Samples:
    """dim and keepdim are honoured, and an out= call writes only its targets."""
    x = data.random(4, 19, 35)
    for dim in (0, 1, 2, -1, -3, *([(0, 2), (-1, 1)] if op in VALUES else [])):
        yield op(x, dim=dim, keepdim=True)
    yield from every_form(op(x, dim=1))


@check(*OPS, modes=STATIC)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """An index refers to the logical shape, whatever the order in memory."""
    for n in data.lengths(FEW if data.eager else ONE, most=129):
        x = data.random(3, 5, n)
        for along in ({}, {"dim": 1}, {"dim": -1}) if data.eager else ({},):
            yield from every_layout(op(x, **along), data.layouts)
