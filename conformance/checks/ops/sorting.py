"""Checks of sorting, selection by rank, and searches in sorted data."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from conformance.checks.kinds.samples import Samples, check
from conformance.checks.templates import dimwise, size_sweep
from conformance.checks.templates.dimwise import (
    FOR_COSTLY_KERNELS,
    ROWS,
    Compiles,
    Computation,
    Dimwise,
    Options,
)
from conformance.checks.templates.size_sweep import (
    NOT_COMPILED,
    SizeSweep,
)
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
    """Return rows of one sign each, so that a stray 0 sorts first or last. Floats rarely tie."""
    if data.dtype is BOOL:
        return data.rng.random((count, n)) < 0.5
    sizes = data.rng.uniform(1, 120, (count, n))
    return sizes * (-1 if data.dtype.limits[0] < 0 else 1) ** np.arange(count)[:, None]


def with_a_majority(data: InputGenerator, count: int, n: int) -> Array:
    """Return rows in which just over half the elements equal the last, so mode equals median."""
    found = shuffled(data, count, n)
    found[:, data.rng.permutation(n)[: n // 2 + 1]] = found[:, -1:]
    return found


def directions(_: int) -> list[Options]:
    return [{}, {"descending": True}]


def topk_options(n: int) -> list[Options]:
    few = min(3, n)
    return [
        {"k": few},
        {"k": few, "largest": False},
        {"k": n // 2 + 1, "sorted": False},
        *({"k": k} for k in {1, n}),
    ]


def kthvalue_options(n: int) -> list[Options]:
    return [{"k": min(2, n)}, {"k": n, "keepdim": True}, {"k": n // 2 + 1}]


def _ranking(
    name: str,
    expected_values: orders.Values,
    canonical_form: Function,
    *,
    options: Callable[[int], list[Options]] = lambda _: [{}],
    compiles: Compiles = Compiles.USUAL_KERNELS,
) -> Dimwise:
    """Return the row of an operator that returns indices, which ties leave open.

    Any indices are accepted that point at the expected values.
    """
    is_order = canonical_form in (canonical.ordered, canonical.top)
    reference = orders.pointed_at(expected_values, is_order, copies=1 if name == "argsort" else 2)
    return Dimwise(
        operator(name, reference, canonical_form=canonical_form),
        shuffled,
        options=options,
        computation=Computation.COMPARISON,
        compiles=compiles,
        op_without_ties=operator(name, bound=tolerances.exact),
    )


MODE = operator("mode", orders.pointed_at(orders.median), canonical_form=canonical.selected)

dimwise.register(
    "sorting",
    [
        *(
            _ranking(
                name,
                orders.sorted_values,
                canonical.ordered,
                options=directions,
                compiles=Compiles.FEW_KERNELS,
            )
            for name in ("sort", "argsort")
        ),
        _ranking("topk", orders.top, canonical.top, options=topk_options),
        _ranking("kthvalue", orders.kth, canonical.kth_selected, options=kthvalue_options),
        _ranking("median", orders.median, canonical.selected),
        _ranking("nanmedian", orders.nanmedian, canonical.selected, compiles=Compiles.NOTHING),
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


def _insertion_points(
    haystack: Operand, needles: Operand, right: bool = False, out_int32: bool = False
) -> Expected:
    found = np.searchsorted(haystack.values, needles.values, "right" if right else "left")
    return exactly(found, INT32 if out_int32 else INT64)


def searches(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield searches in data with ties, for values below, on, between and above the data."""
    marks = values.edge_values(data.dtype)
    pool = np.concatenate([marks, data.random(n // 2 + 1).values])
    haystack = data.tensor(np.sort(data.rng.choice(pool, n)), (n,))
    needles = data.tensor(np.resize(data.rng.permutation(pool), 67))
    operands = (haystack, needles) if op.name == "searchsorted" else (needles, haystack)
    yield op(*operands, right=True)
    yield op(*operands, out_int32=True)


def majorities(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples of mode whose answer is unique."""
    x = data.tensor(with_a_majority(data, 3, n), (3, n))
    yield op(x, dim=1)
    yield op(x.transpose(), dim=0)


def quantiles(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples whose quantiles are multiples of 1/8, so that their ranks are exact."""
    x = data.tensor(shuffled(data, 3, n), (3, n))
    for way in ("linear", "lower", "higher", "midpoint"):
        yield op(x, data.tensor([0, 0.375, 0.875, 1]), dim=1, interpolation=way)
    yield op(x.put((0, n // 2), np.nan).put((0, 0), 1), 0.75, dim=1)


def duplicates(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield a sample with runs of equal values, which also recur further on."""
    pool = np.concatenate([values.edge_values(data.dtype), data.random(n // 4 + 1).values])
    runs = np.repeat(
        data.rng.choice(pool[(pool != 0) | (data.dtype is BOOL)], n), data.rng.integers(1, 4, n)
    )
    yield op(data.tensor(runs[:n]), return_inverse=True, return_counts=True)


size_sweep.register(
    "sorting",
    [
        SizeSweep(operator("searchsorted", _insertion_points), searches, expanded_operands=False),
        SizeSweep(
            operator(
                "bucketize", lambda x, edges, **options: _insertion_points(edges, x, **options)
            ),
            searches,
            expanded_operands=False,
        ),
        SizeSweep(MODE, majorities, compilation=NOT_COMPILED),
        *(
            SizeSweep(operator(name), quantiles, compilation=NOT_COMPILED)
            for name in ("quantile", "nanquantile")
        ),
        *(
            SizeSweep(operator(name, bound=tolerances.exact), duplicates, compilation=NOT_COMPILED)
            for name in ("unique", "unique_consecutive")
        ),
    ],
)
