"""Checks of scaled_mm and _scaled_mm, the products of 8-bit and 4-bit floats."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.checks.quantised import scaled_calls as calls
from conformance.checks.quantised.exact_data import factors
from conformance.checks.quantised.scaled_calls import (
    PRIVATE,
    PUBLIC,
    ROW_WISE,
    TENSOR_WISE,
    Scaling,
    call,
    call_on,
)
from conformance.model import Case
from conformance.numerics.dtypes import (
    BFLOAT16,
    E4M3FN,
    E4M3FNUZ,
    E5M2,
    E5M2FNUZ,
    FLOAT4_PAIR,
    FLOAT16,
    FLOAT32,
)
from conformance.numerics.layouts import COLUMN_SLICED, DENSE, EXPANDED, TRANSPOSED
from conformance.numerics.operand import Operand
from conformance.numerics.references.scaled_products import by_accumulator
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator

_EIGHT_BITS = (E4M3FN, E5M2, E4M3FNUZ, E5M2FNUZ)
_E4M3 = (E4M3FN, E4M3FNUZ)
_BASIS = "the documentation of scaled_mm, and for the layouts of the scales, PyTorch's source"

# Shapes are (m, k, n). A kernel may need k and n to be multiples of 16.
_ALIGNED = (
    *((48, 80, 32), (1, 16, 16), (3, 48, 144), (17, 272, 48)),
    *((129, 144, 272), (257, 1040, 80), (1031, 32, 16)),
)
_RAGGED = ((5, 19, 7), (16, 24, 16), (16, 32, 9), (0, 32, 16), (16, 0, 16))
# cuBLASLt needs a multiple of 4 blocks of 128 terms.
_WHOLE_BLOCKS = ((256, 512, 384), (384, 1024, 256))
_SWIZZLED = ((128, 128, 128), (256, 384, 384), (48, 256, 144))


def _is_worth_running(case: Case) -> bool:
    return not case.mode.is_compiled or (case.dtype == E4M3FN.name and case.op == PRIVATE.name)


def _whole_lines(op: Operator, data: InputGenerator, scaling: Scaling) -> Samples:
    """Yield the samples for scales that apply to a whole row or column."""
    for shape in _ALIGNED if data.eager else _ALIGNED[:1]:
        yield call(op, data, scaling, shape)
        yield call(op, data, scaling, shape, bias=Operand.of(factors(data, shape[2]), BFLOAT16))
    if not data.eager:
        return
    for shape in _ALIGNED:
        yield call(op, data, scaling, shape, use_fast_accum=True)
        for dtype in (FLOAT16, FLOAT32):
            sample = call(op, data, scaling, shape, dtype)
            yield sample if scaling is TENSOR_WISE else sample.optional()
    for dtype in (BFLOAT16, FLOAT32):  # these scales need all the bits of float32
        sample = call(op, data, scaling, _ALIGNED[0], dtype)
        uneven = {x: x * data.rng.uniform(1.1, 1.9, x.shape) for x in sample.operands[2:]}
        yield sample.replacing(uneven) if dtype is BFLOAT16 else sample.replacing(uneven).optional()
    yield from (call(op, data, scaling, shape).optional() for shape in _RAGGED)
    sample = call(op, data, scaling, _ALIGNED[0])
    for x in sample.args[:2]:
        for layout in (DENSE, TRANSPOSED, COLUMN_SLICED, EXPANDED):
            yield sample.replacing({x: x.laid_out(layout)}).optional()


@check(PUBLIC, PRIVATE, dtypes=_EIGHT_BITS, modes=STATIC, only=_is_worth_running, basis=_BASIS)
def tensor_scales(op: Operator, data: InputGenerator) -> Samples:
    """The product is multiplied by both operands' scales, and then the bias is added."""
    yield from _whole_lines(op, data, TENSOR_WISE)


@check(PUBLIC, PRIVATE, dtypes=_EIGHT_BITS, modes=STATIC, only=_is_worth_running, basis=_BASIS)
def row_scales(op: Operator, data: InputGenerator) -> Samples:
    """Each row of the left operand, and each column of the right one, has a scale of its own."""
    yield from _whole_lines(op, data, ROW_WISE)


@check(PUBLIC, PRIVATE, dtypes=(E4M3FN,), modes=EAGER, basis=_BASIS)
def block_scales(op: Operator, data: InputGenerator) -> Samples:
    """Each block of 1 by 128 or 128 by 128 elements has a scale of its own."""
    for scaling in calls.BLOCK_WISE:
        for shape in _WHOLE_BLOCKS:
            yield from (call(op, data, scaling, shape, dtype) for dtype in (BFLOAT16, FLOAT32))
    yield call(op, data, calls.BLOCK_WISE[0], (20, 512, 256)).optional()
    yield call(op, data, calls.BLOCK_WISE[1], (20, 384, 48)).optional()


