"""Checks of products of int8 matrices, and of products with int8 and int4 weights."""

from __future__ import annotations

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.quantised.exact_data import LEFT_SCALES, RIGHT_SCALES, factors, scales
from conformance.devices.torch_private import int_mm, weight_int4pack_mm, weight_int8pack_mm
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, UINT8, DType
from conformance.numerics.layouts import COLUMN_MAJOR, DENSE, STRIDED
from conformance.numerics.operand import Operand, poison
from conformance.numerics.references import quantised_products as references
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

INT_MM = Operator("_int_mm", int_mm, references.int_mm, (INT8,), needs=("int_mm",))
INT8_WEIGHTS = Operator(
    "_weight_int8pack_mm",
    weight_int8pack_mm,
    references.int8_weights,
    (FLOAT16, BFLOAT16, FLOAT32),
    needs=("int8_weights",),
)
INT4_WEIGHTS = Operator(
    "_weight_int4pack_mm",
    weight_int4pack_mm,
    references.int4_weights,
    (BFLOAT16,),
    needs=("int4_weights",),
)
_BASIS = "PyTorch's own tests of the operator, which has no documentation"

# Shapes are (m, k, n). Every kernel takes the aligned ones.
_ALIGNED = ((32, 64, 32), (17, 32, 96), (33, 96, 64), (129, 288, 160), (257, 1056, 288))
_FEW_ROWS = tuple((m, 160, 96) for m in (1, 2, 3, 4, 5, 7, 8, 9, 16))
_RAGGED = tuple((m, k, n) for m, n in ((1, 1), (4, 4), (19, 7), (24, 40)) for k in (1, 8, 24, 67))
_MATRIX_LAYOUTS = [layout for layout in STRIDED if layout.min_dims <= 2]


def _any_int8(data: InputGenerator, *shape: int) -> Operand:
    return Operand.of(data.rng.integers(-128, 128, shape), INT8)


def _integers(data: InputGenerator, m: int, k: int, n: int) -> Sample:
    return INT_MM(_any_int8(data, m, k), _any_int8(data, k, n).laid_out(COLUMN_MAJOR))


def _with_int8_weights(data: InputGenerator, m: int, k: int, n: int) -> Sample:
    column_scales = data.tensor(scales(data, RIGHT_SCALES, n))
    return INT8_WEIGHTS(data.tensor(factors(data, m, k)), _any_int8(data, n, k), column_scales)


_CALLS = {INT_MM: _integers, INT8_WEIGHTS: _with_int8_weights}


@check(*_CALLS, modes=STATIC, basis=_BASIS)
def aligned_shapes(op: Operator, data: InputGenerator) -> Samples:
    """The product is exact over the whole range of int8, in the shapes that every kernel takes."""
    for shape in _ALIGNED if data.eager else _ALIGNED[2:3]:
        yield _CALLS[op](data, *shape)
    if data.eager and op is INT8_WEIGHTS:
        yield from (_with_int8_weights(data, *shape) for shape in _FEW_ROWS)


@check(*_CALLS, modes=EAGER, basis=_BASIS)
def ragged_shapes(op: Operator, data: InputGenerator) -> Samples:
    """A shape that is no multiple of a kernel's tile is multiplied exactly, or else refused."""
    yield _CALLS[op](data, *_ALIGNED[0])
    for shape in (*_FEW_ROWS, *_RAGGED, (32, 0, 32)):
        yield _CALLS[op](data, *shape).optional()


@scenario(INT8_WEIGHTS.name, basis=_BASIS, needs=INT8_WEIGHTS.needs)
def empty_result(test: Scenario) -> None:
    """A product of no rows or no columns is empty or refused, and leaves the device working."""
    for m, n in ((0, 32), (32, 0)):
        weights = torch.ones(n, 32, dtype=torch.int8).to(test.device)
        try:
            result = weight_int8pack_mm(test.random(m, 32), weights, test.random(n))
        except RuntimeError:
            test.note("the device refuses a product with an empty result")
        else:
            test.expect(result.shape == (m, n), f"the result has the shape {(m, n)}")
        # A launch that fails unchecked is reported by the next kernel, whichever that is.
        x = test.random(8)
        test.expect_equal(-x, -x.cpu(), "the next kernel runs")


@check(*_CALLS, modes=EAGER, basis=_BASIS)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """An operand that is a view is multiplied exactly, or else refused."""
    for shape in _ALIGNED[:3]:
        yield (sample := _CALLS[op](data, *shape))
        for x in sample.operands:
            for layout in (DENSE, *_MATRIX_LAYOUTS):
                if layout is not x.layout and layout.min_dims <= x.ndim:
                    yield sample.replacing({x: x.laid_out(layout)}).optional()


@check(INT_MM, modes=EAGER, basis=_BASIS)
def large_sums(op: Operator, data: InputGenerator) -> Samples:
    """Sums are held in int32: no pair of terms saturates in 16 bits, and none passes a float."""
    for k in (32, 4128, 65_568):
        a = Operand.of(data.rng.choice([-128, 127], (24, 1)).repeat(k, 1), INT8)
        b = Operand.of(data.rng.choice([-128, 127], (1, 32)).repeat(k, 0), INT8)
        yield op(a.put((..., 0), 1), b.put(0, 3).laid_out(COLUMN_MAJOR))
    yield _integers(data, 24, 64, 32).into(Operand.of(poison((24, 32), INT32), INT32))


def _with_int4_weights(
    data: InputGenerator, m: int, k: int, n: int, group: int, tiles: int, dtype: DType = BFLOAT16
) -> Sample:
    """Return a sample whose decoded weights are exact even in bfloat16."""
    group_scales = scales(data, LEFT_SCALES, k // group, n)
    zeros = factors(data, k // group, n, largest=5) * group_scales
    return INT4_WEIGHTS(
        Operand.of(factors(data, m, k), dtype),
        Operand.of(data.rng.integers(0, 256, (n, k // 2)), UINT8),
        group,
        Operand.of(np.stack([group_scales, zeros], axis=-1), dtype),
        tiles,
    )


@check(INT4_WEIGHTS, modes=EAGER, basis=_BASIS)
def packed_groups(op: Operator, data: InputGenerator) -> Samples:
    """Each weight is (code - 8) * scale + zero, with its own group's scale and zero."""
    for group in (32, 64, 128, 256):
        for tiles in (2, 4, 8):
            for m, k, n in ((1, 512, 64), (5, 768, 96), (33, 1280, 160)):
                yield _with_int4_weights(data, m, k, n, group, tiles)
    for dtype in (BFLOAT16, FLOAT16, FLOAT32):
        for m, k, n in ((3, 256, 64), (17, 96, 16), (4, 32, 48), (7, 160, 80), (2, 64, 8)):
            yield _with_int4_weights(data, m, k, n, 32, 2, dtype).optional()
