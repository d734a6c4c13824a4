"""Checks of the reductions that the core level leaves out, and of every reduction's gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.checks.templates import dimwise, size_sweep
from conformance.checks.templates.dimwise import Computation, Dimwise, Options
from conformance.checks.templates.size_sweep import (
    NOT_COMPILED,
    Compilation,
    Gradients,
    Sizes,
    SizeSweep,
)
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, Array
from conformance.numerics.references import norms, rows
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import edges
from conformance.samples.patterns import cancelling, factors, peaks, raised_spikes, ranked
from conformance.samples.sample import Operator


def summands(data: InputGenerator, count: int, n: int) -> Array:
    """Return rows of small integers, which add up exactly in any order."""
    found = cancelling(data.rng, count, n)
    if data.dtype.is_complex:
        return found + 1j * cancelling(data.rng, count, n)
    return found > 0 if data.dtype is BOOL else found


def with_nans(data: InputGenerator, count: int, n: int) -> Array:
    """Return summands with a NaN now and then, if the dtype has NaN."""
    found = summands(data, count, n)
    if not data.dtype.is_float:
        return found
    return np.where((np.arange(n) % 5 == 3) & (np.arange(count)[:, None] % 2 == 1), np.nan, found)


def spiky(data: InputGenerator, count: int, n: int) -> Array:
    return raised_spikes(data.rng, count, n)


def nonzero_spikes(data: InputGenerator, count: int, n: int) -> Array:
    return raised_spikes(data.rng, count, n) + 1


def one_edge(data: InputGenerator, count: int, n: int) -> tuple[Array, Array]:
    """Return an index of one block edge in each row, starting with the last and first elements."""
    places = np.array([n - 1, 0, *data.rng.permutation(edges(n))])
    return np.arange(count), np.resize(places, count)


def lone(is_zero: bool) -> dimwise.Rows:
    """Return a maker of rows in which exactly one element is zero, or exactly one is nonzero.

    If there are several rows, the last has no such element.
    """

    def build(data: InputGenerator, count: int, n: int) -> Array:
        dtype = data.dtype
        if dtype.is_inexact:  # a narrower dtype, or the real part alone, would make this zero
            true: Any = dtype.smallest_normal if dtype.is_float else 1j
        else:  # random single bits, so that a bitwise reduction goes wrong
            true = 1 << data.rng.integers(0, int(dtype.limits[1]).bit_length(), (count, n))
        marked = np.zeros((count, n), bool)
        marked[one_edge(data, count, n)] = True
        marked[max(count - 1, 1) :] = False
        return np.where(marked != is_zero, true, 0)

    return build


def one_sign(data: InputGenerator, count: int, n: int) -> Array:
    """Return rows of one sign, in which a stray 0 would be the maximum or the minimum."""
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


def keepdims(_: int) -> list[Options]:
    return [{}, {"keepdim": True}]


def orders_of_norms(_: int) -> list[Options]:
    return [{"p": p} for p in (-1, 2, 1, 3, np.inf, -np.inf, 0)]


def corrections(n: int) -> list[Options]:
    options: list[Options] = [{"correction": 0}]
    if n > 2:
        options.append({"correction": 1.5, "keepdim": True})
    return options


def _in_core(name: str, make_rows: dimwise.Rows, *, exact: bool = False, **more: Any) -> Dimwise:
    """Return the row of an operator whose forward pass in real dtypes the core level checks."""
    op = operator(name, bound=tolerances.exact if exact else tolerances.normwise)
    return Dimwise(op, make_rows, real_forward_is_in_core=True, **more)


TABLE = [
    Dimwise(
        operator("prod", rows.prod),
        factors,
        options=keepdims,
        computation=Computation.MULTIPLICATION,
        takes_dtype_argument=True,
    ),
    Dimwise(
        operator("nansum", rows.nansum),
        with_nans,
        options=keepdims,
        computation=Computation.ADDITION,
        takes_dtype_argument=True,
    ),
    Dimwise(operator("nanmean", rows.nanmean), with_nans, options=keepdims),
    Dimwise(
        operator("all", rows.counted(np.all)),
        lone(is_zero=True),
        options=keepdims,
        computation=Computation.COMPARISON,
    ),
    Dimwise(
        operator("any", rows.counted(np.any)),
        lone(is_zero=False),
        options=keepdims,
        computation=Computation.COMPARISON,
    ),
    Dimwise(
        operator("count_nonzero", rows.counted(np.sum)),
        lone(is_zero=True),
        computation=Computation.COMPARISON,
    ),
    Dimwise(
        operator("aminmax", rows.aminmax),
        one_sign,
        options=keepdims,
        computation=Computation.COMPARISON,
    ),
    Dimwise(operator("logsumexp", rows.logsumexp), peaks, options=keepdims),
    Dimwise(operator("std_mean", rows.std_mean), spiky, options=corrections),
    Dimwise(
        operator("norm", lambda x, dim, p: norms.vector_norm(x, p, dim)),
        nonzero_spikes,
        options=orders_of_norms,
        max_length=4099,
    ),
    _in_core("sum", summands, exact=True),
    _in_core("mean", summands),
    *(
        _in_core(name, tied, exact=True, computation=Computation.COMPARISON)
        for name in ("amax", "amin", "max", "min")
    ),
    *(
        _in_core(name, tied, exact=True, computation=Computation.COMPARISON, check_gradients=False)
        for name in ("argmax", "argmin")
    ),
    *(_in_core(name, spiky, options=corrections) for name in ("var", "std")),
    _in_core("linalg.vector_norm", nonzero_spikes),
]
dimwise.register("reductions", TABLE)

_MAXIMA = ("amax", "max", "argmax")
_EXTREMES = (*_MAXIMA, "amin", "min", "argmin")
_EXACT = (*_EXTREMES, "aminmax", "sum", "prod")  # nothing rounds on the data that these get
_ONE_DIM_AT_MOST = ("prod", "aminmax", "max", "min", "argmax", "argmin")
_COMPILED = ("sum", "mean", "amax", "amin", "argmax", "argmin", "var", "any")


def _over_several_dims(row: Dimwise) -> SizeSweep:
    """Return a size sweep that reduces a whole tensor, and several dimensions at once."""

    def build(op: Operator, data: InputGenerator, n: int) -> Samples:
        if op.name in _EXTREMES:  # first an extreme in the tail, and then ties in several places
            yield op(data.whole(3, 9, 3, n).put((-1, -1), 50 if op.name in _MAXIMA else 0))
            yield from (op(data.whole(1, 9, n, 5).put((0, 0), 5)) for _ in range(4))
        if op.name != "logsumexp":
            yield op(data.tensor(row.make_rows(data, 1, 3 * n), (3, n)))
            yield op(data.tensor(row.make_rows(data, 1, 6 * n), (2, n, 3)))
        if op.name not in _ONE_DIM_AT_MOST:
            x = data.tensor(row.make_rows(data, 3, 2 * n).reshape(3, 2, n))
            yield op(x, dim=(1, 2))
            yield op(data.tensor(x.values.swapaxes(0, 1).copy()), dim=(0, -1))
            yield op(data.tensor(x.values.T.copy()), dim=(0, 1))

    name = row.op.name
    op = operator(name, bound=tolerances.exact if name in _EXACT else tolerances.normwise)
    compilation = Compilation(integer_dtypes=("int32", "int64"))
    return SizeSweep(
        op,
        build,
        sizes=Sizes(largest=8193, samples_per_ordinary_size=0),
        gradients=Gradients(of_operands=[0]),
        compilation=compilation if name in _COMPILED else NOT_COMPILED,
        expanded_operands=False,
    )


size_sweep.register("reductions", [_over_several_dims(row) for row in TABLE])
