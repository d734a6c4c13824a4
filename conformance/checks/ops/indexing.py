"""Checks of operators that gather, scatter, mask and move elements.

The data are chosen so that nearly nothing rounds, and most results must be exact. Each builder
yields the samples of one or a few operators for the size n.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import (
    NOT_COMPILED,
    Compilation,
    Gradients,
    Sizes,
    SizeSweep,
    SpecialValues,
)
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, FLOAT32, FLOATS, INT32, Array
from conformance.numerics.expected import exactly
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.payloads import (
    addends,
    filler,
    mask,
    payload,
    repeated,
    terms,
    unique,
    wrapping,
)
from conformance.samples.sample import Function, Operator


def selections(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(payload(data, 3, n), 1, repeated(data, n, n))
    yield op(payload(data, 7, n), 0, Operand.of([6, 0, 3, 3], INT32))
    yield op(payload(data, n, 5), 0, repeated(data, n, 19))
    yield op(payload(data, 2, 3, n, 2), 1, repeated(data, 3, 4))


def gather_samples(op: Operator, data: InputGenerator, n: int) -> Samples:
    for x, dim, index in (
        (payload(data, 3, n), 1, repeated(data, n, 3, n)),
        (payload(data, 7, n), 0, repeated(data, 7, 4, n)),
        (payload(data, 2, 3, n, 2), 1, repeated(data, 3, 2, 2, n, 2)),
    ):
        yield op(x, dim, index) if op.name == "gather" else op(x, index, dim)
    if op.name == "gather":  # an index that is smaller than the tensor
        yield op(payload(data, 4, n, 3), -2, repeated(data, n, 2, 5, 2))


def take_samples(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(payload(data, 3, n), data.indices(data.rng.integers(-3 * n, 3 * n, n), (n,)))


def subscripts(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(payload(data, 3, n), (slice(None), wrapping(data, n)))
    yield op(payload(data, n, 4, 3), (wrapping(data, n), slice(1, None, 2), repeated(data, 3, n)))
    yield op(payload(data, 3, n), (mask(data, 3, n),))


def lookups(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(repeated(data, n, 2, n), data.random(n, 5), padding_idx=0)
    yield op(repeated(data, 7, 19), data.random(7, n), scale_grad_by_freq=True)


def bags(op: Operator, data: InputGenerator, n: int) -> Samples:
    offsets = data.indices([0, 0, 1, 8, 19])
    for mode in ("sum", "max", "mean"):
        weights = {"per_sample_weights": terms(data, 19)} if mode == "sum" else {}
        table = data.tensor(data.rng.permuted(np.tile(np.arange(-7, 0), (n, 1)), axis=1).T)
        yield op(
            repeated(data, 7, 19),
            table,
            offsets,
            mode=mode,
            include_last_offset=True,
            padding_idx=3,
            **weights,
        )


def slices_written(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples of index_add, index_copy or index_fill, along each kind of dimension."""
    for shape, dim in (((3, n), 1), ((n, 5), 0), ((2, n, 1, 2), 1)):
        if op.name == "index_add":
            alpha = {} if data.dtype is BOOL else {"alpha": 2}
            yield op(terms(data, *shape), dim, repeated(data, n, n), addends(data, *shape), **alpha)
        elif op.name == "index_copy":
            yield op(payload(data, *shape), dim, unique(data, n), payload(data, *shape))
        else:
            yield op(payload(data, *shape), dim, wrapping(data, n), filler(data))


def put_samples(op: Operator, data: InputGenerator, n: int) -> Samples:
    if op.name == "put":
        yield op(terms(data, 3, n), wrapping(data, n), terms(data, n), accumulate=True)
        yield op(payload(data, 3, n), unique(data, n), payload(data, n))
        return
    yield op(terms(data, n, 5), (wrapping(data, n),), addends(data, n, 5), accumulate=True)
    yield op(payload(data, 3, n), (repeated(data, 3, n), unique(data, n)), payload(data, n))
    yield op(terms(data, 7, n), (repeated(data, 7, 19),), terms(data, n), accumulate=True)
    yield op(payload(data, 3, n), (mask(data, 3, n),), payload(data))


def scatter_samples(op: Operator, data: InputGenerator, n: int) -> Samples:
    if op.name == "scatter":
        yield op(payload(data, 3, n), 1, unique(data, 3, n), payload(data, 3, n))
        yield op(payload(data, 7, n), 0, repeated(data, 7, 2, n), filler(data))
        yield op(payload(data, 2, 3, 2, n), 3, unique(data, 2, 2, 1, n), payload(data, 2, 2, 1, n))
    else:
        yield op(terms(data, 3, n), 1, repeated(data, n, 3, n), addends(data, 3, n))
        yield op(terms(data, 7, n), 0, repeated(data, 7, 19, n), terms(data, 19, n))
        yield op(terms(data, 2, 3, n, 2), 1, repeated(data, 3, 2, 2, n, 1), terms(data, 2, 2, n, 1))


