"""Sorting, selecting by rank, and searching in what is sorted."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import Samples, check
from conformance.checks.templates import dimwise, size_sweep
from conformance.checks.templates.dimwise import FOR_COSTLY_KERNELS, ROWS, Along, Options
from conformance.checks.templates.size_sweep import Sized
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, EVERY_DTYPE, INT32, INT64, Array
from conformance.numerics.expected import Expected, exactly
from conformance.numerics.operand import Operand
from conformance.numerics.references import orders
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.samples import values
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BROAD, ONE
from conformance.samples.sample import Function, Operator
from conformance.samples.variants import mixed, optional_forms


def shuffled(data: InputGenerator, count: int, n: int) -> Array:
    """Rows of one sign, so that a stray 0 comes first or last. A float row has few ties."""
    if data.dtype is BOOL:
        return data.rng.random((count, n)) < 0.5
    sizes = data.rng.uniform(1, 120, (count, n))
    return sizes * (-1 if data.dtype.limits[0] < 0 else 1) ** np.arange(count)[:, None]


def one_favourite(data: InputGenerator, count: int, n: int) -> Array:
    """Just over half of each row is one value, the tail among them."""
    found = shuffled(data, count, n)
    found[:, data.rng.permutation(n)[: n // 2 + 1]] = found[:, -1:]
    return found


def directions(_: int) -> list[Options]:
    return [{}, {"descending": True}]


def tops(n: int) -> list[Options]:
    few = min(3, n)
    return [
        {"k": few},
        {"k": few, "largest": False},
        {"k": n // 2 + 1, "sorted": False},
        *({"k": k} for k in {1, n}),
    ]


def ranks(n: int) -> list[Options]:
    return [{"k": min(2, n)}, {"k": n, "keepdim": True}, {"k": n // 2 + 1}]


def _ranking(name: str, found: orders.Values, canonical_form: Function, **more: Any) -> Along:
    is_order = canonical_form in (canonical.ordered, canonical.top)
    reference = orders.pointed_at(found, is_order, copies=1 if name == "argsort" else 2)
    raw = operator(name, bound=tolerances.exact)
    return Along(
        operator(name, reference, canonical_form=canonical_form),
        shuffled,
        orders=True,
        raw=raw,
        **more,
    )


SORT = _ranking("sort", orders.sorted_values, canonical.ordered, options=directions, costly=True)
ARGSORT = _ranking(
    "argsort", orders.sorted_values, canonical.ordered, options=directions, costly=True
)
MODE = operator("mode", orders.pointed_at(orders.median), canonical_form=canonical.selected)

dimwise.register(
    "sorting",
    [
        SORT,
        ARGSORT,
        _ranking("topk", orders.top, canonical.top, options=tops),
        _ranking("kthvalue", orders.kth, canonical.kth_selected, options=ranks),
        _ranking("median", orders.median, canonical.selected),
        _ranking("nanmedian", orders.nanmedian, canonical.selected, traced=False),
    ],
)


@check(
    operator("sort", orders.stable_sort),
    operator("argsort", lambda x, **options: orders.stable_sort(x, **options)[1]),
    dtypes=EVERY_DTYPE,
    basis="the documentation of stable=True",
    only=lambda case: (
        not case.mode.is_compiled or (case.op == "sort" and case.dtype in FOR_COSTLY_KERNELS)
    ),
)
def stability(op: Operator, data: InputGenerator) -> Samples:
    """Equal elements keep their order, in both directions."""
    for n in data.lengths(BROAD if data.eager else ONE, every=False):
        x = data.whole(-2, 2, ROWS, n).put(0, 1)
        x = x * data.signs(ROWS, n) if data.dtype.is_float else x  # the two zeros are equal
        for descending in (True, False) if data.eager else (True,):
            yield op(x, dim=1, descending=descending, stable=True)
            if data.eager and n < 300:
                yield op(x.transpose(), dim=0, descending=descending, stable=True)
    if data.eager:
        for shape, dim in itertools.product(((5, 33, 19), (131, 3, 67)), range(3)):
            options = {"dim": dim, "descending": data.choice((True, False)), "stable": True}
            yield from mixed(op(data.whole(1, 3, *shape), **options), data)
        sample = op(data.random(2, 70_001), dim=1, stable=True)
        yield from (sample, *optional_forms(sample))


def _places(
    haystack: Operand, needles: Operand, right: bool = False, out_int32: bool = False
) -> Expected:
    found = np.searchsorted(haystack.values, needles.values, "right" if right else "left")
    return exactly(found, INT32 if out_int32 else INT64)


def searches(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Among ties, and for needles that lie below, on, between and above the values."""
    marks = values.landmarks(data.dtype)
    pool = np.concatenate([marks, data.random(n // 2 + 1).values])
    haystack = data.tensor(np.sort(data.rng.choice(pool, n)), (n,))
    needles = data.tensor(np.resize(data.rng.permutation(pool), 67))
    operands = (haystack, needles) if op.name == "searchsorted" else (needles, haystack)
    yield op(*operands, right=True)
    yield op(*operands, out_int32=True)


def majorities(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = data.tensor(one_favourite(data, 3, n), (3, n))
    yield op(x, dim=1)
    yield op(x.transpose(), dim=0)


def quantiles(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Eighths, whose ranks are exact."""
    x = data.tensor(shuffled(data, 3, n), (3, n))
    for way in ("linear", "lower", "higher", "midpoint"):
        yield op(x, data.tensor([0, 0.375, 0.875, 1]), dim=1, interpolation=way)
    yield op(x.put((0, n // 2), np.nan).put((0, 0), 1), 0.75, dim=1)


def duplicates(op: Operator, data: InputGenerator, n: int) -> Samples:
    pool = np.concatenate([values.landmarks(data.dtype), data.random(n // 4 + 1).values])
    runs = np.repeat(
        data.rng.choice(pool[(pool != 0) | (data.dtype is BOOL)], n), data.rng.integers(1, 4, n)
    )
    yield op(data.tensor(runs[:n]), return_inverse=True, return_counts=True)


size_sweep.register(
    "sorting",
    [
        Sized(operator("searchsorted", _places), searches, expands=False),
        Sized(
            operator("bucketize", lambda x, edges, **options: _places(edges, x, **options)),
            searches,
            expands=False,
        ),
        Sized(MODE, majorities, traced=0),
        *(Sized(operator(name), quantiles, traced=0) for name in ("quantile", "nanquantile")),
        *(
            Sized(operator(name, bound=tolerances.exact), duplicates, traced=0)
            for name in ("unique", "unique_consecutive")
        ),
    ],
)
