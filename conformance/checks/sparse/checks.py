"""Checks of operators on sparse tensors in each layout, against the same call on dense tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.kinds.sparse import SparseCheck
from conformance.checks.sparse import calls, from_opinfo, meanings, programs
from conformance.checks.sparse.calls import Inputs, every_format
from conformance.checks.sparse.operators import SparseFunction, rejectable, runnable
from conformance.config.family import CheckOptions
from conformance.execution.sample_source import Body
from conformance.numerics import tolerances
from conformance.numerics.dtypes import (
    COMPLEX64,
    FLOAT32,
    FLOATS,
    INT64,
    WITH_COMPLEX,
    DType,
)
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Function, Operator, Sample
from conformance.samples.sparse import (
    FORMATS,
    PLAIN,
    UNCOALESCED,
    Format,
    full,
    layout_of,
    ragged,
    scattered,
    with_empty_rows,
)

_BASIS = "the documentation of torch.sparse: a layout changes the storage, and not the result"
_UNARY = {f: entry for f, entry in from_opinfo.ENTRIES.items() if entry.kind == "unary"}
# The sides of a matrix, around the widths of a warp and a block. Each is a multiple of 6, or odd.
_LARGE_SHAPES = ((1, 1), (33, 31), (6, 1026), (1026, 6), (258, 132))
# Autograd has no formula for these that works on sparse tensors.
_NO_GRADIENT = """
    angle any asin asinh atan atanh cat erf erfinv expm1 hspmm index_select nan_to_num narrow_copy
    norm select sgn sin sinh sqrt tan tanh unsqueeze
"""

Calls = Callable[[SparseFunction, InputGenerator], Samples]


def _for_each(
    functions: Iterable[SparseFunction], dtypes: Sequence[DType] = ()
) -> Callable[[Calls], Body]:
    """Register a check whose body is given each of the functions.

    Without `dtypes`, it has those that OpInfo lists for the device.
    """
    options = CheckOptions(opinfo_dtypes=not dtypes)
    by_name = {function.name: function for function in functions}

    def decorate(make_calls: Calls) -> Body:
        def body(op: Operator, data: InputGenerator) -> Samples:
            return runnable(make_calls(by_name[op.name], data))

        body.__name__, body.__doc__ = make_calls.__name__, make_calls.__doc__
        ops = [function.operator() for function in by_name.values()]
        register = partial(check, modes=EAGER, basis=_BASIS, options=options, kind=SparseCheck)
        # Not even COO is profiled, since a kernel may convert it to CSR.
        return register(*ops, dtypes=dtypes or WITH_COMPLEX, profiled=lambda _: False)(body)

    return decorate


@_for_each([*from_opinfo.ENTRIES, calls.SAMPLED_ADDMM])
def samples(function: SparseFunction, data: InputGenerator) -> Samples:
    """OpInfo's samples give the dense result, in each layout that it lists."""
    if function is calls.SAMPLED_ADDMM:
        return from_opinfo.own_samples(function.operator(), data)
    return from_opinfo.samples_of(from_opinfo.ENTRIES[function], function.operator(), data)


def _unary_calls(function: SparseFunction, data: InputGenerator, special: bool) -> Samples:
    """Yield a call in each format, on multiples of 1/4, so that duplicates add up exactly."""

    def values(*shape: int) -> Operand:
        if not data.dtype.is_inexact:
            return data.whole(-3, 3, *shape)
        x = data.drawn(
            lambda: (data.rng.integers(0, 6, shape) + 0.5) / 2 * data.signs(*shape), shape
        )
        if special and data.dtype.is_float:
            x = x.put(data.rng.random(shape) < 0.2, data.choice([np.inf, -np.inf, np.nan]))
        return x

    listed = from_opinfo.layouts_of(_UNARY[function])
    for make in every_format(data, [each for each in FORMATS if each.layout in listed]):
        batch = data.choice([(), (), (2,)])
        x = make.format.draw(data, values, (*batch, *make.shape), make.pattern)
        yield function.operator()(x)


@_for_each(_UNARY)
def unary(function: SparseFunction, data: InputGenerator) -> Samples:
    """A function of each element is applied to the sum of its duplicates, in place too."""
    for sample in _unary_calls(function, data, special=True):
        # Some functions, such as nan_to_num, ask for a coalesced tensor.
        yield replace(sample, may_be_rejected=layout_of(sample.args[0]) == UNCOALESCED)
        if data.dtype is FLOAT32:
            yield from function.other_forms(sample)


@_for_each(calls.TABLE, WITH_COMPLEX)
def patterns(function: SparseFunction, data: InputGenerator) -> Samples:
    """Every format gives the dense result: with duplicates, empty rows, and nothing stored."""
    has_forms = function in calls.ARITHMETIC | calls.PRODUCTS and data.dtype is FLOAT32
    for make in every_format(data):
        for sample in rejectable(calls.TABLE[function](function.operator(), make)):
            yield sample
            if has_forms and make.pattern is scattered:
                yield from function.other_forms(sample)


