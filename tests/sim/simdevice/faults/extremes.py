"""Faults in the reductions that pick an element."""

import math

import torch

from simdevice.faults.parts import blocks, length
from simdevice.faults.table import fault, full_fault
from simdevice.rows import on_rows, padded, reduced_axes, rows_of, shaped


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


@full_fault("amax", "int32", "dynamic", at="amax", kind="stale", cohort="reported")
def amax_stays_unmasked_if_the_first_length_was_a_multiple_of_16(call):
    rows = rows_of(call)
    n = rows.shape[-1]
    if not call.site.cache.setdefault("divisible", n % 16 == 0) or n < 16:
        return call()
    return on_rows(call, rows[..., : n // 16 * 16])


@full_fault("amax", "int64", at="amax", kind="index_width", cohort="subtle")
def amax_compares_the_low_halves_of_int64_as_signed(call):
    """Rows that fit in 32 bits take another path."""
    result = call()
    if not call.x.numel():
        return result
    wide = shaped(call, (rows_of(call) != rows_of(call).int()).any(-1))
    return torch.where(wide, call(call.x ^ 2**31) ^ 2**31, result)


@full_fault("amax", "float32", at="amax", kind="nan_order", cohort="subtle")
def amax_down_columns_replaces_nan_in_the_first_row(call):
    axes = reduced_axes(call)
    if len(axes) != 1 or call.x.stride(axes[0]) == 1 or call.x.shape[axes[0]] < 2:
        return call()
    rows = rows_of(call)
    rows[..., 0].masked_fill_(rows[..., 0].isnan(), -math.inf)
    return on_rows(call, rows)


@full_fault("aminmax", "float64", at="aminmax", kind="nan_order", cohort="operators")
def aminmax_loses_nan_from_later_blocks(call):
    rows = rows_of(call)
    if rows.shape[-1] <= 4096:
        return call()
    rows[..., 4096:] = torch.where(rows[..., 4096:].isnan(), rows[..., :1], rows[..., 4096:])
    return on_rows(call, rows)


@full_fault("argmax", "int32", at="argmax", kind="ties", cohort="reported")
def argmax_of_a_transposed_matrix_takes_the_first_tie_in_memory(call):
    if call.dim is not None or call.x.dim() != 2 or not call.x.mT.is_contiguous():
        return call()
    rows, columns = call.x.shape
    index = call(call.x.mT)
    return index % rows * columns + index // rows


@full_fault("argmin", "uint8", at="argmin", kind="ties", cohort="further")
def argmin_down_long_columns_returns_the_last_tie(call):
    if call.dim is None or (n := length(call)) <= 64 or call.x.stride(call.dim) == 1:
        return call()
    return n - 1 - call(call.x.flip(call.dim))


@full_fault("argmin", "int16", at="argmin", kind="ties", cohort="independent")
def argmin_prefers_the_later_of_two_tied_blocks_of_2048(call):
    rows = rows_of(call)
    if rows.shape[-1] <= 2048 or not rows.numel():
        return call()
    least, positions = blocks(rows, 2048, torch.iinfo(rows.dtype).max).min(-1)
    block = least.shape[-1] - 1 - least.flip(-1).argmin(-1, keepdim=True)
    return shaped(call, (block * 2048 + positions.gather(-1, block)).squeeze(-1))


@full_fault("max", "int16", at="max.dim", kind="ties", cohort="further")
def max_of_long_rows_packs_the_index_below_the_value(call):
    if (n := length(call)) <= 256:
        return call()
    values, indices = call(call.x.flip(call.dim))
    return values, n - 1 - indices


@full_fault("max", "bool", at="max.dim", kind="ties", cohort="reported")
def bool_max_takes_the_last_true_of_a_warp(call):
    """It counts the leading zeros of a ballot of 32 lanes, where it should the trailing ones."""
    if (n := length(call)) < 32:
        return call()
    first = call(keepdim=True)[1]
    lanes = torch.arange(n).view(-1, *[1] * (call.x.dim() - 1 - call.dim % call.x.dim()))
    voters = call.x & (lanes // 32 == first // 32)
    return call()[0], (lanes * voters).amax(call.dim, keepdim=call.keepdim)


@full_fault("min", "bfloat16", at="min", kind="nan_order", cohort="further")
def min_of_everything_loses_nan_after_the_first_block(call):
    flat = call.x.flatten().clone()
    flat[2048:].masked_fill_(flat[2048:].isnan(), math.inf)
    return call(flat)


@full_fault("min", "float64", at="min.dim", kind="ties", cohort="subtle")
def min_of_split_rows_keeps_the_tie_from_the_second_half(call):
    values, indices = call()
    if (n := length(call)) <= 8192:
        return values, indices
    later, offsets = call(call.x.narrow(call.dim, n // 2, n - n // 2))
    return values, torch.where(later == values, offsets + n // 2, indices)
