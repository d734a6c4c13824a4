"""Reductions other than those of the core level, and the gradients of all."""

from __future__ import annotations

from typing import Any

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.checks.templates import dimwise, size_sweep
from conformance.checks.templates.dimwise import Along, Options
from conformance.checks.templates.size_sweep import Sized
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, Array
from conformance.numerics.references import norms, rows
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import edges
from conformance.samples.patterns import cancelling, factors, peaks, raised_spikes, ranked
from conformance.samples.sample import Operator


def summands(data: InputGenerator, count: int, n: int) -> Array:
    found = cancelling(data.rng, count, n)
    if data.dtype.is_complex:
        return found + 1j * cancelling(data.rng, count, n)
    return found > 0 if data.dtype is BOOL else found


def with_gaps(data: InputGenerator, count: int, n: int) -> Array:
    """Summands with a NaN now and then, where the dtype has one."""
    found = summands(data, count, n)
    if not data.dtype.is_float:
        return found
    return np.where((np.arange(n) % 5 == 3) & (np.arange(count)[:, None] % 2 == 1), np.nan, found)


def spiky(data: InputGenerator, count: int, n: int) -> Array:
    return raised_spikes(data.rng, count, n)


def nonzero_spikes(data: InputGenerator, count: int, n: int) -> Array:
    return raised_spikes(data.rng, count, n) + 1


def one_edge(data: InputGenerator, count: int, n: int) -> tuple[Array, Array]:
    """An index that gives each row a block edge, beginning with the tail and the head."""
    places = np.array([n - 1, 0, *data.rng.permutation(edges(n))])
    return np.arange(count), np.resize(places, count)


def lone(is_zero: bool) -> dimwise.Rows:
    """Rows in which one element alone is zero, or alone is not. The last of several has none."""

    def build(data: InputGenerator, count: int, n: int) -> Array:
        dtype = data.dtype
        if dtype.is_inexact:  # each is zero in a narrower type, or in its real part
            true: Any = dtype.smallest_normal if dtype.is_float else 1j
        else:  # single bits, of which neighbours share none
            true = 1 << data.rng.integers(0, int(dtype.limits[1]).bit_length(), (count, n))
        marked = np.zeros((count, n), bool)
        marked[one_edge(data, count, n)] = True
        marked[max(count - 1, 1) :] = False
        return np.where(marked != is_zero, true, 0)

    return build


def one_sign(data: InputGenerator, count: int, n: int) -> Array:
    """A stray 0 beats both ends of a row: its maximum in even rows, and its minimum in odd ones."""
    if data.dtype is BOOL:
        return lone(is_zero=bool(n % 2))(data, count, n)
    found, _ = ranked(data.rng, count, n, data.dtype, largest=False)
    found[one_edge(data, count, n)] = 2
    found[np.arange(count), np.roll(one_edge(data, count, n)[1], 1)] = 101
    return found * np.where(
        (np.arange(count)[:, None] % 2 == 0) & (data.dtype.limits[0] < 0), -1, 1
    )


def tied(data: InputGenerator, count: int, n: int) -> Array:
    return data.whole(-9, 9, count, n).values


def keeping(_: int) -> list[Options]:
    return [{}, {"keepdim": True}]


def orders_of_norms(_: int) -> list[Options]:
    return [{"p": p} for p in (-1, 2, 1, 3, np.inf, -np.inf, 0)]


def corrections(n: int) -> list[Options]:
    return [{"correction": 0}, *[{"correction": 1.5, "keepdim": True}] * (n > 2)]


def _of_the_core(name: str, data: dimwise.Rows, **more: Any) -> Along:
    bound = tolerances.exact if data in (summands, tied) and name != "mean" else tolerances.normwise
    return Along(operator(name, bound=bound), data, forward=False, **more)


TABLE = [
    Along(operator("prod", rows.prod), factors, keeping, multiplies=True, widens=True),
    Along(operator("nansum", rows.nansum), with_gaps, keeping, linear=True, widens=True),
    Along(operator("nanmean", rows.nanmean), with_gaps, keeping),
    Along(operator("all", rows.counted(np.all)), lone(is_zero=True), keeping, orders=True),
    Along(operator("any", rows.counted(np.any)), lone(is_zero=False), keeping, orders=True),
    Along(operator("count_nonzero", rows.counted(np.sum)), lone(is_zero=True), orders=True),
    Along(operator("aminmax", rows.aminmax), one_sign, keeping, orders=True),
    Along(operator("logsumexp", rows.logsumexp), peaks, keeping),
    Along(operator("std_mean", rows.std_mean), spiky, corrections),
    Along(
        operator("norm", lambda x, dim, p: norms.vector_norm(x, p, dim)),
        nonzero_spikes,
        orders_of_norms,
        longest=4099,
    ),
    *(_of_the_core(name, summands) for name in ("sum", "mean")),
    *(_of_the_core(name, tied, orders=True) for name in ("amax", "amin", "max", "min")),
    *(_of_the_core(name, tied, orders=True, backward=False) for name in ("argmax", "argmin")),
    *(_of_the_core(name, spiky, options=corrections) for name in ("var", "std")),
    _of_the_core("linalg.vector_norm", nonzero_spikes),
]
dimwise.register("reductions", TABLE)

_EXTREMES = ("amax", "amin", "max", "min", "argmax", "argmin")
_EXACT = (*_EXTREMES, "aminmax", "sum", "prod")  # on their rows
_ONE_DIM_AT_MOST = ("prod", "aminmax", "max", "min", "argmax", "argmin")
_COMPILED = ("sum", "mean", "amax", "amin", "argmax", "argmin", "var", "any")


def _over_several(row: Along) -> Sized:
    def build(op: Operator, data: InputGenerator, n: int) -> Samples:
        if op.name in _EXTREMES:  # first an extreme in the tail, and then ties in several places
            yield op(data.whole(3, 9, 3, n).put((-1, -1), 50 if "max" in op.name else 0))
            yield from (op(data.whole(1, 9, n, 5).put((0, 0), 5)) for _ in range(4))
        if op.name != "logsumexp":
            yield op(data.tensor(row.rows(data, 1, 3 * n), (3, n)))
            yield op(data.tensor(row.rows(data, 1, 6 * n), (2, n, 3)))
        if op.name not in _ONE_DIM_AT_MOST:
            x = data.tensor(row.rows(data, 3, 2 * n).reshape(3, 2, n))
            yield op(x, dim=(1, 2))
            yield op(data.tensor(x.values.swapaxes(0, 1).copy()), dim=(0, -1))
            yield op(data.tensor(x.values.T.copy()), dim=(0, 1))

    name = row.op.name
    op = operator(name, bound=tolerances.exact if name in _EXACT else tolerances.normwise)
    more: dict[str, Any] = {"traced": int(name in _COMPILED), "integers": ("int32", "int64")}
    return Sized(op, build, (0,), swept=0, most=8193, expands=False, **more)


# Over all of a tensor, and over several of its dimensions.
size_sweep.register("reductions", [_over_several(row) for row in TABLE])
