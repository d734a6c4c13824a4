"""Faults in reductions and scans."""

import math

import torch

from simdevice.faults.operators.parts import along, blocks, joined, length
from simdevice.faults.table import full_fault
from simdevice.rows import on_rows, reduced_axes, rows_of, shaped


@full_fault("all", "bool", at="all.dim", kind="tail")
def all_down_long_columns_skips_the_leftover_rows(call):
    if (n := length(call)) <= 64 or call.x.stride(call.dim) == 1:
        return call()
    return call(call.x.narrow(call.dim, 0, n // 4 * 4))


@full_fault("amax", "int64", at="amax", kind="index_width")
def amax_compares_the_low_halves_of_int64_as_signed(call):
    """Rows that fit in 32 bits take another path."""
    result = call()
    if not call.x.numel():
        return result
    wide = shaped(call, (rows_of(call) != rows_of(call).int()).any(-1))
    return torch.where(wide, call(call.x ^ 2**31) ^ 2**31, result)


@full_fault("amax", "float32", at="amax", kind="nan_order")
def amax_down_columns_replaces_nan_in_the_first_row(call):
    axes = reduced_axes(call)
    if len(axes) != 1 or call.x.stride(axes[0]) == 1 or call.x.shape[axes[0]] < 2:
        return call()
    rows = rows_of(call)
    rows[..., 0].masked_fill_(rows[..., 0].isnan(), -math.inf)
    return on_rows(call, rows)


@full_fault("std", "float32", at="std.correction", kind="epsilon")
def std_raises_a_positive_variance_to_1e_20(call):
    result = call()
    return torch.where(result > 0, result.clamp(min=1e-10), result)


@full_fault("min", "float64", at="min.dim", kind="ties")
def min_of_split_rows_keeps_the_tie_from_the_second_half(call):
    values, indices = call()
    if (n := length(call)) <= 8192:
        return values, indices
    later, offsets = call(call.x.narrow(call.dim, n // 2, n - n // 2))
    return values, torch.where(later == values, offsets + n // 2, indices)


@full_fault("cumsum", "float32", at="cumsum", kind="formula")
def cumsum_finds_the_carry_by_subtracting_a_block_total(call):
    if call.dtype or (n := length(call)) <= 256 or not call.x.isfinite().all():
        return call()

    def scan(rows):
        parts = blocks(rows, 256).cumsum(-1)
        totals = parts[..., -1:]
        return joined(parts + (totals.cumsum(-2) - totals), n)

    return along(call, scan)


@full_fault("logcumsumexp", "float64", at="_logcumsumexp", kind="special")
def logcumsumexp_subtracts_leading_minus_infinities(call):
    result = call()
    if length(call) < 2:
        return result
    return result.masked_fill_((result == -math.inf).cumsum(call.dim) > 1, math.nan)
