"""A template for operators that work along one dimension: reductions, scans, softmax and sorts.

A family lists its operators as `Dimwise` rows, and `register` turns the rows into checks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import scaling
from conformance.model import Case, Mode
from conformance.numerics.dtypes import (
    BFLOAT16,
    BOOL,
    DTYPES,
    EVERY_DTYPE,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT64,
    WITH_COMPLEX,
    Array,
    DType,
)
from conformance.numerics.layouts import Shape
from conformance.numerics.operand import Operand
from conformance.opinfo.oracle import gradient
from conformance.samples import values
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BEYOND_A_GRID, BROAD, FEW, ONE, Reduction, edges
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import every_layout, mixed, optional_forms

# Returns an array of shape (count, length), in which a dropped or doubled element changes the
# operator's result for its row.
Rows = Callable[[InputGenerator, int, int], Array]
Options = dict[str, Any]

ROWS = 6
# The only dtypes that are compiled for an operator whose kernels take seconds each to build.
FOR_COSTLY_KERNELS = ("float32", "bfloat16", "float16", "int32", "bool")
_LARGE = (Reduction((2, 70_001), 1), Reduction((4099, 17), 0))
_LARGER = (Reduction((2_100_001,), 0), Reduction((70_001, 9), 1), Reduction((70_001, 3), 0))
_MANY = (Reduction((BEYOND_A_GRID, 2), 1), Reduction((2, BEYOND_A_GRID), 0))
_MIXTURES = 24
_SIDES = (1, 2, 3, 5, 8, 16, 19, 32, 33, 64, 100, 131, 257, 513, 1024, 1031, 2053)
_MOST_MIXED = 30_000  # elements


class Computation(Enum):
    """Says what an operator does with the elements, which decides the special inputs it gets."""

    COMPARISON = auto()  # and no arithmetic
    ADDITION = auto()
    MULTIPLICATION = auto()
    OTHER_ARITHMETIC = auto()


class Compiles(Enum):
    """Says how much of an operator runs under torch.compile."""

    USUAL_KERNELS = auto()
    FEW_KERNELS = auto()  # only the first set of options, in the dtypes of FOR_COSTLY_KERNELS
    NOTHING = auto()


@dataclass(frozen=True)
class Dimwise:
    """A row of a family's table: an operator, the source of its data, and what to check."""

    op: Operator
    make_rows: Rows
    _: KW_ONLY
    # Returns the sets of keyword arguments to try at a given length, the usual one first.
    options: Callable[[int], Sequence[Options]] = lambda _: [{}]
    computation: Computation = Computation.OTHER_ARITHMETIC
    compiles: Compiles = Compiles.USUAL_KERNELS
    max_length: int = 10**7
    takes_dtype_argument: bool = False  # whether dtype= casts the input first
    check_gradients: bool = True
    # True if the core level already checks real dtypes, which leaves the complex ones to do.
    real_forward_is_in_core: bool = False
    # If `op` returns indices, ties leave them open, so its outputs are judged in a canonical form.
    # This is the same operator judged directly, for out= and for gradients, on data without ties.
    op_without_ties: Operator | None = None

    def samples(
        self, x: Operand, dim: int | None, data: InputGenerator, all_options: bool = True
    ) -> list[Sample]:
        """Return a sample for each set of options, or for the first set alone.

        Each set costs a kernel when compiled, so there only float32 with static sizes takes all.
        """
        length = x.values.size if dim is None else x.shape[dim]
        options = self.options(int(length) if data.mode is not Mode.DYNAMIC else 8)
        is_affordable = data.eager or (
            data.mode is Mode.COMPILED
            and data.dtype is FLOAT32
            and self.compiles is not Compiles.FEW_KERNELS
        )
        if not (all_options and is_affordable):
            options = options[:1]
        return [self.op(x, dim=dim, **each) for each in options]


def reductions(data: InputGenerator) -> Iterator[Reduction]:
    """Yield the shapes to test, each with an inner, an outer or a middle dim to work along."""
    for n in data.lengths(BROAD):
        yield Reduction((ROWS, n), 1)
        if not data.eager:
            if data.dtype is FLOAT32 or (
                data.mode is Mode.COMPILED and data.dtype in (INT8, INT64)
            ):
                yield Reduction((n, 19), 0)
        elif n in BROAD.eager and (data.dtype is FLOAT32 or n in FEW.eager):
            yield from (Reduction((n,), 0), Reduction((n, 19), 0), Reduction((2, n, 5), 1))
            if n <= 1025:
                yield Reduction((n, 33), 1)
    if data.mode is Mode.COMPILED and data.dtype in (FLOAT32, BFLOAT16, BOOL):
        yield Reduction((8193,), 0)
    if data.eager:
        yield from _LARGE + _MANY + (_LARGER if data.dtype is FLOAT32 else ())


def distinct(data: InputGenerator, *shape: int) -> Operand:
    """Return a tensor with no two equal values along any dimension, for lengths up to 101."""
    steps = [data.rng.permutation(101)[:n] for n in shape]
    grid = sum(np.ix_(*steps)) % 101
    return data.tensor(grid / 8 - 6 if data.dtype.is_float else grid, shape)