def _swizzled(op: Operator, data: InputGenerator, scaling: Scaling) -> Samples:
    """Yield exact samples, and then one with every 4-bit value."""
    yield from (call(op, data, scaling, shape) for shape in _SWIZZLED)
    values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    rows = data.rng.choice(values, (128, 128)) * data.signs(128, 128)
    yield call_on(op, data, scaling, rows, np.eye(128))
    yield call_on(op, data, scaling, np.eye(128), rows)


@check(
    PUBLIC,
    PRIVATE,
    dtypes=(E4M3FN, FLOAT4_PAIR),
    modes=EAGER,
    only=lambda case: case.op == PUBLIC.name or case.dtype == E4M3FN.name,
    basis=_BASIS,
)
def mx_scales(op: Operator, data: InputGenerator) -> Samples:
    """In MXFP8 and MXFP4, each block of 32 terms has a power of two as its scale."""
    yield from _swizzled(op, data, calls.MX)


@check(PUBLIC, PRIVATE, dtypes=(FLOAT4_PAIR,), modes=EAGER, basis=_BASIS)
def nvfp4_scales(op: Operator, data: InputGenerator) -> Samples:
    """In NVFP4, each block of 16 terms has a scale in e4m3, and the tensor may have a second."""
    for sample in _swizzled(op, data, calls.NVFP4):
        block_scales = sample.operands[2]
        yield from (sample, sample.replacing({block_scales: block_scales * 1.5}))
    if op is PUBLIC:
        yield from _swizzled(op, data, calls.NVFP4_IN_TWO_LEVELS)


@check(PUBLIC, PRIVATE, dtypes=_EIGHT_BITS, modes=EAGER, basis=_BASIS)
def every_value(op: Operator, data: InputGenerator) -> Samples:
    """Every finite value of either operand is decoded exactly, subnormal ones too."""
    for position, dtype in enumerate((data.dtype, calls.PARTNERS[data.dtype])):
        values = dtype.from_bits(np.arange(256, dtype=np.uint8))
        lines = [np.diag(np.where(np.isfinite(values), values, 0)), np.eye(256)]
        rows, columns = reversed(lines) if position else lines
        yield call_on(op, data, TENSOR_WISE, rows, columns, FLOAT32)


@check(
    PRIVATE,
    dtypes=_E4M3,
    modes=STATIC,
    only=_is_worth_running,
    basis="cuBLASLt's definition, which PyTorch's source for CUDA repeats",
)
def scale_result(op: Operator, data: InputGenerator) -> Samples:
    """An 8-bit result is multiplied by scale_result, and a wider one ignores it."""
    for shape in _ALIGNED[:3] if data.eager else _ALIGNED[:1]:
        yield call(op, data, TENSOR_WISE, shape, data.dtype)
        for dtype in (BFLOAT16, data.dtype):
            for scale in (0.25, 2):
                result_scale = Operand.of(scale, FLOAT32)
                yield call(op, data, TENSOR_WISE, shape, dtype, scale_result=result_scale)
    if data.eager:  # by default, the result has the left operand's dtype
        operands = call(op, data, TENSOR_WISE, _ALIGNED[0])
        yield operands.op(*operands.args, scale_result=Operand.of(0.25, FLOAT32))


@check(
    *(replace(op, reference=by_accumulator(op.reference)) for op in (PUBLIC, PRIVATE)),
    dtypes=_E4M3,
    modes=EAGER,
    basis="PyTorch leaves the width open; the narrowest known is that of NVIDIA's Hopper",
)
def accumulator(op: Operator, data: InputGenerator) -> Samples:
    """Sums keep as many bits as the profile declares, and at least 14."""
    # One term is 2^14, and the other lies from 0 to 26 bits below it.
    steps = np.zeros((16, 32))
    steps[:, 0], steps[:, 1] = 128, 2.0 ** np.maximum(7 - np.arange(16), -6)
    yield call_on(op, data, TENSOR_WISE, steps, steps, FLOAT32)
    # A sum that stays narrow throughout loses all the small terms, and not only a block's.
    halves = np.full((16, 4096), 0.5)
    halves[:, 0] = 128
    yield call_on(op, data, TENSOR_WISE, halves, halves, FLOAT32)
    for k in (64, 1040, 16_384):
        rows, columns = data.rng.random((2, 16, k))
        yield call_on(op, data, TENSOR_WISE, rows, columns, FLOAT32)
