"""Checks of grouped_mm, the product of a mixture of experts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.quantised.exact_data import factors
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32
from conformance.numerics.layouts import COLUMN_MAJOR, DENSE
from conformance.numerics.operand import Operand
from conformance.numerics.references import quantised_products as references
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample


def grouped_mm(a: torch.Tensor, b: torch.Tensor, offs: torch.Tensor | None = None) -> torch.Tensor:
    """Call F.grouped_mm, which torch has since 2.10."""
    return torch.nn.functional.grouped_mm(a, b, offs=offs)


GROUPED_MM = Operator(
    "nn.functional.grouped_mm",
    grouped_mm,
    references.grouped_mm,
    (FLOAT16, BFLOAT16, FLOAT32),
    needs=("grouped_mm",),
)

# The sizes of the groups. A kernel may need each group to start at a multiple of 16 bytes. The
# first rows have one total, so that a result which is left unwritten holds an earlier call's.
_ALIGNED = (
    *((16, 8, 24, 16), (0, 24, 24, 16), (16, 0, 0, 48), (40, 16, 8, 0), (0, 0, 64, 0)),
    *((136, 0, 264), (32,), (8, 0, 16) * 11),
)
_RAGGED = ((16, 8, 24, 16), (1, 30, 0, 33), (0, 0, 3, 61), (63, 1, 0, 0), (129, 0, 7, 257, 7))
# The letters of the operands' axes, for each axis that the offsets may divide.
_FORMS = {"m": ("mk", "gkn"), "k": ("mk", "kn"), "n": ("gmk", "kn"), "g": ("gmk", "gkn")}


def _call(data: InputGenerator, axis: str, sizes: Sequence[int], spare: int = 0) -> Sample:
    """Return a sample whose groups divide the axis, and are followed by `spare` lines of NaN."""
    lengths = {"m": 24, "k": 72, "n": 40, axis: sum(sizes) + spare, "g": len(sizes)}
    operands = []
    for letters in _FORMS[axis]:
        x = data.tensor(factors(data, *(lengths[letter] for letter in letters)))
        if spare and axis in letters:
            x = x.put((*[slice(None)] * letters.index(axis), slice(-spare, None)), np.nan)
        operands.append(x)
    if axis == "g":
        return GROUPED_MM(*operands)
    return GROUPED_MM(*operands, offs=Operand.of(np.cumsum(sizes), INT32))


def _in_each_order(sample: Sample) -> Samples:
    """Yield the sample with each operand in row-major and in column-major order."""
    a, b = sample.args
    for left, right in itertools.product((DENSE, COLUMN_MAJOR), repeat=2):
        yield sample.replacing({a: a.laid_out(left), b: b.laid_out(right)})


def _backward(sample: Sample, data: InputGenerator) -> Sample:
    (result,) = sample.expectation()
    grad_output = data.tensor(factors(data, *result.value.shape))
    return replace(sample, grad_output=grad_output, grad_inputs=(0, 1))


@check(GROUPED_MM, modes=EAGER)
def groups(op: Operator, data: InputGenerator) -> Samples:
    """Each group is multiplied by its own matrix, and one with no terms gives zeros."""
    for axis in _FORMS:
        for sizes in _ALIGNED:
            yield from _in_each_order(_call(data, axis, sizes))


@check(GROUPED_MM, modes=EAGER)
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """Both gradients are exact, and that of an empty group's matrix is zero."""
    for axis in _FORMS:
        for sizes in _ALIGNED:
            yield from _in_each_order(_backward(_call(data, axis, sizes), data))


@check(GROUPED_MM, modes=EAGER)
def routed_tokens(op: Operator, data: InputGenerator) -> Samples:
    """An expert may get any number of rows, and the rows beyond the last offset reach no result."""
    for sizes in _RAGGED:
        for spare in (0, 8):
            sample = _call(data, "m", sizes, spare)
            weights = sample.args[1]
            for layout in (COLUMN_MAJOR, DENSE):
                forward = sample.replacing({weights: weights.laid_out(layout)})
                yield from (forward, _backward(forward, data))
