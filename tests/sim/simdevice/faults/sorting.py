"""Faults in sorting, selecting and searching."""

import math

import torch

from simdevice.faults.parts import flushed, length, same_memory, through_float64
from simdevice.faults.table import full_fault
from simdevice.rows import padded

SORT = "sort.stable"
SEARCH = "searchsorted.Tensor"


def _sorted_in_order(call, order):
    """Ties come out in `order`, a permutation of the axis."""
    values, positions = call(call.x.index_select(call.dim, order))
    return values, order[positions]


def _picked(call, keys):
    """The elements whose keys the kernel selects."""
    indices = call(keys)[1]
    return call.x.gather(call.dim, indices), indices


def _right(call) -> int:
    return int(call.right or call.side == "right")


def _sorted_by(call, keys):
    order = call(keys)[1]
    return call.x.gather(call.dim, order), order


@full_fault("argsort", "float32", at=SORT, kind="ties", cohort="operators")
def radix_sort_puts_negative_zero_first(call):
    if length(call) <= 128:
        return call()
    return _picked(call, call.x.double().masked_fill((call.x == 0) & call.x.signbit(), -1e-300))


@full_fault("argsort", "float16", at=SORT, kind="ties", cohort="further")
def stable_sort_of_middling_rows_uses_an_unstable_network(call):
    if not 32 < (n := length(call)) <= 128:
        return call()
    shuffle = torch.cat([torch.arange(0, n, 2), torch.arange(1, n, 2)])
    values, order = call(call.x.index_select(call.dim, shuffle))
    return values, shuffle[order]


