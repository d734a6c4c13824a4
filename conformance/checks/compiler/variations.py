"""Derives from any sample those with other dtypes, layouts, sizes and values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.config.conventions import SUBNORMALS
from conformance.numerics import tolerances
from conformance.numerics.approx import documented
from conformance.numerics.dtypes import BOOL, FLOAT32, INT32, INT64, DType
from conformance.numerics.expected import Anything, PerConvention
from conformance.numerics.layouts import (
    CHANNELS_LAST,
    COLUMN_SLICED,
    DENSE,
    OFFSET,
    STEP_SLICED,
    TRANSPOSED,
)
from conformance.numerics.operand import Operand, Symbolic
from conformance.opinfo import cpu
from conformance.opinfo.oracle import Oracle, is_valid
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Sample

_LAYOUTS = (TRANSPOSED, CHANNELS_LAST, STEP_SLICED, COLUMN_SLICED, OFFSET, DENSE)


def data_operands(sample: Sample, dtype: DType) -> list[Operand]:
    """List the operands of the case's dtype that the call only reads."""
    distinct = dict.fromkeys(sample.operands)
    return [x for x in distinct if x.dtype is dtype and x not in sample.written]


def in_mixed_layouts(sample: Sample, data: InputGenerator) -> Sample:
    """Give the first operand a layout that is not dense, and each later one another layout."""
    changes: dict[Operand, Operand] = {}
    previous = DENSE
    for x in dict.fromkeys(sample.operands):
        fitting = [each for each in _LAYOUTS if each.min_dims <= x.ndim and each is not previous]
        if fitting and x.values.size > 1:
            previous = data.choice(fitting)
            changes[x] = x.laid_out(previous)
    changed = sample.replacing(changes)
    return sample if cpu.refuses(changed) else changed


def has_rival_orders(sample: Sample) -> bool:
    """Return whether one operand has its axes permuted in memory, and another has several axes too.

    PyTorch does not say which of them the result follows, and its own decompositions differ.
    """
    layouts = [x.layout for x in sample.operands if x.ndim > 1]
    return len(layouts) > 1 and any(each in (TRANSPOSED, CHANNELS_LAST) for each in layouts)


def in_mixed_dtypes(sample: Sample, dtype: DType) -> Iterator[Sample]:
    """Yield the mixes that the CPU accepts: the later operands in another dtype, then the first.

    Where it refuses to have all the later ones changed, it may accept a few, such as the optional
    ones at the end.
    """
    operands = data_operands(sample, dtype)
    if len(operands) < 2:
        return
    first, *later = operands
    other = INT64 if dtype.accumulator is dtype and dtype.is_inexact else FLOAT32
    other = other if dtype.is_inexact else INT32
    tails = [later[start:] for start in range(len(later))]
    for choices in ([*tails, *([x] for x in later[:-1])], [[first]]):
        mixes = (_converted(sample, chosen, other) for chosen in choices)
        if mix := next((each for each in mixes if not cpu.refuses(each) and is_valid(each)), None):
            yield replace(mix, if_eager_accepts=True)


def _converted(sample: Sample, operands: Sequence[Operand], dtype: DType) -> Sample:
    def converted(x: Operand) -> Operand:
        if dtype.is_inexact or not x.dtype.is_inexact:
            return Operand.of(x.values, dtype)
        # Rounding away from 0 keeps a divisor usable.
        values = np.nan_to_num(x.values.real, nan=1).clip(-99, 99)
        return Operand.of(np.copysign(np.ceil(np.abs(values)), values), dtype)

    return sample.replacing({x: converted(x) for x in operands})


def with_a_size_of_one(sample: Sample, data: InputGenerator) -> Iterator[Sample]:
    """Yield the valid samples in which all the axes of one length are cut to a length of 1."""
    lengths = data.rng.permutation(_lengths(sample, data.dtype)).tolist()
    return filter(is_valid, (_cut(sample, {length: 1}) for length in lengths))


def with_other_sizes(sample: Sample, dtype: DType) -> Iterator[Sample]:
    """Yield the valid samples with lengths that are shorter by 1: all of them, and then each.

    None gets a length of 1, for which a compiler builds another kernel.
    """
    singly = [{n: n - 1} for n in reversed(_lengths(sample, dtype)) if n > 2]
    together = {old: new for change in singly for old, new in change.items()}
    changes = [together, *singly] if singly[1:] else singly
    return filter(is_valid, (_cut(sample, change) for change in changes))


def _lengths(sample: Sample, dtype: DType) -> list[int]:
    """List the lengths that can be cut.

    A sample with indices has none, since not every kernel checks that they are in range.
    """
    if any(x.dtype not in (dtype, BOOL) for x in sample.operands):
        return []
    return sorted({n for x in sample.operands for n in x.shape if n > 1})


def _cut(sample: Sample, lengths: Mapping[int, int]) -> Sample:
    def cut(x: Operand) -> Operand:
        return Operand.of(x.values[tuple(slice(lengths.get(n, n)) for n in x.shape)], x.dtype)

    return sample.replacing({x: cut(x) for x in sample.operands})


def with_symbolic_sizes(sample: Sample, step: int) -> Sample:
    """Mark every length above 1 as symbolic, for the call of that number."""

    def marked(x: Operand) -> Operand:
        return replace(x, shape=tuple(Symbolic(n, step) if n > 1 else n for n in x.shape))

    return sample.replacing({x: marked(x) for x in sample.operands})


def with_special_values(sample: Sample, data: InputGenerator) -> Iterator[Sample]:
    """Yield the sample with extreme values, then with subnormals, if its result is exact.

    These keep the sample's signature, so they need no kernel of their own.
    """
    dtype, oracle = data.dtype, sample.op.reference
    if not isinstance(oracle, Oracle) or sample.op.canonical_form or not dtype.is_float:
        return
    answers_in_bools = all(each.dtype is BOOL for each in documented(sample.expectation()))
    if oracle.bound not in (tolerances.exact, tolerances.in_own_dtype) and not answers_in_bools:
        return
    extremes = [0.0, -0.0, *dtype.limits, dtype.smallest_normal]
    if oracle.bound is not tolerances.in_own_dtype:  # frexp's exponent of these is unspecified
        extremes += [np.inf, -np.inf, np.nan]
    if is_valid(extreme := _sprinkled(sample, extremes, data)):
        yield extreme
    subnormals = [float(dtype.smallest_subnormal * n) for n in (1, -1, 3, -100)]
    if is_valid(tiny := _sprinkled(sample, subnormals, data)):
        yield tiny.judged_by(lambda *args, **kwargs: _unless_flushed(oracle(*args, **kwargs)))


def _sprinkled(sample: Sample, values: Sequence[float], data: InputGenerator) -> Sample:
    """Put the values in about half of the elements of each operand."""

    def sprinkled(x: Operand) -> Operand:
        chosen = data.rng.random(x.values.shape) < 0.5
        mixed = np.where(chosen, data.rng.choice(values, x.values.shape), x.values)
        return replace(x, values=x.dtype.round(mixed))

    return sample.replacing({x: sprinkled(x) for x in data_operands(sample, data.dtype)})


def _unless_flushed(kept: list[Any]) -> PerConvention:
    flushed = [Anything(each.dtype, each.value) for each in kept]
    return PerConvention(SUBNORMALS, lambda value: kept if value == "kept" else flushed)
