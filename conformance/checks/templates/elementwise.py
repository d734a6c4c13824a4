"""Shapes, layouts and call variants that the checks of unary and binary operators share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.model import Mode
from conformance.numerics.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT32, Array
from conformance.numerics.layouts import CHANNELS_LAST, DENSE, TRANSPOSED, Shape
from conformance.numerics.operand import Operand
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import THINNED
from conformance.samples.sample import Sample
from conformance.samples.variants import (
    every_form,
    every_layout,
    laid_out,
    mixed,
    optional_forms,
    overwriting,
)

_LARGEST = {FLOAT32: 2_100_001, FLOAT16: 1_100_003, BFLOAT16: 1_100_003}
_BLOCK = 4099
_MATRIX = (61, 67)
_MIXED = ((64, 128), (131, 67), (2, 32, 16, 16), (2, 3, 4, 5, 33), (515, 65))


def shapes(data: InputGenerator) -> Iterator[Shape]:
    """Yield the shapes to test in this mode.

    Eager mode sweeps many lengths. With static compilation there is one shape, so that all the
    checks of an operator share one kernel.
    """
    if data.mode is Mode.COMPILED:
        yield _MATRIX if data.dtype in (BFLOAT16, INT32, BOOL) else (_BLOCK,)
        return
    yield from ((n,) for n in data.lengths(THINNED))
    if data.eager:
        yield from ((), (0,), (_LARGEST.get(data.dtype, 70_001),))


def dense_or_transposed(values: Array, shape: Shape, data: InputGenerator) -> Operand:
    """Return the values as a tensor, which is transposed if it has the compiled matrix's shape."""
    return data.tensor(values, shape).laid_out(TRANSPOSED if shape == _MATRIX else DENSE)


def streamed(columns: Sequence[Array], data: InputGenerator) -> Iterator[list[Operand]]:
    """Yield the operands of as many calls as it takes to use all the values.

    Each column holds the values of one operand. The calls are long enough for every value to pass
    through a kernel's vectorised body.
    """
    count = len(columns[0])
    plan: list[Shape]
    if data.eager:  # the short calls reach a kernel's code for the tail
        plan = [(count + 67,), *[(7,)] * min(count // 4 + 1, 12)]
    else:
        first, largest = next(shapes(data)), max(shapes(data))
        plan = [first, *[largest] * (count // int(np.prod(largest)) + 1)]
    order, start = data.rng.permutation(count), 0
    for shape in plan:
        size = int(np.prod(shape))
        chosen = order[np.arange(start, start + size) % count]
        start += size
        yield [dense_or_transposed(column[chosen], shape, data) for column in columns]


def with_forms(samples: Iterable[Sample], data: InputGenerator) -> Samples:
    """Yield the samples, and in eager mode the first in place and with out= too.

    A backend may have separate kernels for those forms.
    """
    for number, sample in enumerate(samples):
        yield sample
        if data.eager and number == 0:
            yield from optional_forms(sample)


def in_mixed_layouts(build: Callable[[Shape], Sample], data: InputGenerator) -> Samples:
    """Yield samples of several shapes, with a random layout for each operand."""
    for shape in _MIXED:
        yield from mixed(build(shape), data)


def in_every_layout(sample: Sample, data: InputGenerator, keeps_order: bool) -> Samples:
    """Yield the sample in every layout, in place, and with out=, which may be an operand too.

    The operands must all have the same four-dimensional shape. With `keeps_order`, channels-last
    inputs must give a channels-last output.
    """
    yield from every_layout(sample, data.layouts)
    yield from every_form(sample, data.targets)
    yield from overwriting(sample, sample.operands)
    if keeps_order:  # as PyTorch documents for channels-last
        yield replace(laid_out(sample, CHANNELS_LAST, sample.operands), strides="input")
