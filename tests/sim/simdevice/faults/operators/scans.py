"""Faults in cumulative sums, products and extremes."""

import math

import torch

from simdevice.faults.operators.parts import along, blocks, joined, length, through_float64
from simdevice.faults.table import full_fault


@full_fault("cumsum", "float32", at="cumsum", kind="size")
def cumsum_carries_from_one_block_only(call):
    def scan(rows):
        parts = call(blocks(rows, 2048), dim=-1)
        parts[..., 1:, :] += parts[..., :-1, -1:].clone()
        return joined(parts, rows.shape[-1])

    return along(call, scan) if length(call) > 4096 else call()


@full_fault("cumsum", "int64", at="cumsum", kind="index_width")
def cumsum_stores_int64_through_float64(call):
    return call() if call.dtype else through_float64(call())


@full_fault("cumsum", "int32", "dynamic", at="cumsum", kind="stale")
def cumsum_keeps_the_one_block_kernel_for_longer_rows(call):
    n = length(call)
    if not call.site.cache.setdefault("one block", n <= 1024) or n <= 1024:
        return call()
    return along(call, lambda rows: joined(call(blocks(rows, 1024), dim=-1), n))


@full_fault("cumprod", "complex64", at="cumprod_", kind="layout")
def cumprod_in_place_updates_a_contiguous_copy(call):
    call(call.x.contiguous())
    return call.x


@full_fault("cummin", "float16", at="cummin", kind="nan_order")
def cummin_does_not_carry_nan_to_the_next_block(call):
    if (n := length(call)) <= 128:
        return call()
    values, indices = call(call.x.masked_fill(call.x.isnan(), math.inf))
    seen = along(call, lambda rows: joined(blocks(rows, 128).isnan().cumsum(-1) > 0, n))
    return values.masked_fill_(seen, math.nan), torch.where(seen, call()[1], indices)


@full_fault("logcumsumexp", "float32", at="_logcumsumexp", kind="formula")
def logcumsumexp_shifts_by_the_maximum_of_the_whole_row(call):
    if not length(call):
        return call()
    top = call.x.amax(call.dim, keepdim=True).nan_to_num(0, 0, 0)
    return (call.x - top).exp().cumsum(call.dim).log() + top


@full_fault("cummax", "int8", "compiled", at="cummax", kind="tail")
def cummax_of_long_rows_starts_its_carry_at_zero(call):
    values, indices = call()
    if length(call) > 32:
        values.movedim(call.dim, -1)[..., 32:].clamp_(min=0)
    return values, indices
