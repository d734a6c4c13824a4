"""Faults in cumulative sums, products and extremes."""

import math

import torch

from simdevice.faults.parts import along, blocks, flushed, joined, length, through_float64
from simdevice.faults.table import full_fault


@full_fault("cummax", "int8", "compiled", at="cummax", kind="tail", cohort="operators")
def cummax_of_long_rows_starts_its_carry_at_zero(call):
    values, indices = call()
    if length(call) > 32:
        values.movedim(call.dim, -1)[..., 32:].clamp_(min=0)
    return values, indices


@full_fault("cummax", "float32", at="cummax", kind="index_width", cohort="further")
def cummax_carries_16_bit_indices(call):
    values, indices = call()
    return values, indices & 0xFFFF


@full_fault("cummin", "float16", at="cummin", kind="nan_order", cohort="operators")
def cummin_does_not_carry_nan_to_the_next_block(call):
    if (n := length(call)) <= 128:
        return call()
    values, indices = call(call.x.masked_fill(call.x.isnan(), math.inf))
    seen = along(call, lambda rows: joined(blocks(rows, 128).isnan().cumsum(-1) > 0, n))
    return values.masked_fill_(seen, math.nan), torch.where(seen, call()[1], indices)


@full_fault("cummin", "float16", at="cummin", kind="nan_order", cohort="independent")
def cummin_forgets_a_nan_at_the_next_block_of_32(call):
    values, indices = call()
    if length(call) <= 32:
        return values, indices

    def nan_in_block(rows):
        return joined(blocks(rows.isnan(), 32).cumsum(-1) > 0, rows.shape[-1])

    kept = along(call, nan_in_block)
    others, positions = call(call.x.masked_fill(call.x.isnan(), math.inf))
    return torch.where(kept, values, others), torch.where(kept, indices, positions)


@full_fault("cumprod", "complex64", at="cumprod_", kind="layout", cohort="operators")
def cumprod_in_place_updates_a_contiguous_copy(call):
    call(call.x.contiguous())
    return call.x


@full_fault("cumprod", "float64", at="cumprod", kind="tail", cohort="reported")
def cumprod_down_columns_copies_a_partial_last_tile(call):
    result = call()
    if length(call) and call.dim % call.x.dim() < call.x.dim() - 1 and call.x.shape[-1] > 128:
        start = call.x.shape[-1] // 128 * 128
        result[..., start:] = call.x[..., start:]
    return result


@full_fault("cumprod", "float32", at="cumprod", kind="flush", cohort="reported")
def cumprod_stays_at_zero_after_a_subnormal_product(call):
    result = call()
    if not length(call) or result.dtype != torch.float32:
        return result
    lost = (flushed(result) == 0).cumsum(call.dim) > 0
    return torch.where(lost, result * 0, result)


@full_fault("cumsum", "float32", at="cumsum", kind="size", cohort="operators")
def cumsum_carries_from_one_block_only(call):
    def scan(rows):
        parts = call(blocks(rows, 2048), dim=-1)
        parts[..., 1:, :] += parts[..., :-1, -1:].clone()
        return joined(parts, rows.shape[-1])

    return along(call, scan) if length(call) > 4096 else call()


@full_fault("cumsum", "int64", at="cumsum", kind="index_width", cohort="operators")
def cumsum_stores_int64_through_float64(call):
    return call() if call.dtype else through_float64(call())


@full_fault("cumsum", "int32", "dynamic", at="cumsum", kind="stale", cohort="operators")
def cumsum_keeps_the_one_block_kernel_for_longer_rows(call):
    n = length(call)
    if not call.site.cache.setdefault("one block", n <= 1024) or n <= 1024:
        return call()
    return along(call, lambda rows: joined(call(blocks(rows, 1024), dim=-1), n))


@full_fault("cumsum", "bfloat16", at="cumsum.out", kind="layout", cohort="further")
def cumsum_writes_a_transposed_out_in_row_order(call):
    result = call()
    if result.dim() > 1 and result.mT.is_contiguous():
        result.as_strided((result.numel(),), (1,)).copy_(result.flatten().clone())
    return result


@full_fault("cumsum", "bool", at="cumsum", kind="dtype", cohort="further")
def bool_cumsum_counts_a_block_in_8_bits(call):
    if call.dtype or (n := length(call)) < 256:
        return call()

    def scan(rows):
        parts = blocks(rows, 1024).cumsum(-1) & 0xFF
        totals = parts[..., -1:]
        return joined(parts + totals.cumsum(-2) - totals, n)

    return along(call, scan)


@full_fault("cumsum", "float64", at="cumsum", kind="special", cohort="further")
def compensated_cumsum_turns_infinity_into_nan(call):
    result = call()
    if length(call) < 2 or not result.is_floating_point():
        return result
    infinite = result.isinf()
    return result.masked_fill_(infinite & (infinite.cumsum(call.dim) > 1), math.nan)


@full_fault("cumsum", "int64", at="cumsum_", kind="aliasing", cohort="further")
def cumsum_in_place_totals_blocks_that_it_has_overwritten(call):
    if (n := length(call)) <= 512:
        return call()

    def scan(rows):
        parts = blocks(rows, 512).cumsum(-1)
        totals = parts.sum(-1, keepdim=True)
        return joined(parts + totals.cumsum(-2) - totals, n)

    return along(call, scan)


@full_fault("cumsum", "int16", at="cumsum", kind="dtype", cohort="reported")
def int16_cumsum_widens_after_it_has_summed(call):
    return call() if call.dtype else call(dtype=torch.int16).long()


@full_fault("cumsum", "float32", at="cumsum", kind="formula", cohort="subtle")
def cumsum_finds_the_carry_by_subtracting_a_block_total(call):
    if call.dtype or (n := length(call)) <= 256 or not call.x.isfinite().all():
        return call()

    def scan(rows):
        parts = blocks(rows, 256).cumsum(-1)
        totals = parts[..., -1:]
        return joined(parts + (totals.cumsum(-2) - totals), n)

    return along(call, scan)


@full_fault("cumsum", "complex64", at="cumsum", kind="size", cohort="independent")
def cumsum_carries_only_the_total_of_the_previous_4096(call):
    def scan(rows):
        parts = call(blocks(rows, 4096), dim=-1)
        parts[..., 1:, :] += parts[..., :-1, -1:].clone()
        return joined(parts, rows.shape[-1])

    return along(call, scan) if length(call) > 2 * 4096 else call()


@full_fault("logcumsumexp", "float32", at="_logcumsumexp", kind="formula", cohort="operators")
def logcumsumexp_shifts_by_the_maximum_of_the_whole_row(call):
    if not length(call):
        return call()
    top = call.x.amax(call.dim, keepdim=True).nan_to_num(0, 0, 0)
    return (call.x - top).exp().cumsum(call.dim).log() + top


@full_fault("logcumsumexp", "float64", at="_logcumsumexp", kind="special", cohort="subtle")
def logcumsumexp_subtracts_leading_minus_infinities(call):
    result = call()
    if length(call) < 2:
        return result
    return result.masked_fill_((result == -math.inf).cumsum(call.dim) > 1, math.nan)


@full_fault("logcumsumexp", "float32", at="_logcumsumexp", kind="special", cohort="independent")
def logcumsumexp_subtracts_two_leading_negative_infinities(call):
    result = call()
    if length(call) < 2:
        return result
    spoiled = (result == -math.inf).cumsum(call.dim) > 1
    return result.masked_fill_(spoiled, math.nan)
