"""The reference for products of 8-bit and 4-bit floats, and the recipes for their scales."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.config.conventions import FLOAT8_ACCUMULATOR
from conformance.numerics.approx import Approx, exact
from conformance.numerics.dtypes import BFLOAT16, FLOAT4_PAIR, FLOAT8S, FLOAT32, Array, DType
from conformance.numerics.expected import PerConvention
from conformance.numerics.formats import unpack_float4
from conformance.numerics.operand import Operand
from conformance.numerics.references.quantised_products import Accumulator, times

ACCUMULATORS = {
    "float32": Accumulator(),
    "14-bits-in-blocks": Accumulator(bits=14, block=128),
    "14-bits": Accumulator(bits=14),
}
_NARROWEST = ACCUMULATORS["14-bits"]


@dataclass(frozen=True)
class Block:
    """The part of an operand that shares one scale. `terms` counts along the sum."""

    lines: int  # rows of the left operand, or columns of the right one
    terms: int
    is_swizzled: bool = False


# By their names in torch.nn.functional.ScalingType.
BLOCKS = {
    "BlockWise1x128": Block(1, 128),
    "BlockWise128x128": Block(128, 128),
    "BlockWise1x32": Block(1, 32, is_swizzled=True),
    "BlockWise1x16": Block(1, 16, is_swizzled=True),
}


def swizzled_positions(lines: int, blocks: int) -> Array:
    """Return where SWIZZLE_32_4_4 stores the scale of each line and block.

    It stores tiles of 128 lines by 4 blocks, in which lines 32 apart are neighbours.
    """
    line, block = np.ogrid[:lines, :blocks]
    tile = line // 128 * -(-blocks // 4) + block // 4
    return np.asarray(tile * 512 + line % 32 * 16 + line % 128 // 32 * 4 + block % 4)


def scaled_mm(
    a: Operand,
    b: Operand,
    scale_a: Sequence[Operand],
    recipe_a: Sequence[str],
    scale_b: Sequence[Operand],
    recipe_b: Sequence[str],
    bias: Operand | None = None,
    output_dtype: DType = BFLOAT16,
    use_fast_accum: bool = False,
    accumulator: Accumulator = _NARROWEST,
) -> Approx:
    """Compute (a * scale_a) @ (b * scale_b) + bias, given the lists that F.scaled_mm takes."""
    left, row_scales = _decoded(a.values, a.dtype, scale_a, recipe_a)
    right, column_scales = _decoded(b.values.T, b.dtype, scale_b, recipe_b)
    product = accumulator.product(left, right.T, output_dtype)
    scaled = times(times(product, row_scales), column_scales.T)
    if np.any(scaled.error):  # a kernel may also scale the operands first, in float32
        operands = left * row_scales, (right * column_scales).T
        scaled = scaled.or_as(Accumulator().product(*operands, output_dtype))
    # As in addmm, a kernel may add the bias to a product that it has already rounded.
    return scaled if bias is None else scaled.stored() + exact(bias).value


def _decoded(
    stored: Array, dtype: DType, scales: Sequence[Operand], recipes: Sequence[str]
) -> tuple[Array, Array]:
    """Return an operand's lines times their blocks' scales, and the scales of whole lines."""
    values = (unpack_float4(stored) if dtype is FLOAT4_PAIR else stored).astype(np.float64)
    line_scales = np.ones((1, 1))
    for scale, recipe in zip(scales, recipes, strict=True):
        if recipe not in BLOCKS:
            line_scales = line_scales * scale.values.reshape(-1, 1)
            continue
        block, (lines, terms) = BLOCKS[recipe], values.shape
        if block.is_swizzled:
            table = scale.values[swizzled_positions(lines, terms // block.terms)]
        else:
            table = scale.values if block.lines == 1 else scale.values.T
        values = values * table.repeat(block.lines, 0).repeat(block.terms, 1)[:lines, :terms]
    return values, line_scales


def inferring_scaled_mm(
    a: Operand,
    b: Operand,
    scale_a: Operand,
    scale_b: Operand,
    scale_result: Operand | None = None,
    out_dtype: DType | None = None,
    **options: Any,
) -> Approx:
    """Compute torch._scaled_mm, which infers each recipe from its scale's dtype and shape.

    `scale_result` multiplies a result of 8 bits, as cuBLASLt defines it, and no other.
    """
    dtype = out_dtype or a.dtype
    recipe_a, table_a = _inferred(scale_a, a.shape[0])
    recipe_b, table_b = _inferred(scale_b.transpose(), b.shape[1])
    result = scaled_mm(
        a, b, [table_a], [recipe_a], [table_b], [recipe_b], output_dtype=dtype, **options
    )
    return times(result, scale_result.values) if scale_result and dtype in FLOAT8S else result


def _inferred(scale: Operand, lines: int) -> tuple[str, Operand]:
    """Return the recipe of a scale with a row for each line, and its form for `scaled_mm`."""
    if scale.dtype is not FLOAT32:
        return "BlockWise1x32" if scale.dtype.digits == 1 else "BlockWise1x16", scale
    if scale.values.size == 1 or scale.shape == (lines, 1):
        return "RowWise", scale
    if scale.shape[0] == lines:
        return "BlockWise1x128", scale
    return "BlockWise128x128", scale.transpose()


def by_accumulator(reference: Callable[..., Approx]) -> Callable[..., PerConvention]:
    """Turn one of the references above into one that tells the accumulators' widths apart."""

    def per_convention(*args: Any, **kwargs: Any) -> PerConvention:
        def outputs(value: str) -> Approx:
            return reference(*args, **kwargs, accumulator=ACCUMULATORS[value])

        return PerConvention(FLOAT8_ACCUMULATOR, outputs)

    return per_convention
