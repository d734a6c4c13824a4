"""Faults in the reductions that pick an element."""

import math

import torch

from simdevice.faults.table import fault
from simdevice.rows import on_rows, padded, rows_of, shaped


@fault("argmax", "float32", at="argmax")
def argmax_tie_goes_to_the_later_block(call):
    rows = rows_of(call)
    blocks = padded(rows, 256, -math.inf).unflatten(-1, (-1, 256))
    best, within = blocks.max(-1)
    block = best.shape[-1] - 1 - best.flip(-1).argmax(-1, keepdim=True)
    return shaped(call, (block * 256 + within.gather(-1, block)).squeeze(-1))


@fault("argmax", "float64", at="argmax")
def argmax_compares_in_float32(call):
    return call(call.x.float())


@fault("argmax", "float16", at="argmax")
def argmax_orders_nan_by_its_sign_bit(call):
    return call(call.x.masked_fill(call.x.isnan() & call.x.signbit(), -math.inf))


@fault("argmax", "bfloat16", at="argmax")
def argmax_skips_the_first_element_of_later_blocks(call):
    rows = rows_of(call)
    rows[..., 2048::2048] = -math.inf
    return on_rows(call, rows)


@fault("argmax", "float32", "compiled", at="argmax")
def argmax_counts_in_memory_order(call):
    by_stride = sorted(range(call.x.dim()), key=call.x.stride, reverse=True)
    return call(call.x.permute(by_stride)) if call.dim is None else call()


@fault("argmax", "float32", "dynamic", at="argmax")
def argmax_index_has_16_bits(call):
    return call() % 2**16


@fault("argmin", "float32", at="argmin")
def argmin_skips_nan_in_the_scalar_tail(call):
    rows = rows_of(call)
    if rows.shape[-1] > 32:
        tail = rows[..., rows.shape[-1] // 32 * 32 :]
        tail[tail.isnan()] = math.inf
    return on_rows(call, rows)


@fault("argmin", "float64", at="argmin")
def argmin_puts_negative_zero_first(call):
    return call(call.x.masked_fill((call.x == 0) & call.x.signbit(), -5e-324))


@fault("argmin", "float16", "dynamic", at="argmin")
def argmin_keeps_the_first_number_of_blocks(call):
    rows = rows_of(call)
    blocks = call.site.cache.setdefault("blocks", -(-rows.shape[-1] // 8192))
    return on_rows(call, rows[..., : blocks * 8192])


@fault("max", "float32", at="max.dim")
def max_of_minus_infinity_has_no_index(call):
    values, indices = call()
    return values, indices.masked_fill(values == -math.inf, -1)


@fault("max", "bfloat16", "compiled", at="max.dim")
def max_tie_goes_to_the_lowest_lane(call):
    """Lanes are merged by lane number, so index 8 beats an equal value at index 1."""
    rows = padded(rows_of(call), 8, -math.inf)
    order = torch.arange(rows.shape[-1]).view(-1, 8).T.flatten()
    values, position = on_rows(call, rows[..., order])
    return values, order[position]


@fault("min", "int64", at="min.dim")
def min_compares_int64_as_float64(call):
    rows = rows_of(call)
    indices = rows.double().argmin(-1, keepdim=True)
    return shaped(call, rows.gather(-1, indices)[..., 0]), shaped(call, indices[..., 0])


@fault("min", "float32", at="min.dim")
def min_finds_nan_but_returns_a_number(call):
    return call(call.x.masked_fill(call.x.isnan(), math.inf))[0], call()[1]


@fault("amax", "float32", at="amax")
def amax_pads_long_rows_with_zeros(call):
    rows = rows_of(call)
    return on_rows(call, padded(rows, 16) if rows.shape[-1] > 128 else rows)


@fault("amax", "bfloat16", at="amax")
def amax_flushes_subnormals(call):
    return call(call.x.masked_fill(call.x.abs() < torch.finfo(call.x.dtype).tiny, 0))


@fault("amin", "float16", at="amin")
def amin_starts_from_the_largest_finite_number(call):
    return call().clamp(max=torch.finfo(torch.float16).max)


@fault("amin", "int8", "compiled", at="amin")
def amin_compares_full_vectors_as_unsigned(call):
    if rows_of(call).shape[-1] < 64:
        return call()
    return call(call.x.view(torch.uint8)).view(torch.int8)
