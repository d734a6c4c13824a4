"""The driver for operators that work along one dimension: reductions, scans, softmax and sorts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import scaling
from conformance.model import Case, Mode
from conformance.numerics.dtypes import (
    BFLOAT16,
    BOOL,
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

Rows = Callable[[InputGenerator, int, int], Array]
Options = dict[str, Any]

ROWS = 6
FOR_COSTLY_KERNELS = ("float32", "bfloat16", "float16", "int32", "bool")
_LARGE = (Reduction((2, 70_001), 1), Reduction((4099, 17), 0))
_LARGER = (Reduction((2_100_001,), 0), Reduction((70_001, 9), 1), Reduction((70_001, 3), 0))
_MANY = (Reduction((BEYOND_A_GRID, 2), 1), Reduction((2, BEYOND_A_GRID), 0))
_MIXTURES = 24
_SIDES = (1, 2, 3, 5, 8, 16, 19, 32, 33, 64, 100, 131, 257, 513, 1024, 1031, 2053)
_MOST_MIXED = 30_000  # elements


@dataclass(frozen=True)
class Along:
    """A row of a family's table."""

    op: Operator
    rows: Rows  # data of any count and length on which each element matters
    options: Callable[[int], Sequence[Options]] = lambda _: [{}]  # for a length; the first is usual
    orders: bool = False  # whether it compares its elements, and does no arithmetic
    linear: bool = False  # whether it only adds them up
    multiplies: bool = False
    widens: bool = False  # whether it takes a dtype, to which it casts its input
    forward: bool = True  # False where the core level has the real dtypes
    backward: bool = True
    traced: bool = True
    costly: bool = False  # whether a kernel takes many seconds to compile; then there are few
    longest: int = 10**7
    raw: Operator | None = None  # with no digest, for data without ties

    def calls(
        self, x: Operand, dim: int | None, data: InputGenerator, every: bool = True
    ) -> list[Sample]:
        """Compiled, each set of options is a kernel, so float32 alone takes them all."""
        length = x.values.size if dim is None else x.shape[dim]
        options = self.options(int(length) if data.mode is not Mode.DYNAMIC else 8)
        every &= data.eager or (
            data.mode is Mode.COMPILED and data.dtype is FLOAT32 and not self.costly
        )
        return [self.op(x, dim=dim, **each) for each in options[: None if every else 1]]


def reductions(data: InputGenerator) -> Iterator[Reduction]:
    """Along the inner, the outer and a middle dimension."""
    for n in data.lengths(BROAD):
        yield Reduction((ROWS, n), 1)
        if not data.eager:
            if data.dtype is FLOAT32 or (
                data.mode is Mode.COMPILED and data.dtype in (INT8, INT64)
            ):
                yield Reduction((n, 19), 0)
        elif n in BROAD.eager and (data.dtype is FLOAT32 or n in FEW.eager):
            yield from (Reduction((n,), 0), Reduction((n, 19), 0), Reduction((2, n, 5), 1))
            yield from [Reduction((n, 33), 1)] * (n <= 1025)
    if data.mode is Mode.COMPILED and data.dtype in (FLOAT32, BFLOAT16, BOOL):
        yield Reduction((8193,), 0)
    if data.eager:
        yield from _LARGE + _MANY + (_LARGER if data.dtype is FLOAT32 else ())


def distinct(data: InputGenerator, *shape: int) -> Operand:
    """No two values along any dimension are equal, for lengths up to 101."""
    steps = [data.rng.permutation(101)[:n] for n in shape]
    grid = sum(np.ix_(*steps)) % 101
    return data.tensor(grid / 8 - 6 if data.dtype.is_float else grid, shape)


def tame(row: Along, data: InputGenerator, reduction: Reduction) -> Operand:
    return data.arranged(row.rows(data, reduction.rows, reduction.length), reduction)