@_for_each([f for f in calls.ARITHMETIC if f.name in ("add", "sub", "mul")], (FLOAT32, INT64))
def broadcasting(function: SparseFunction, data: InputGenerator) -> Samples:
    """Either operand is broadcast along any axis as a dense one is, or the call is refused."""
    op, shapes = function.operator(), [(4, 6), (4, 1), (1, 6), (1, 1), (6,), (2, 4, 6)]
    hybrid = Format("coo", dense_dims=1)
    for each, (left, right) in itertools.product(
        (*PLAIN, hybrid), itertools.product(shapes, shapes)
    ):
        make = Inputs(data, each, data.choice([full, scattered]))
        if each.fits(left):
            x, dense = make.sparse(*left), make.dense(*right)
            yield from rejectable([op(x, dense), op(dense, x)])
            # The CPU takes a batch of CSR matrices for one, and reads out of bounds.
            overruns = op.name == "add" and each.layout == "csr" and len(left) == len(right) == 3
            if each.fits(right) and not overruns:
                yield from rejectable([op(x, make.other(*right))])


@_for_each(calls.TABLE, (FLOAT32,))
def sizes(function: SparseFunction, data: InputGenerator) -> Samples:
    """Long rows, long columns and thousands of stored elements give the dense result."""
    for each, (rows, columns) in itertools.product(PLAIN, _LARGE_SHAPES):
        make = Inputs(data, each, ragged, rows, columns, has_zeros=False)
        if each.fits(make.shape):
            yield from rejectable(calls.TABLE[function](function.operator(), make))


@_for_each(
    [
        SparseFunction(name, dense, function=programs.far_apart)
        for name, dense in (
            ("coalesce", meanings.unchanged),
            ("add", lambda x, y, method: x + y),
            ("mul", lambda x, y, method: x * y),
        )
    ],
    [FLOAT32],
)
def huge_shapes(function: SparseFunction, data: InputGenerator) -> Samples:
    """Indices do not wrap around in a COO tensor of over 2**40 elements, nearly none stored."""
    for layout in ("coo", UNCOALESCED):
        make = Inputs(data, Format(layout), scattered, rows=33, columns=31)
        others = [] if function.name == "coalesce" else [make.other()]
        yield function.operator()(make.sparse(), *others, method=function.name)


def _has_gradient(function: SparseFunction) -> bool:
    is_differentiable = function not in _UNARY or _UNARY[function].dtypes("cpu", backward=True)
    return bool(is_differentiable) and function.name not in _NO_GRADIENT.split()


@_for_each(filter(_has_gradient, [*_UNARY, *calls.TABLE]), (FLOAT32, COMPLEX64))
def gradients(function: SparseFunction, data: InputGenerator) -> Samples:
    """The gradients of the stored values, and of dense operands, are those of the dense call."""
    forward: Iterable[Sample]
    if function in _UNARY:
        forward = _unary_calls(function, data, special=False)
    else:
        # to_sparse does not store a zero, which then gets no gradient.
        inputs = (Inputs(data, each, with_empty_rows, has_zeros=False) for each in FORMATS)
        forward = (s for make in inputs for s in calls.TABLE[function](function.operator(), make))
    for sample in forward:
        yield from function.backward(sample, data)


def _lookups(data: InputGenerator, rows: int, count: int) -> Operand:
    """Draw `count` bags of four indices. Row 1 is the commonest, and the last is never used."""
    indices = data.rng.integers(0, rows - 1, (count, 4))
    return data.indices(np.where(data.rng.random(indices.shape) < 0.2, 1, indices))


def _embedding_program(name: str, function: Function, bound: Bound) -> SparseFunction:
    dense = partial(function, sparse=False)
    return SparseFunction(name, dense, bound, function=function, needs=("backward",))


@_for_each(
    [
        _embedding_program(f"nn.functional.{name}", programs.table_gradient, tolerances.normwise)
        for name in ("embedding", "embedding_bag")
    ],
    FLOATS,
)
def embedding_gradient(function: SparseFunction, data: InputGenerator) -> Samples:
    """With sparse=True a table's gradient is a sparse tensor, and equal to the dense one."""
    is_bag = function.name.endswith("bag")
    poolings = [{"mode": "sum"}, {"mode": "mean"}] if is_bag else [{}]
    sizes = [(7, 3, 4), (7, 1, 0), (40, 33, 9)]
    if data.dtype.accumulator is data.dtype:  # the sums are too long to be exact in 16 bits
        sizes.append((1000, 130, 1025))
    for (rows, width, count), pooling in itertools.product(sizes, poolings):
        grad_output = data.whole(-3, 3, count, *(() if is_bag else (4,)), width)
        operands = _lookups(data, rows, count), data.random(rows, width), grad_output
        for padding in ({}, {"padding_idx": 1}):
            call = partial(function.operator(), *operands, **pooling, **padding)
            yield call(lookups=1, layout=torch.sparse_coo)
            yield from rejectable([call(lookups=2, layout=torch.sparse_coo)])


@_for_each(
    [
        _embedding_program(f"optim.{name}", programs.trained_table, tolerances.derived)
        for name in ("SGD", "Adagrad", "SparseAdam")
    ],
    [FLOAT32],
)
def optimizer_steps(function: SparseFunction, data: InputGenerator) -> Samples:
    """Steps with an embedding's sparse gradient give the table that the dense gradient gives."""
    for rows, width, count in ((7, 3, 4), (300, 33, 129)):
        operands = _lookups(data, rows, count), data.random(rows, width)
        grad_output = data.whole(1, 3, count, 4, width)
        yield function.operator()(*operands, grad_output, function.name.removeprefix("optim."))
