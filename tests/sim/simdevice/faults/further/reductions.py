"""Faults in reductions and scans."""

import math

from simdevice.faults.operators.parts import along, blocks, joined, length
from simdevice.faults.table import full_fault
from simdevice.rows import padded


@full_fault("logsumexp", "float64", at="logsumexp", kind="tail")
def logsumexp_pads_long_rows_with_zeros(call):
    if not call.x.dim() or [d % call.x.dim() for d in call.dim] != [call.x.dim() - 1]:
        return call()
    return call(padded(call.x, 8)) if call.x.shape[-1] > 128 else call()


@full_fault("mean", "float16", "dynamic", at="mean mean.dim", kind="stale")
def mean_keeps_its_largest_divisor(call):
    result = call()
    if not call.x.numel():
        return result
    n = call.x.numel() // result.numel()
    largest = call.site.cache["divisor"] = max(n, call.site.cache.get("divisor", 0))
    return result.mul_(n / largest)


@full_fault("min", "bfloat16", at="min", kind="nan_order")
def min_of_everything_loses_nan_after_the_first_block(call):
    flat = call.x.flatten().clone()
    flat[2048:].masked_fill_(flat[2048:].isnan(), math.inf)
    return call(flat)


@full_fault("argmin", "uint8", at="argmin", kind="ties")
def argmin_down_long_columns_returns_the_last_tie(call):
    if call.dim is None or (n := length(call)) <= 64 or call.x.stride(call.dim) == 1:
        return call()
    return n - 1 - call(call.x.flip(call.dim))


@full_fault("max", "int16", at="max.dim", kind="ties")
def max_of_long_rows_packs_the_index_below_the_value(call):
    if (n := length(call)) <= 256:
        return call()
    values, indices = call(call.x.flip(call.dim))
    return values, n - 1 - indices


@full_fault("cumsum", "bfloat16", at="cumsum.out", kind="layout")
def cumsum_writes_a_transposed_out_in_row_order(call):
    result = call()
    if result.dim() > 1 and result.mT.is_contiguous():
        result.as_strided((result.numel(),), (1,)).copy_(result.flatten().clone())
    return result


@full_fault("cummax", "float32", at="cummax", kind="index_width")
def cummax_carries_16_bit_indices(call):
    values, indices = call()
    return values, indices & 0xFFFF


@full_fault("cumsum", "bool", at="cumsum", kind="dtype")
def bool_cumsum_counts_a_block_in_8_bits(call):
    if call.dtype or (n := length(call)) < 256:
        return call()

    def scan(rows):
        parts = blocks(rows, 1024).cumsum(-1) & 0xFF
        totals = parts[..., -1:]
        return joined(parts + totals.cumsum(-2) - totals, n)

    return along(call, scan)


@full_fault("cumsum", "float64", at="cumsum", kind="special")
def compensated_cumsum_turns_infinity_into_nan(call):
    result = call()
    if length(call) < 2 or not result.is_floating_point():
        return result
    infinite = result.isinf()
    return result.masked_fill_(infinite & (infinite.cumsum(call.dim) > 1), math.nan)


@full_fault("cumsum", "int64", at="cumsum_", kind="aliasing")
def cumsum_in_place_totals_blocks_that_it_has_overwritten(call):
    if (n := length(call)) <= 512:
        return call()

    def scan(rows):
        parts = blocks(rows, 512).cumsum(-1)
        totals = parts.sum(-1, keepdim=True)
        return joined(parts + totals.cumsum(-2) - totals, n)

    return along(call, scan)