@full_fault("argsort", "float32", at=SORT, kind="size", cohort="subtle")
def sort_launches_at_most_65535_columns(call):
    values, order = call()
    if not (n := length(call)) or call.x.stride(call.dim) == 1 or call.x.numel() <= 65535 * n:
        return values, order
    columns = order.movedim(call.dim, -1)
    skipped = torch.arange(call.x.numel() // n).view(*columns.shape[:-1], 1) >= 65535
    columns.copy_(torch.where(skipped, torch.arange(n), columns))
    return values.copy_(call.x.gather(call.dim, order)), order


@full_fault("bucketize", "int32", at="bucketize.Tensor", kind="ties", cohort="further")
def bucketize_puts_equal_values_left_of_long_boundaries(call):
    return call(right=False) if call.boundaries.numel() > 32 else call()


@full_fault(
    "bucketize", "float32", "compiled", at="bucketize.Tensor", kind="nan_order", cohort="reported"
)
def bucketize_puts_nan_in_the_first_bucket(call):
    return call().masked_fill_(call.x.isnan(), 0)


@full_fault("kthvalue", "int64", at="kthvalue", kind="index_width", cohort="operators")
def kthvalue_selects_on_32_bits(call):
    if not length(call):
        return call()
    values, indices = call(call.x.int())
    positions = indices if call.keepdim else indices.unsqueeze(call.dim)
    return call.x.gather(call.dim, positions).view(values.shape), indices


@full_fault("kthvalue", "float64", at="kthvalue", kind="aliasing", cohort="reported")
def kthvalue_partitions_a_long_vector_in_place(call):
    values, indices = call()
    if call.x.dim() == 1 and len(call.x) > 256 and call.x.is_contiguous():
        call.x.copy_(call.x[(call.x >= values).argsort(stable=True)])
    return values, indices


@full_fault("median", "float32", at="median.dim", kind="nan_order", cohort="operators")
def median_of_long_rows_sorts_nan_last(call):
    return call(call.x.masked_fill(call.x.isnan(), math.inf)) if length(call) > 128 else call()


@full_fault("median", "int32", at="median.dim", kind="ties", cohort="subtle")
def median_of_long_even_rows_takes_the_upper_middle(call):
    if (n := length(call)) <= 128 or n % 2:
        return call()
    return tuple(call.x.kthvalue(n // 2 + 1, call.dim, call.keepdim))


@full_fault("median", "float64", at="median.dim", kind="nan_order", cohort="independent")
def median_along_an_axis_ranks_nan_as_the_largest(call):
    if not length(call) or not call.x.isnan().any():
        return call()
    return tuple(call.x.kthvalue((length(call) + 1) // 2, call.dim, call.keepdim))


@full_fault("nanmedian", "float32", at="nanmedian.dim", kind="nan_order", cohort="reported")
def nanmedian_counts_negative_nan_as_the_least_number(call):
    return call(call.x.masked_fill(call.x.isnan() & call.x.signbit(), -math.inf))


@full_fault("searchsorted", "float64", at="searchsorted.Tensor", kind="ties", cohort="operators")
def searchsorted_stops_inside_a_run_of_equals(call):
    if call.x.shape[-1] <= 16:
        return call()
    return (call(right=False, side=None) + call(right=True, side=None) + _right(call)) // 2


@full_fault("searchsorted", "int64", at=SEARCH, kind="index_width", cohort="subtle")
def searchsorted_narrows_its_values_along_with_its_result(call):
    if not call.out_int32 or call.self.dtype != torch.int64:
        return call()
    options = {name: call.arguments[name] for name in ("out_int32", "right", "side", "sorter")}
    return torch.searchsorted(call.x, call.self.int().long(), **options)


@full_fault("searchsorted", "float32", at=SEARCH, kind="ties", cohort="subtle")
def searchsorted_puts_negative_zero_before_equal_zeros(call):
    result = call()
    if (call.x == 0).logical_and(call.x.signbit()).any():
        return result
    before = (call.self == 0) & call.self.signbit()
    return torch.where(before, call(right=False, side=None), result)


@full_fault("searchsorted", "float32", at="searchsorted.Tensor", kind="ties", cohort="independent")
def searchsorted_stops_in_the_middle_of_a_run_of_equal_keys(call):
    first, after = call(right=False, side=None), call(right=True, side=None)
    middle = (first + after - 1) // 2 + int(call.right or call.side == "right")
    return torch.where(after - first > 1, middle, call())


@full_fault("sort", "int32", at=SORT, kind="ties", cohort="operators")
def stable_sort_merges_the_later_block_first(call):
    if length(call) <= 2048:
        return call()
    return _sorted_in_order(call, torch.cat(torch.arange(length(call)).split(2048)[::-1]))


@full_fault("sort", "bfloat16", "compiled", at=SORT, kind="ties", cohort="operators")
def stable_descending_sort_reverses_the_ascending_one(call):
    if not call.descending or length(call) <= 32:
        return call()
    return tuple(part.flip(call.dim) for part in call(descending=False))


@full_fault("sort", "float64", at="sort.values_stable", kind="index_width", cohort="operators")
def sort_to_out_carries_16_bit_indices(call):
    values, indices = call()
    return values, indices % 2**16


@full_fault("sort", "int64", at=SORT, kind="index_width", cohort="further")
def sort_compares_int64_as_float64(call):
    return _sorted_by(call, call.x.double()) if length(call) else call()


@full_fault("sort", "int32", "dynamic", at=SORT, kind="stale", cohort="further")
def sort_keeps_the_first_network_width(call):
    n = length(call)
    width = call.site.cache.setdefault("width", max(32, 1 << n.bit_length()))
    if n <= width:
        return call()
    # Each block is sorted and none is merged: that is a stable sort by the block's number.
    order = call()[1]
    order = order.gather(call.dim, (order // width).argsort(dim=call.dim, stable=True))
    return call.x.gather(call.dim, order), order


@full_fault("sort", "float64", at=SORT, kind="nan_order", cohort="further")
def descending_sort_of_long_rows_puts_nan_last(call):
    if not call.descending or length(call) <= 128:
        return call()
    return _sorted_by(call, call.x.masked_fill(call.x.isnan(), -math.inf))


@full_fault("sort", "uint8", at="sort.stable", kind="ties", cohort="reported")
def counting_sort_of_columns_fills_each_bucket_backwards(call):
    if (n := length(call)) <= 16 or call.dim % call.x.dim() == call.x.dim() - 1:
        return call()
    values, order = call(call.x.flip(call.dim))
    return values, n - 1 - order


@full_fault("sort", "float16", at=SORT, kind="tail", cohort="subtle")
def sort_pads_with_the_largest_finite_number(call):
    """The padding sorts before infinity, and takes its place."""
    values, order = call()
    if call.descending or (n := length(call)) <= 32:
        return values, order
    infinite = values == math.inf
    displaced = infinite & (infinite.cumsum(call.dim) <= (1 << (n - 1).bit_length()) - n)
    return values.masked_fill_(displaced, torch.finfo(values.dtype).max), order


@full_fault("sort", "int32", at="sort.values_stable", kind="aliasing", cohort="subtle")
def sort_onto_its_input_finds_indices_after_the_values(call):
    if same_memory(call.x, call.values):
        call()
    return call()


@full_fault("sort", "bool", at=SORT, kind="ties", cohort="subtle")
def bool_sort_fills_its_second_part_from_the_end(call):
    values, order = call()
    if (n := length(call)) <= 32:
        return values, order
    backwards = n - 1 - call(call.x.flip(call.dim))[1]
    return values, torch.where(values != call.descending, backwards, order)


@full_fault("sort", "bfloat16", at=SORT, kind="flush", cohort="subtle")
def sort_compares_subnormals_as_zero(call):
    if not length(call):
        return call()
    values, order = call(flushed(call.x))
    return values.copy_(call.x.gather(call.dim, order)), order


@full_fault("sort", "int64", at="sort.stable", kind="index_width", cohort="independent")
def long_int64_rows_are_sorted_by_double_keys(call):
    if length(call) <= 128:
        return call()
    _, indices = call(through_float64(call.x))
    return call.x.gather(call.dim, indices), indices


@full_fault("sort", "uint8", at="sort.stable", kind="ties", cohort="independent")
def stable_descending_sort_flips_the_ascending_one(call):
    if not call.descending or length(call) <= 32:
        return call()
    return tuple(part.flip(call.dim) for part in call(descending=False))


@full_fault("topk", "float16", at="topk", kind="nan_order", cohort="operators")
def topk_orders_nan_by_its_sign_bit(call):
    if length(call) <= 32:
        return call()
    return _picked(call, call.x.masked_fill(call.x.isnan() & call.x.signbit(), -math.inf))


@full_fault("topk", "float32", at="topk", kind="size", cohort="operators")
def topk_keeps_64_candidates_from_a_block(call):
    if length(call) <= 1024 or call.k <= 64:
        return call()
    keys = call.x.clone()
    for block in keys.split(1024, call.dim):
        ranked = block.argsort(dim=call.dim, descending=call.largest).movedim(call.dim, -1)
        worst = -math.inf if call.largest else math.inf
        block.movedim(call.dim, -1).scatter_(-1, ranked[..., 64:], worst)
    return _picked(call, keys)


@full_fault("topk", "int16", at="topk", kind="tail", cohort="further")
def topk_selects_from_zero_padding(call):
    if (n := length(call)) <= 64:
        return call()
    values, indices = call(padded(call.x.movedim(call.dim, -1), 32).movedim(-1, call.dim))
    return values, indices.clamp_(max=n - 1)


@full_fault("topk", "float16", at="topk", kind="index_width", cohort="reported")
def topk_carries_its_indices_in_float16(call):
    values, indices = call()
    return values, indices.half().clamp(max=65504).long().clamp(max=max(length(call) - 1, 0))


@full_fault("topk", "bfloat16", at="topk", kind="nan_order", cohort="subtle")
def smallest_k_are_the_largest_of_the_negation_with_nan_first(call):
    if call.largest:
        return call()
    values, indices = call(-call.x, largest=True)
    return -values, indices


@full_fault("topk", "bfloat16", at="topk", kind="size", cohort="independent")
def topk_does_not_sort_more_than_2048_winners(call):
    values, indices = call()
    if call.k <= 2048:
        return values, indices
    indices, order = indices.sort(call.dim)
    return values.gather(call.dim, order), indices