def ordinary(row: Dimwise, data: InputGenerator, reduction: Reduction) -> Operand:
    """Return the row's usual data, arranged in the reduction's shape."""
    return data.arranged(row.make_rows(data, reduction.rows, reduction.length), reduction)


def register(family: str, table: Sequence[Dimwise]) -> None:
    """Register the family's checks, each for the rows that it applies to."""
    rows = {row.op.name: row for row in table}

    def ops(wanted: Callable[[Dimwise], bool] = bool) -> list[Operator]:
        return [row.op for row in table if wanted(row)]

    def only(case: Case) -> bool:
        row = rows[case.op]
        if row.real_forward_is_in_core and not DTYPES[case.dtype].is_complex:
            return False
        if not case.mode.is_compiled:
            return True
        if row.compiles is Compiles.FEW_KERNELS:
            return case.dtype in FOR_COSTLY_KERNELS
        return row.compiles is Compiles.USUAL_KERNELS

    @check(*ops(), dtypes=WITH_COMPLEX, family=family, only=only)
    def every_shape(op: Operator, data: InputGenerator) -> Samples:
        """Each element counts once, along an inner, an outer or a middle dimension."""
        row = rows[op.name]
        for reduction in reductions(data):
            if reduction.length <= row.max_length:
                all_options = reduction.shape[0] == ROWS and reduction.length in BROAD.eager
                yield from row.samples(
                    ordinary(row, data, reduction), reduction.dim, data, all_options
                )
        if data.eager and row.max_length > _LARGE[0].length:
            for reduction in _LARGE:
                yield from optional_forms(
                    row.samples(ordinary(row, data, reduction), reduction.dim, data)[0]
                )

    @check(*ops(), dtypes=EVERY_DTYPE, family=family, only=only)
    def every_size(op: Operator, data: InputGenerator) -> Samples:  # of value, not of tensor
        """Values across the dtype's range are right, and no intermediate is narrower than it."""
        row = rows[op.name]
        for n in data.lengths(FEW if data.eager else ONE, most=row.max_length):
            for x in _of_every_magnitude(row, data, n):
                yield from row.samples(x, 1, data)

    @check(*ops(), dtypes=FLOATS, family=family, only=only)
    def special_values(op: Operator, data: InputGenerator) -> Samples:
        """An infinity or a NaN of either sign counts at any position, and only in its own row."""
        row = rows[op.name]
        for n in data.lengths(FEW if data.eager else ONE, most=row.max_length):
            for special in (np.nan, -np.nan, np.inf, -np.inf):
                x = ordinary(row, data, Reduction((ROWS, n), 1))
                places = [0, n - 1, data.choice(edges(n).tolist()), n // 3, n - 1]
                x = x.put(([0, 1, 2, 3, 3], places), special).put(4, special)
                # A long run of -inf, as masking leaves.
                if special < 0:
                    x = x.put(np.s_[1, : n * 3 // 4], special)
                yield from row.samples(x, 1, data)
                if data.eager:
                    yield from row.samples(x.transpose(), 0, data, all_options=False)

    @check(
        *ops(lambda row: row.computation is not Computation.OTHER_ARITHMETIC),
        dtypes=(FLOAT32, FLOAT64, BFLOAT16),
        modes=EAGER,
        family=family,
        # Some CPUs flush subnormals when they round to bfloat16. An operator that only selects
        # elements has no need to round, so only those run in bfloat16.
        only=lambda case: case.dtype != "bfloat16" or rows[case.op].op_without_ties is not None,
    )
    def subnormals(op: Operator, data: InputGenerator) -> Samples:
        """Subnormal numbers keep their value, their order, and their difference from 0."""
        row = rows[op.name]
        for n in (3, 67):
            if row.computation is Computation.MULTIPLICATION:
                x = ordinary(row, data, Reduction((ROWS, n), 1))
                x = x.put(np.s_[:, 0], data.dtype.smallest_normal / 32)
                yield scaling.unless_flushed(row.samples(x, 1, data)[0])
            else:
                x = data.whole(1, 99, ROWS, n).put(np.s_[::2, -1], 0)
                yield scaling.among_subnormals(row.samples(x, 1, data)[0], data.dtype)

    @check(*ops(), dtypes=WITH_COMPLEX, modes=EAGER, family=family, only=only)
    def layouts(op: Operator, data: InputGenerator) -> Samples:
        """The input may have any layout, and in-place and out= calls write only their targets."""
        row = rows[op.name]
        for dim in (-1, 1):
            x = ordinary(row, data, Reduction((3, 5, 19) if dim < 0 else (3, 19, 5), dim % 3))
            sample, *others = row.samples(x, dim, data)
            yield from (*others, *every_layout(sample, data.layouts))
            if row.op_without_ties and data.dtype is not BOOL:
                sample = row.op_without_ties(distinct(data, *x.shape), **sample.kwargs)
            yield from optional_forms(sample, data.targets)

    @check(*ops(), dtypes=WITH_COMPLEX, modes=EAGER, family=family)
    def mixtures(op: Operator, data: InputGenerator) -> Samples:
        """Random combinations of shape, layout, out=, options, ties and NaNs are right too."""
        row = rows[op.name]
        for _ in range(_MIXTURES):
            reduction = _random_reduction(data, row.max_length)
            x = ordinary(row, data, reduction)
            if row.computation is Computation.COMPARISON:
                x = data.choice([x, data.whole(1, 3, *x.shape), _close_together(data, x.shape)])
            if data.dtype.is_float and data.rng.random() < 0.25:
                x = x.put(data.rng.random(x.shape) < 0.3 / reduction.length, np.nan)
            sample = data.choice(row.samples(x, reduction.dim, data))
            if (
                row.takes_dtype_argument
                and data.dtype in (FLOAT16, BFLOAT16)
                and data.rng.random() < 0.3
            ):
                sample = _in_float32(sample)
            yield from mixed(sample, data, expands=False)

    @check(
        *ops(lambda row: row.check_gradients),
        dtypes=FLOATS,
        modes=EAGER,
        backward=True,
        family=family,
    )
    def gradients(op: Operator, data: InputGenerator) -> Samples:
        """The gradient is right at every length, along an inner and an outer dimension."""
        row = rows[op.name]
        lengths = BROAD if data.dtype is FLOAT32 else FEW
        # A tie would leave open which element gets the gradient.
        no_ties = row.op_without_ties is not None

        def operand(reduction: Reduction) -> Operand:
            return distinct(data, *reduction.shape) if no_ties else ordinary(row, data, reduction)

        for n in data.lengths(lengths, least=2, most=101 if no_ties else 4099, every=False):
            for reduction in (Reduction((3, n), 1), Reduction((n, 5), 0)):
                x = operand(reduction)
                for sample in row.samples(x, reduction.dim, data, all_options=n in FEW.eager):
                    if sample.kwargs.get("sorted", True):  # unsorted outputs may be in any order
                        yield gradient(sample, data)
        for _ in range(_MIXTURES // 4):
            reduction = _random_reduction(data, 101 if no_ties else 1025)
            if not no_ties or max(reduction.shape) <= 101:
                x = operand(reduction)
                sample = row.samples(x, reduction.dim, data)[0]
                yield gradient(next(mixed(sample, data, expands=False)), data)


def _random_reduction(data: InputGenerator, longest: int) -> Reduction:
    """Draw a shape of up to four dimensions, and the dim to work along."""
    while True:
        shape = tuple(data.choice(_SIDES) for _ in range(data.rng.integers(1, 5)))
        dim = int(data.rng.integers(len(shape)))
        if math.prod(shape) <= _MOST_MIXED and 1 < shape[dim] <= longest:
            return Reduction(shape, dim)


def _close_together(data: InputGenerator, shape: Shape) -> Operand:
    """Return values that differ only in the lower half of their bits."""
    if data.dtype.is_inexact:
        steps = data.rng.integers(0, 2 ** (data.dtype.real.digits // 2), shape)
        return data.tensor(-1 - steps * data.dtype.real.eps)
    highest = int(data.dtype.limits[1])
    return data.tensor(highest - data.rng.integers(0, 2 * math.isqrt(highest), shape))


def _in_float32(sample: Sample) -> Sample:
    """Add dtype=torch.float32 to the sample, and expect the result for the input cast to it."""

    def reference(x: Operand, dtype: DType, **options: Any) -> Any:
        return sample.op.reference(Operand.of(x.values, dtype), **options)

    return sample.changing(dtype=FLOAT32).judged_by(reference)


def _of_every_magnitude(row: Dimwise, data: InputGenerator, n: int) -> Iterator[Operand]:
    """Yield inputs that span the dtype's range, with rows of length n."""
    # Many ties, and values that are adjacent.
    if row.computation is Computation.COMPARISON or not data.dtype.is_float:
        marks = values.edge_values(data.dtype)
        marks = marks[marks != 0] if data.dtype.is_float else marks  # +0 and -0 would tie
        yield data.tensor(data.rng.choice(marks, (ROWS, n)), (ROWS, n))
        yield data.tensor(data.rng.choice(np.sort(marks)[-2:], (ROWS, n)), (ROWS, n))
    if not data.dtype.is_float:  # overflows a narrow partial result
        yield data.full(data.dtype.limits[1], ROWS, n)
    if data.dtype.is_float:
        yield data.random(ROWS, n)
        yield (data.random(ROWS, n) + 0.75) * data.scales(power=3, count=ROWS)[:, None]
        yield data.random(ROWS, n) + data.signs(ROWS, 1) * 2.0 ** np.arange(2, 14, 2)[:, None]
        reach = min(data.dtype.max_exponent // 2, 30)  # late terms that dwarf the early ones
        yield data.nonzero(ROWS, n) * 2.0 ** np.rint(np.linspace(-reach, reach, n))