def register(family: str, table: Sequence[Along]) -> None:
    """Make the family's checks."""
    rows = {row.op.name: row for row in table}

    def ops(wanted: Callable[[Along], bool] = bool) -> list[Operator]:
        return [row.op for row in table if wanted(row)]

    def only(case: Case) -> bool:
        row = rows[case.op]
        is_traced = row.traced and (not row.costly or case.dtype in FOR_COSTLY_KERNELS)
        return (row.forward or "complex" in case.dtype) and (is_traced or not case.mode.is_compiled)

    @check(*ops(), dtypes=WITH_COMPLEX, family=family, only=only)
    def every_shape(op: Operator, data: InputGenerator) -> Samples:
        """Each element counts once, along an inner, an outer or a middle dimension."""
        row = rows[op.name]
        for reduction in reductions(data):
            if reduction.length <= row.longest:
                every = reduction.shape[0] == ROWS and reduction.length in BROAD.eager
                yield from row.calls(tame(row, data, reduction), reduction.dim, data, every)
        if data.eager and row.longest > _LARGE[0].length:
            for reduction in _LARGE:
                yield from optional_forms(
                    row.calls(tame(row, data, reduction), reduction.dim, data)[0]
                )

    @check(*ops(), dtypes=EVERY_DTYPE, family=family, only=only)
    def every_size(op: Operator, data: InputGenerator) -> Samples:
        """Values across the dtype's range are right, and no intermediate is narrower than it."""
        row = rows[op.name]
        for n in data.lengths(FEW if data.eager else ONE, most=row.longest):
            for x in _of_every_size(row, data, n):
                yield from row.calls(x, 1, data)

    @check(*ops(), dtypes=FLOATS, family=family, only=only)
    def special_values(op: Operator, data: InputGenerator) -> Samples:
        """An infinity or a NaN of either sign counts anywhere, and in its own row alone."""
        row = rows[op.name]
        for n in data.lengths(FEW if data.eager else ONE, most=row.longest):
            for special in (np.nan, -np.nan, np.inf, -np.inf):
                x = tame(row, data, Reduction((ROWS, n), 1))
                places = [0, n - 1, data.choice(edges(n).tolist()), n // 3, n - 1]
                x = x.put(([0, 1, 2, 3, 3], places), special).put(4, special)
                x = x.put(np.s_[1, : n * 3 // 4], special) if special < 0 else x  # as a mask does
                yield from row.calls(x, 1, data)
                if data.eager:
                    yield from row.calls(x.transpose(), 0, data, every=False)

    @check(
        *ops(lambda row: row.orders or row.linear or row.multiplies),
        dtypes=(FLOAT32, FLOAT64, BFLOAT16),
        modes=EAGER,
        family=family,
        # Some CPUs flush as they round to bfloat16, which a selection has no need to do.
        only=lambda case: case.dtype != "bfloat16" or rows[case.op].raw is not None,
    )
    def subnormals(op: Operator, data: InputGenerator) -> Samples:
        """Subnormal numbers keep their value, their order, and their difference from 0."""
        row = rows[op.name]
        for n in (3, 67):
            if row.multiplies:
                x = tame(row, data, Reduction((ROWS, n), 1))
                x = x.put(np.s_[:, 0], data.dtype.smallest_normal / 32)
                yield scaling.unless_flushed(row.calls(x, 1, data)[0])
            else:
                x = data.whole(1, 99, ROWS, n).put(np.s_[::2, -1], 0)
                yield scaling.among_subnormals(row.calls(x, 1, data)[0], data.dtype)

    @check(*ops(), dtypes=WITH_COMPLEX, modes=EAGER, family=family, only=only)
    def layouts(op: Operator, data: InputGenerator) -> Samples:
        """The layout changes nothing, and each form writes only where it should."""
        row = rows[op.name]
        for dim in (-1, 1):
            x = tame(row, data, Reduction((3, 5, 19) if dim < 0 else (3, 19, 5), dim % 3))
            sample, *others = row.calls(x, dim, data)
            yield from (*others, *every_layout(sample, data.layouts))
            if row.raw and data.dtype is not BOOL:
                sample = row.raw(distinct(data, *x.shape), **sample.kwargs)
            yield from optional_forms(sample, data.targets)

    @check(*ops(), dtypes=WITH_COMPLEX, modes=EAGER, family=family)
    def mixtures(op: Operator, data: InputGenerator) -> Samples:
        """Shapes, layouts, forms, options, ties and NaNs are right in seeded combinations too."""
        row = rows[op.name]
        for _ in range(_MIXTURES):
            reduction = _drawn(data, row.longest)
            x = tame(row, data, reduction)
            if row.orders:
                x = data.choice([x, data.whole(1, 3, *x.shape), _close_together(data, x.shape)])
            if data.dtype.is_float and data.rng.random() < 0.25:
                x = x.put(data.rng.random(x.shape) < 0.3 / reduction.length, np.nan)
            sample = data.choice(row.calls(x, reduction.dim, data))
            if row.widens and data.dtype in (FLOAT16, BFLOAT16) and data.rng.random() < 0.3:
                sample = _in_float32(sample)
            yield from mixed(sample, data, expands=False)

    @check(*ops(lambda row: row.backward), dtypes=FLOATS, modes=EAGER, backward=True, family=family)
    def gradients(op: Operator, data: InputGenerator) -> Samples:
        """The gradient is right at every length, along an inner and an outer dimension."""
        row = rows[op.name]
        for n in data.lengths(
            BROAD if data.dtype is FLOAT32 else FEW, 2, 101 if row.raw else 4099, every=False
        ):
            for reduction in (Reduction((3, n), 1), Reduction((n, 5), 0)):
                x = distinct(data, *reduction.shape) if row.raw else tame(row, data, reduction)
                for sample in row.calls(x, reduction.dim, data, every=n in FEW.eager):
                    if sample.kwargs.get("sorted", True):  # or else the outputs' order is open
                        yield gradient(sample, data)
        for _ in range(_MIXTURES // 4):
            reduction = _drawn(data, 101 if row.raw else 1025)
            if not row.raw or max(reduction.shape) <= 101:
                x = distinct(data, *reduction.shape) if row.raw else tame(row, data, reduction)
                sample = row.calls(x, reduction.dim, data)[0]
                yield gradient(next(mixed(sample, data, expands=False)), data)


def _drawn(data: InputGenerator, longest: int) -> Reduction:
    """Up to four dimensions, of which any is the one to work along."""
    while True:
        shape = tuple(data.choice(_SIDES) for _ in range(data.rng.integers(1, 5)))
        dim = int(data.rng.integers(len(shape)))
        if math.prod(shape) <= _MOST_MIXED and 1 < shape[dim] <= longest:
            return Reduction(shape, dim)


def _close_together(data: InputGenerator, shape: Shape) -> Operand:
    """Values that differ only in the lower half of their bits."""
    if data.dtype.is_inexact:
        steps = data.rng.integers(0, 2 ** (data.dtype.real.digits // 2), shape)
        return data.tensor(-1 - steps * data.dtype.real.eps)
    highest = int(data.dtype.limits[1])
    return data.tensor(highest - data.rng.integers(0, 2 * math.isqrt(highest), shape))


def _in_float32(sample: Sample) -> Sample:
    def reference(x: Operand, dtype: DType, **options: Any) -> Any:
        return sample.op.reference(Operand.of(x.values, dtype), **options)

    return sample.changing(dtype=FLOAT32).judged_by(reference)


def _of_every_size(row: Along, data: InputGenerator, n: int) -> Iterator[Operand]:
    if row.orders or not data.dtype.is_float:  # with many ties, and with neighbours
        marks = values.landmarks(data.dtype)
        marks = marks[marks != 0] if data.dtype.is_float else marks  # whose zeros tie
        yield data.tensor(data.rng.choice(marks, (ROWS, n)), (ROWS, n))
        yield data.tensor(data.rng.choice(np.sort(marks)[-2:], (ROWS, n)), (ROWS, n))
    if not data.dtype.is_float:  # fills any narrow partial result
        yield data.full(data.dtype.limits[1], ROWS, n)
    if data.dtype.is_float:
        yield data.random(ROWS, n)
        yield (data.random(ROWS, n) + 0.75) * data.scales(power=3, count=ROWS)[:, None]
        yield data.random(ROWS, n) + data.signs(ROWS, 1) * 2.0 ** np.arange(2, 14, 2)[:, None]
        reach = min(data.dtype.max_exponent // 2, 30)  # late terms that dwarf the early ones
        yield data.nonzero(ROWS, n) * 2.0 ** np.rint(np.linspace(-reach, reach, n))