def scattered_reductions(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples of scatter_reduce or index_reduce, with every reduction.

    amax gets negative data and amin positive data, so that a stray 0 shows.
    """
    per_element = op.name == "scatter_reduce"
    ways = ["amax", "mean", "amin", "prod"]
    if per_element:  # index_reduce has no sum
        ways.append("sum")
    for way in ways:
        for include_self in (False, True):
            if way in ("amax", "amin"):
                x, source = (
                    data.whole(*((-99, -1) if way == "amax" else (1, 99)), 3, n) for _ in range(2)
                )
            elif way == "prod":
                x, source = (
                    terms(data, 3, n),
                    data.tensor(np.sign(terms(data, 3, n).values.real * 1), (3, n)),
                )
            else:
                x, source = terms(data, 3, n), terms(data, 3, n)
            index = repeated(data, n, 3, n) if per_element else repeated(data, n, n)
            if data.dtype is not BOOL or way == ("sum" if per_element else "amax"):
                yield op(x, 1, index, source, way, include_self=include_self)


def mask_samples(op: Operator, data: InputGenerator, n: int) -> Samples:
    for shape, masked in (((3, n), (3, n)), ((3, n), (n,)), ((2, 2, n, 2), (2, 1, n, 2))):
        x, chosen = payload(data, *shape), mask(data, *masked)
        if op.name == "where":
            yield op(chosen, x, payload(data, *shape))
        else:
            more = {"masked_fill": [filler(data)], "masked_scatter": [payload(data, *shape)]}
            yield op(x, chosen, *more.get(op.name, []))


def clamp_samples(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = payload(data, 3, n)
    yield op(x, payload(data, 3, n), payload(data, 3, n))
    yield op(x, filler(data))
    yield op(x, None, payload(data, n))
    yield op(x, payload(data, 3, 1))
    if not data.dtype.is_float:
        yield op(x, None, filler(data) // 2)


def nonzeros(op: Operator, data: InputGenerator, n: int) -> Samples:
    for shape in ((n,), (3, n), (2, n, 3)):
        x = payload(data, *shape).put(data.rng.random(shape) < 0.6, 0).put((-1,) * len(shape), 1)
        yield op(x.put((0,) * len(shape), np.nan) if data.dtype.is_float else x)


def counts(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = data.tensor(repeated(data, min(n, 120), n).values)
    if op.name == "bincount":
        yield op(x, minlength=7)
        yield op(x, Operand.of(data.rng.integers(1, 4, n), FLOAT32))
    else:
        yield op(x + 0.5, bins=32, min=0, max=128)


def join_samples(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(
        [
            payload(data, 3, n),
            payload(data, 3, n if op.name == "stack" else 2),
            payload(data, 3, n),
        ],
        dim=1,
    )
    if n <= 8193:
        yield from (op([payload(data, 2, 3, n, 2) for _ in range(3)], dim=dim) for dim in (1, -1))
        yield op([payload(data, 3, n)])
    if n <= 1025:
        yield op([payload(data, 3 if op.name == "stack" else k % 4, 2) for k in range(n)], dim=0)


# For each operator, the sets of arguments that follow a tensor of shape (3, n).
_MOVES: dict[str, list[tuple[Any, ...]]] = {
    "flip": [((1,),), ((0, 1),)],
    "roll": [((1, -5), (0, 1)), (7,)],
    "tril": [(1,), (-1,)],
    "triu": [(2,), (-1,)],
    "repeat_interleave": [(3, 1), (2, 0)],
    "repeat": [((1, 2, 1, 3),)],
    "clone": [()],
}


def moves(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield from (op(payload(data, 3, n), *arguments) for arguments in _MOVES[op.name])
    yield op(payload(data, n, 5), *_MOVES[op.name][0])
    if op.name not in ("tril", "triu") and n <= 8193:  # OpInfo has batches of those
        yield op(payload(data, 2, 3, n, 2), *_MOVES[op.name][0])


def _by_numpy(function: Function) -> Function:
    """Return a reference that expects exactly what the NumPy function gives."""

    def reference(x: Operand, *args: Any) -> Any:
        arrays = (each.values if isinstance(each, Operand) else each for each in args)
        return exactly(function(x.values, *arrays), x.dtype)

    return reference


def _gathered(x: Array, dim: int, index: Array) -> Array:
    places: list[Array] = list(np.indices(index.shape, sparse=True))
    places[dim] = index
    return x[tuple(places)]


_REFERENCES = {
    "index_select": _by_numpy(lambda x, dim, index: np.take(x, index, dim)),
    "gather": _by_numpy(_gathered),
    "take_along_dim": _by_numpy(np.take_along_axis),
    "take": _by_numpy(np.take),
    "masked_select": _by_numpy(lambda x, chosen: x[np.broadcast_to(chosen, x.shape)]),
    "flip": _by_numpy(np.flip),
    "roll": _by_numpy(np.roll),
    "tril": _by_numpy(np.tril),
    "triu": _by_numpy(np.triu),
    "repeat_interleave": _by_numpy(np.repeat),
    "repeat": _by_numpy(np.tile),
    "clone": _by_numpy(np.copy),
}


# The positions of the operands that may also be passed as out=.
_OVERWRITTEN: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("index_add", "index_copy", "scatter", "scatter_add", "tril", "triu"), (0,)),
    "where": (1, 2),
    "clamp": (0, 1, 2),
}


def subscript(x: torch.Tensor, index: Any) -> torch.Tensor:
    return x[index]


_ACCUMULATING = ("index_add", "scatter_add", "index_put")


def _row(
    name: str,
    build: size_sweep.Builder,
    *,
    rounds: bool = False,
    largest_size: int = 70_001,
    check_gradients: bool = True,
    compiled: bool = True,
    expanded_operands: bool = False,
) -> SizeSweep:
    """Return an operator's row. Its results and gradients must be exact, unless it `rounds`."""
    bound = tolerances.normwise if rounds else tolerances.exact
    own = {"function": subscript} if name == "__getitem__" else {}
    return SizeSweep(
        operator(name, _REFERENCES.get(name), bound, **own),
        build,
        sizes=Sizes(largest=largest_size, largest_in_every_dtype=True),
        gradients=Gradients(
            of_operands=(0, 1, 2, 3) if check_gradients else (),
            bound=bound,
            infinite_grad_output=not rounds,
            subnormal_grad_output=True,
        ),
        compilation=Compilation() if compiled else NOT_COMPILED,
        special_values=SpecialValues(subnormal_operands=2 if name in _ACCUMULATING else 0),
        expanded_operands=expanded_operands,
        out_may_alias_operands=_OVERWRITTEN.get(name, ()),
    )


REDUCING = [
    _row(name, scattered_reductions, rounds=True, largest_size=8193)
    for name in ("scatter_reduce", "index_reduce")
]
size_sweep.register(
    "indexing",
    [
        _row("index_select", selections, expanded_operands=True, largest_size=300_007),
        _row("gather", gather_samples, expanded_operands=True),
        _row("take_along_dim", gather_samples, expanded_operands=True, compiled=False),
        _row("take", take_samples, compiled=False),
        _row("__getitem__", subscripts),
        _row(f"{FUNCTIONAL}embedding", lookups, rounds=True),
        _row(f"{FUNCTIONAL}embedding_bag", bags, rounds=True, compiled=False, largest_size=4099),
        *(_row(name, slices_written) for name in ("index_add", "index_copy", "index_fill")),
        _row("index_put", put_samples),
        _row("put", put_samples, compiled=False),
        *(_row(name, scatter_samples) for name in ("scatter", "scatter_add")),
        *REDUCING,
        *(
            _row(name, mask_samples, expanded_operands=True)
            for name in ("where", "masked_fill", "masked_scatter")
        ),
        _row("clamp", clamp_samples, expanded_operands=True, check_gradients=False),
        _row("masked_select", mask_samples, compiled=False, largest_size=300_007),
        _row("nonzero", nonzeros, compiled=False, largest_size=300_007, check_gradients=False),
        *(
            _row(name, counts, compiled=False, largest_size=1025, check_gradients=False)
            for name in ("bincount", "histc")
        ),
        *(_row(name, join_samples) for name in ("cat", "stack")),
        *(_row(name, moves, expanded_operands=True) for name in _MOVES),
    ],
)


@check(
    *(row.op for row in REDUCING),
    dtypes=FLOATS,
    modes=EAGER,
    basis="what PyTorch computes on the CPU, where NaN propagates",
)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """A NaN or an infinity counts in the element that it is reduced into, among other values."""
    for sample in scattered_reductions(op, data, 67):
        x, dim, index, source, way = sample.args
        for special in (np.nan, -np.nan, np.inf, -np.inf):
            marked = source.put(data.rng.random(source.shape) < 0.1, special)
            yield op(x.put((0, 0), special), dim, index, marked, way, **sample.kwargs)
