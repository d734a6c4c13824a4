"""Builds calls of scaled_mm and _scaled_mm, with each kind of scale in the layout that it needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from conformance.checks.quantised.exact_data import LEFT_SCALES, RIGHT_SCALES, factors, scales
from conformance.devices import torch_private
from conformance.numerics.dtypes import (
    BFLOAT16,
    E4M3FN,
    E4M3FNUZ,
    E5M2,
    E5M2FNUZ,
    E8M0FNU,
    FLOAT4_PAIR,
    FLOAT32,
    Array,
    DType,
)
from conformance.numerics.formats import pack_float4
from conformance.numerics.layouts import COLUMN_MAJOR, DENSE
from conformance.numerics.operand import Operand
from conformance.numerics.references import scaled_products as references
from conformance.numerics.references.scaled_products import BLOCKS, swizzled_positions
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

# The right operand's dtype for each left one's. NVIDIA multiplies no two matrices of e5m2.
PARTNERS = {
    E4M3FN: E4M3FN,
    E5M2: E4M3FN,
    E4M3FNUZ: E4M3FNUZ,
    E5M2FNUZ: E4M3FNUZ,
    FLOAT4_PAIR: FLOAT4_PAIR,
}
Shape = tuple[int, int, int]  # m, k and n


def scaled_mm(
    a: torch.Tensor,
    b: torch.Tensor,
    scale_a: list[torch.Tensor],
    recipe_a: list[str],
    scale_b: list[torch.Tensor],
    recipe_b: list[str],
    **options: Any,
) -> torch.Tensor:
    """Call F.scaled_mm, which torch has since 2.10, with the recipes of these names."""
    F: Any = torch.nn.functional
    if scale_a[0].dtype is not torch.float32:
        swizzles = [F.SwizzleType.SWIZZLE_32_4_4, F.SwizzleType.NO_SWIZZLE][: len(scale_a)]
        options = {**options, "swizzle_a": swizzles, "swizzle_b": swizzles}
    left, right = ([getattr(F.ScalingType, n) for n in names] for names in (recipe_a, recipe_b))
    return F.scaled_mm(a, b, scale_a, left, scale_b, right, **options)


PUBLIC = Operator(
    "nn.functional.scaled_mm",
    scaled_mm,
    references.scaled_mm,
    tuple(PARTNERS),
    needs=("scaling_recipes",),
)
PRIVATE = Operator(
    "_scaled_mm", torch_private.scaled_mm, references.inferring_scaled_mm, tuple(PARTNERS)
)


@dataclass(frozen=True)
class Scaling:
    """The recipes of both operands, by their names in torch.nn.functional.ScalingType."""

    left: tuple[str, ...]
    right: tuple[str, ...]
    needs: tuple[str, ...] = ()


TENSOR_WISE = Scaling(("TensorWise",), ("TensorWise",))
ROW_WISE = Scaling(("RowWise",), ("RowWise",), ("row_scales",))
BLOCK_WISE = [
    Scaling((f"BlockWise{left}x128",), (f"BlockWise{right}x128",), ("block_scales",))
    for left, right in ((1, 128), (1, 1), (128, 1))
]
MX = Scaling(("BlockWise1x32",), ("BlockWise1x32",), ("mx_scales",))
NVFP4 = Scaling(("BlockWise1x16",), ("BlockWise1x16",), ("nvfp4_scales",))
NVFP4_IN_TWO_LEVELS = Scaling(
    ("BlockWise1x16", "TensorWise"), ("BlockWise1x16", "TensorWise"), ("nvfp4_scales",)
)


def call(
    op: Operator,
    data: InputGenerator,
    scaling: Scaling,
    shape: Shape,
    out_dtype: DType = BFLOAT16,
    **options: Any,
) -> Sample:
    """Return a sample of exact data, with a row-major left operand and a column-major right one."""
    m, k, n = shape
    largest = 2 if scaling in (TENSOR_WISE, ROW_WISE) else 1  # so that 14 bits hold the sums
    left, right = (factors(data, lines, k, largest=largest) for lines in (m, n))
    return call_on(op, data, scaling, left, right, out_dtype, **options)


def call_on(
    op: Operator,
    data: InputGenerator,
    scaling: Scaling,
    rows: Array,
    columns: Array,
    out_dtype: DType = BFLOAT16,
    **options: Any,
) -> Sample:
    """Return the sample that multiplies each of those rows by each of those columns."""
    a = _encoded(rows, data.dtype)
    b = _encoded(columns, PARTNERS[data.dtype]).transpose().laid_out(COLUMN_MAJOR)
    scale_a = [_scale(op, data, name, LEFT_SCALES, rows) for name in scaling.left]
    scale_b = [_scale(op, data, name, RIGHT_SCALES, columns) for name in scaling.right]
    if scaling is ROW_WISE or (op.name == PRIVATE.name and scaling in BLOCK_WISE):
        scale_b = [_transposed_view(scale_b[0])]
    formats = "fnuz_products" if data.dtype in (E4M3FNUZ, E5M2FNUZ) else "float8_products"
    needing = replace(op, needs=(*op.needs, formats, *scaling.needs))
    if op.name == PRIVATE.name:
        return needing(a, b, *scale_a, *scale_b, out_dtype=out_dtype, **options)
    recipe_a, recipe_b = list(scaling.left), list(scaling.right)
    return needing(a, b, scale_a, recipe_a, scale_b, recipe_b, output_dtype=out_dtype, **options)


def _encoded(lines: Array, dtype: DType) -> Operand:
    return Operand.of(pack_float4(lines) if dtype is FLOAT4_PAIR else lines, dtype)


def _transposed_view(x: Operand) -> Operand:
    is_row_major = x.layout is DENSE and x.shape[1] > 1
    return x.transpose().laid_out(COLUMN_MAJOR if is_row_major else DENSE)


def _scale(
    op: Operator, data: InputGenerator, recipe: str, options: tuple[float, ...], lines: Array
) -> Operand:
    """Draw an operand's scales, laid out as for the left operand."""
    count, terms = lines.shape
    if recipe not in BLOCKS:
        shape = () if recipe == "TensorWise" else (count, 1)
        return Operand.of(scales(data, options, *shape), FLOAT32)
    block = BLOCKS[recipe]
    table = scales(data, options, count // block.lines, terms // block.terms)
    if block.is_swizzled:
        stored = np.full(-(-count // 128) * 128 * -(-table.shape[1] // 4) * 4, 64.0)
        stored[swizzled_positions(*table.shape)] = table
        return Operand.of(stored, E8M0FNU if block.terms == 32 else E4M3FN)
    scale = Operand.of(table, FLOAT32)
    if block.lines == 1:
        return scale.laid_out(COLUMN_MAJOR)
    return scale if op.name == PRIVATE.name else _transposed_view(scale)
