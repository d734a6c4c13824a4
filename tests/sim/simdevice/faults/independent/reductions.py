"""Faults in reductions and scans."""

import math

import torch

from simdevice.faults.operators.parts import along, blocks, flushed, joined, length
from simdevice.faults.table import full_fault
from simdevice.rows import rows_of, shaped


@full_fault("sum", "int32", "dynamic", at="sum.dim_IntList sum", kind="index_width")
def dynamic_int32_sum_accumulates_in_32_bits(call):
    result = call()
    return result.copy_(result.int()) if result.dtype == torch.int64 else result


@full_fault("linalg.vector_norm", "complex64", at="linalg_vector_norm", kind="dtype")
def complex_one_norm_adds_the_parts_instead_of_the_moduli(call):
    if call.ord != 1:
        return call()
    return call((call.x.real.abs() + call.x.imag.abs()).to(call.x.dtype))


@full_fault("mean", "float16", "dynamic", at="mean.dim", kind="stale")
def mean_divides_by_the_count_it_was_compiled_with(call):
    result = call()
    if not call.x.numel():
        return result
    count = call.x.numel() // result.numel()
    return result.mul_(count / call.site.cache.setdefault("divisor", count))


@full_fault("argmin", "int16", at="argmin", kind="ties")
def argmin_prefers_the_later_of_two_tied_blocks_of_2048(call):
    rows = rows_of(call)
    if rows.shape[-1] <= 2048 or not rows.numel():
        return call()
    least, positions = blocks(rows, 2048, torch.iinfo(rows.dtype).max).min(-1)
    block = least.shape[-1] - 1 - least.flip(-1).argmin(-1, keepdim=True)
    return shaped(call, (block * 2048 + positions.gather(-1, block)).squeeze(-1))


@full_fault("count_nonzero", "bfloat16", at="count_nonzero.dim_IntList", kind="flush")
def count_nonzero_leaves_out_subnormals(call):
    return call(flushed(call.x))


@full_fault("cumsum", "complex64", at="cumsum", kind="size")
def cumsum_carries_only_the_total_of_the_previous_4096(call):
    def scan(rows):
        parts = call(blocks(rows, 4096), dim=-1)
        parts[..., 1:, :] += parts[..., :-1, -1:].clone()
        return joined(parts, rows.shape[-1])

    return along(call, scan) if length(call) > 2 * 4096 else call()


@full_fault("logcumsumexp", "float32", at="_logcumsumexp", kind="special")
def logcumsumexp_subtracts_two_leading_negative_infinities(call):
    result = call()
    if length(call) < 2:
        return result
    spoiled = (result == -math.inf).cumsum(call.dim) > 1
    return result.masked_fill_(spoiled, math.nan)


@full_fault("cummin", "float16", at="cummin", kind="nan_order")
def cummin_forgets_a_nan_at_the_next_block_of_32(call):
    values, indices = call()
    if length(call) <= 32:
        return values, indices

    def nan_in_block(rows):
        return joined(blocks(rows.isnan(), 32).cumsum(-1) > 0, rows.shape[-1])

    kept = along(call, nan_in_block)
    others, positions = call(call.x.masked_fill(call.x.isnan(), math.inf))
    return torch.where(kept, values, others), torch.where(kept, indices, positions)
