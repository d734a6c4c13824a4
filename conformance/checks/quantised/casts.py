"""Checks of casts to and from the 8-bit floats, on every value, and of storing the small floats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.numerics.dtypes import (
    BFLOAT16,
    FLOAT4_PAIR,
    FLOAT8S,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    QUANTISED,
    UINT8,
    Array,
    DType,
)
from conformance.numerics.expected import Expected, exactly
from conformance.numerics.operand import Operand
from conformance.numerics.references import casts
from conformance.samples import values
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import every_layout

BASIS = "the format's definition, with rounding to the nearest value and ties to even"
TO = Operator("to", torch.Tensor.to, casts.cast, FLOAT8S)
OVERFLOWING_TO = replace(TO, reference=casts.overflowing_cast)

_CODES = np.arange(256, dtype=np.uint8)
# Dropping the low bits makes infinities of the first two, and rounding makes zeros of the others.
_NANS_WITH_PAYLOADS = np.array([0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF], np.uint32).view(
    np.float32
)
_SMALL = (5, 67)  # a shape whose rows end in a part of a vector


def _wide_dtypes(data: InputGenerator) -> Sequence[DType]:
    """List the other ends of the casts. Triton has none between float64 and an 8-bit float."""
    return FLOATS if data.eager else (FLOAT16, BFLOAT16, FLOAT32)


def _inputs(source: DType, data: InputGenerator) -> Array:
    """Return every 16-bit value. Of a wider dtype, return those at and beside each tie too."""
    found = [values.across(source, data.rng), values.not_finite(source)]
    if source is FLOAT32:
        found.append(_NANS_WITH_PAYLOADS)
    if source in (FLOAT32, FLOAT64):
        exact = np.unique(np.abs(data.dtype.from_bits(_CODES)).astype(np.float64))
        exact = exact[np.isfinite(exact)]
        exact = np.append(exact, exact[-1] + data.dtype.ulp(exact[-1]))
        centres = np.concatenate([exact, (exact[:-1] + exact[1:]) / 2])
        # Those beside a float32 are apart from it in a float64 too.
        for dtype in dict.fromkeys((FLOAT32, source)):
            beside = [np.nextafter(dtype.round(centres), dtype.host(end)) for end in (0, np.inf)]
            found += [source.round(sign * x) for sign in (1, -1) for x in (centres, *beside)]
    return data.rng.permutation(np.concatenate(found))


def _in_other_layouts(sample: Sample, data: InputGenerator) -> Samples:
    """Yield eager casts of a small matrix of the sample's values, in every layout."""
    x, dtype = sample.args
    if data.eager:
        small = sample.op(Operand.of(data.rng.choice(x.values, _SMALL), x.dtype), dtype)
        yield from every_layout(small, data.layouts)


def _encodings(op: Operator, data: InputGenerator, overflowing: bool) -> Samples:
    """Yield casts to the case's dtype, of the inputs that overflow or else of all the others."""
    samples = []
    for source in _wide_dtypes(data):
        inputs = _inputs(source, data)
        chosen = casts.overflows(inputs, data.dtype) == overflowing
        if not overflowing:  # a float64 may overflow only once it has been rounded to float32
            chosen &= ~casts.overflows(FLOAT32.round(inputs), data.dtype)
        # The length is at least that of several vectors, even if only the infinities overflow.
        inputs = np.resize(inputs[chosen], max(chosen.sum(), _SMALL[1]))
        # Operand.of would round, which makes a signalling NaN quiet.
        samples.append(op(Operand(inputs, source, inputs.shape), data.dtype))
    yield from samples
    for sample in samples:
        yield from _in_other_layouts(sample, data)


@check(TO, dtypes=FLOAT8S, modes=STATIC, basis="the format's definition")
def every_8_bit_value(op: Operator, data: InputGenerator) -> Samples:
    """Each of the 256 bit patterns gives its value in every wider float."""
    codes = data.rng.permutation(np.resize(_CODES, 3 * 256 + 19))
    for dtype in _wide_dtypes(data):
        yield (sample := op(data.tensor(data.dtype.from_bits(codes)), dtype))
        yield from _in_other_layouts(sample, data)


@check(TO, dtypes=FLOAT8S, modes=STATIC, basis=BASIS)
def rounding(op: Operator, data: InputGenerator) -> Samples:
    """Every 16-bit input in range, and wider ones at each tie, round to the nearest value."""
    yield from _encodings(op, data, overflowing=False)


@check(OVERFLOWING_TO, dtypes=FLOAT8S, modes=STATIC, basis="the convention float8_overflow")
def overflow(op: Operator, data: InputGenerator) -> Samples:
    """Every 16-bit input beyond the range, and wider ones, overflow by one and the same rule."""
    yield from _encodings(op, data, overflowing=True)


def _codes_of(x: Operand) -> Array:
    return x.dtype.bits_of(x.values) if x.dtype.is_float else x.values


def _viewed(x: Operand, dtype: DType) -> Expected:
    return exactly(dtype.from_bits(_codes_of(x)) if dtype.is_float else _codes_of(x), dtype)


def _joined(tensors: list[Operand], dim: int) -> Expected:
    return exactly(np.concatenate([x.values for x in tensors], dim), tensors[0].dtype)


VIEW = Operator("view", torch.Tensor.view, _viewed, QUANTISED)
CAT = Operator("cat", torch.cat, _joined, QUANTISED)


def _moves(op: Operator, data: InputGenerator) -> Iterator[Sample]:
    codes = Operand.of(data.rng.permutation(np.resize(_CODES, _SMALL).ravel()), UINT8, _SMALL)
    x = data.tensor(_viewed(codes, data.dtype).value)
    if op is VIEW:
        yield from (op(codes, data.dtype), op(x, UINT8))
    else:
        yield from (op([x, data.tensor(x.values[::-1].copy())], dim) for dim in (0, 1))


@check(
    VIEW,
    CAT,
    dtypes=QUANTISED,
    modes=EAGER,
    basis="the documentation of the shell dtypes: operators that only move data work on them",
)
def storage(op: Operator, data: InputGenerator) -> Samples:
    """Each of the 256 bit patterns keeps its value when it is viewed as a byte, or joined."""
    plain = list(_moves(op, data))
    strided = [each for call in plain for each in every_layout(call, data.layouts, singly=False)]
    yield plain[0]
    # PyTorch can copy float4 only in whole blocks of memory.
    is_optional = op is CAT and data.dtype is FLOAT4_PAIR
    yield from (replace(sample, may_be_rejected=is_optional) for sample in (*plain[1:], *strided))
