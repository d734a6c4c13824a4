"""The table of the functions that take sparse tensors, each with a generator of its calls.

The values are small whole numbers, so that sums of their products do not round.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from conformance.checks.sparse import meanings
from conformance.checks.sparse.operators import SparseFunction
from conformance.execution.sample_source import Samples
from conformance.numerics import tolerances
from conformance.numerics.dtypes import COMPLEXES, FLOAT16, FLOAT32, FLOAT64, FLOATS, INT64, NUMBERS
from conformance.numerics.layouts import COLUMN_SLICED, DENSE, TRANSPOSED, Shape
from conformance.numerics.operand import Operand
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator
from conformance.samples.sparse import (
    COMPRESSED,
    FORMATS,
    PATTERNS,
    UNCOALESCED,
    Format,
    Pattern,
    Sparse,
    layout_of,
    scattered,
    shape_of,
)


@dataclass(frozen=True)
class Inputs:
    """Draws the operands of calls in one format, with one pattern of stored elements."""

    data: InputGenerator
    format: Format
    pattern: Pattern
    rows: int = 10  # of the usual matrix; a multiple of each block's height
    columns: int = 12
    has_zeros: bool = True  # among the values that are drawn

    @property
    def shape(self) -> Shape:
        """The usual shape: a matrix, with a further axis if the format is hybrid."""
        return (self.rows, self.columns, *[3] * self.format.dense_dims)

    def dense(self, *shape: int) -> Operand:
        """Draw whole numbers of magnitude up to 3."""
        x = self.data.whole(-3, 3, *shape)
        return x if self.has_zeros else x.put(x.values == 0, 1)

    def strided(self, *shape: int) -> Operand:
        layouts = [DENSE, TRANSPOSED, COLUMN_SLICED] if len(shape) > 1 else [DENSE]
        return self.dense(*shape).laid_out(self.data.choice(layouts))

    def sparse(self, *shape: int) -> Sparse:
        return self.format.draw(self.data, self.dense, shape or self.shape, self.pattern)

    def other(self, *shape: int) -> Sparse:
        """Draw a second operand, which stores other elements than the first."""
        return self.format.draw(self.data, self.dense, shape or self.shape, scattered)

    def without_zeros(self, *shape: int) -> Sparse:
        """Draw a tensor whose values show what is stored. If they can be, they are below zero."""
        values = partial(self.data.whole, -4, -1)
        if self.data.dtype.name in ("bool", "uint8"):
            values = partial(self.data.full, 3)
        return self.format.draw(self.data, values, shape or self.shape, self.pattern)

    def factor(self, value: int) -> int | bool:
        return True if self.data.dtype.name == "bool" else value


def every_format(data: InputGenerator, formats: Sequence[Format] = FORMATS) -> Iterator[Inputs]:
    """Yield each format with each pattern in float32, and with one pattern in other dtypes."""
    for each in formats:
        for pattern in PATTERNS if data.dtype is FLOAT32 else [data.choice(PATTERNS[:2])]:
            yield Inputs(data, each, pattern)


Calls = Callable[[Operator, Inputs], Samples]


def pairs(op: Operator, make: Inputs) -> Samples:
    if op.name == "add" and make.format.layout == "csr" and make.format.dense_dims:
        return  # The CPU, which tells what may be refused, would write out of bounds.
    options = {} if op.name == "mul" else {"alpha": make.factor(2)}
    yield op(make.sparse(), make.other(), **options)
    yield op(make.other(), make.sparse())
    yield op(make.sparse(), make.strided(*make.shape), **options)
    yield op(make.strided(*make.shape), make.sparse(), **options)


def scaled(op: Operator, make: Inputs) -> Samples:
    yield op(make.sparse(), 2)
    yield op(make.sparse(), make.data.tensor(2))
    if op.name == "div":
        yield from (op(make.sparse(), 2, rounding_mode=mode) for mode in ("floor", "trunc"))


def pairs_and_scaled(op: Operator, make: Inputs) -> Samples:
    yield from itertools.chain(pairs(op, make), scaled(op, make))


def product(op: Operator, make: Inputs) -> Samples:
    if not make.format.dense_dims:
        rows, columns = make.shape
        yield op(make.sparse(), make.strided(columns, 6))
        if op.name != "hspmm":
            yield op(make.strided(6, rows), make.sparse())
            yield op(make.sparse(), make.other(columns, 6))


def added_product(op: Operator, make: Inputs) -> Samples:
    factors = {"beta": make.factor(2), "alpha": make.factor(3)}
    for call in product(op, make):
        shape = shape_of(call.args[0])[0], shape_of(call.args[1])[1]
        yield op(make.strided(*shape), *call.args, **factors)
        yield op(make.dense(shape[1]), *call.args, **factors)
        if {*map(layout_of, call.args)} != {"csc"}:  # with three, the CPU corrupts its heap
            yield op(make.other(*shape), *call.args, **factors)
        if make.data.dtype.is_float:  # documented: with beta=0, not even a NaN is read
            yield op(make.data.full(np.nan, *shape), *call.args, beta=0)


def vector_product(op: Operator, make: Inputs) -> Samples:
    if not make.format.dense_dims:
        operands = make.sparse(), make.dense(make.columns)
        if op.name == "addmv":
            yield op(make.dense(make.rows), *operands, beta=make.factor(2), alpha=make.factor(3))
        else:
            yield op(*operands)


def batched_product(op: Operator, make: Inputs) -> Samples:
    if not make.format.dense_dims:
        yield op(make.sparse(3, *make.shape), make.strided(3, make.columns, 5))


def sampled_product(op: Operator, make: Inputs) -> Samples:
    if not make.format.dense_dims:
        for batch in ((), (2,)):
            factors = make.strided(*batch, make.rows, 5), make.strided(*batch, 5, make.columns)
            yield op(make.without_zeros(*batch, *make.shape), *factors, beta=2, alpha=3)


def reduction(op: Operator, make: Inputs) -> Samples:
    yield op(make.sparse())
    for dim in (0, -1, (0, 1)):
        yield op(make.sparse(), dim=dim)
        if op.name == "sum":
            yield op(make.sparse(), dim=dim, keepdim=True)


def along_each_axis(op: Operator, make: Inputs) -> Samples:
    for dim in range(len(make.shape)):
        yield op(make.without_zeros(), dim)


def alone(op: Operator, make: Inputs) -> Samples:
    yield op(make.sparse())
    yield op(make.sparse(2, *make.shape))


def with_arguments(*choices: tuple[object, ...]) -> Calls:
    return lambda op, make: (op(make.sparse(), *arguments) for arguments in choices)


def permuted(op: Operator, make: Inputs) -> Samples:
    yield op(make.sparse(2, *make.shape), (2, 0, 1, 3)[: len(make.shape) + 1])


def joined(op: Operator, make: Inputs) -> Samples:
    for dim in range(len(make.shape)):
        yield op([make.other(), make.sparse(), make.other()], dim)


def selected(op: Operator, make: Inputs) -> Samples:
    for dim, length in enumerate(make.shape):
        index = make.data.rng.integers(0, length, length + 1)  # so that one is repeated
        yield op(make.sparse(), dim, Operand.of(index, INT64))


def masked(op: Operator, make: Inputs) -> Samples:
    """Yield calls with a coalesced mask. PyTorch documents that another gives duplicates."""
    layout = "coo" if make.format.layout == UNCOALESCED else make.format.layout
    mask = replace(make, format=replace(make.format, layout=layout)).without_zeros()
    yield op(make.strided(*make.shape), mask)
    yield op(make.other(), mask)


def converted(op: Operator, make: Inputs) -> Samples:
    """Convert to the format from a dense tensor, and from the format to each layout."""

    def target(layout: str, block: tuple[int, ...]) -> dict[str, object]:
        name = f"sparse_{layout if layout in COMPRESSED else 'coo'}"
        return {"layout": getattr(torch, name), **({"blocksize": block} if block else {})}

    own = make.format
    yield op(make.strided(*make.shape), **target(own.layout, own.block), dense_dim=own.dense_dims)
    for layout in ("coo", *COMPRESSED):
        block = (own.block or (2, 3)) if layout.startswith("b") else ()
        yield op(make.sparse(), **target(layout, block))


def cast(op: Operator, make: Inputs) -> Samples:
    yield op(make.sparse(), FLOAT16 if make.data.dtype is FLOAT32 else FLOAT32)


_WIDE = (FLOAT32, FLOAT64)
_FOR_BLAS = (*_WIDE, *COMPLEXES)
_INEXACT = (*FLOATS, *COMPLEXES)
_SUMMED = (*NUMBERS, *COMPLEXES)

SAMPLED_ADDMM = SparseFunction(
    "sparse.sampled_addmm", meanings.sampled_addmm, tolerances.normwise, _FOR_BLAS
)
ARITHMETIC: dict[SparseFunction, Calls] = {
    SparseFunction("add"): pairs,
    SparseFunction("sub", dtypes=_SUMMED): pairs,
    SparseFunction("mul"): pairs_and_scaled,
    SparseFunction("div", dtypes=_SUMMED): scaled,
    SparseFunction("pow", bound=tolerances.elementwise, dtypes=_SUMMED): scaled,
}
PRODUCTS: dict[SparseFunction, Calls] = {
    SparseFunction("mm", dtypes=_INEXACT): product,
    SparseFunction("matmul", dtypes=_FOR_BLAS): product,
    SparseFunction("sparse.mm", torch.mm, dtypes=_FOR_BLAS): product,
    SparseFunction("hspmm", torch.mm, dtypes=_WIDE): product,
    SparseFunction("addmm", dtypes=_INEXACT): added_product,
    SparseFunction("sparse.addmm", torch.addmm, dtypes=_FOR_BLAS): added_product,
    SparseFunction("mv", dtypes=_FOR_BLAS): vector_product,
    SparseFunction("addmv", dtypes=_FOR_BLAS): vector_product,
    SparseFunction("bmm", dtypes=_WIDE): batched_product,
    SAMPLED_ADDMM: sampled_product,
}
REDUCTIONS: dict[SparseFunction, Calls] = {
    SparseFunction("sum"): reduction,
    SparseFunction("sparse.sum", torch.sum, dtypes=_INEXACT): reduction,
    SparseFunction("norm", bound=tolerances.normwise, dtypes=_WIDE): alone,
    SparseFunction("any"): alone,
    SparseFunction("sparse.softmax", meanings.softmax, tolerances.normwise, _WIDE): along_each_axis,
    SparseFunction(
        "sparse.log_softmax", meanings.log_softmax, tolerances.normwise, _WIDE
    ): along_each_axis,
}


def _moving(name: str, dense: Callable[..., torch.Tensor] | None = None) -> SparseFunction:
    return SparseFunction(name, dense, tolerances.exact)


MOVES: dict[SparseFunction, Calls] = {
    _moving("to_sparse", meanings.unchanged): converted,
    _moving("to_dense"): alone,
    _moving("coalesce", meanings.unchanged): alone,
    _moving("clone"): alone,
    SparseFunction("to", bound=tolerances.exact, dtypes=NUMBERS): cast,
    _moving("t"): alone,
    _moving("transpose"): with_arguments((0, 1), (-1, -2)),
    _moving("permute"): permuted,
    _moving("unsqueeze"): with_arguments((0,), (1,), (-1,)),
    _moving("select"): with_arguments((0, 1), (1, -1), (-1, 2)),
    _moving("narrow_copy"): with_arguments((0, 1, 2), (1, 2, 3)),
    _moving("index_select"): selected,
    _moving("cat"): joined,
    _moving("stack"): joined,
    _moving("sparse_mask", meanings.masked): masked,
}
TABLE = ARITHMETIC | PRODUCTS | REDUCTIONS | MOVES
