"""Faults in sorting, selection and searching."""

import math

import torch

from simdevice.faults.operators.parts import flushed, length, same_memory
from simdevice.faults.table import full_fault

SORT, SEARCH = "sort.stable", "searchsorted.Tensor"


@full_fault("sort", "float16", at=SORT, kind="tail")
def sort_pads_with_the_largest_finite_number(call):
    """The padding sorts before infinity, and takes its place."""
    values, order = call()
    if call.descending or (n := length(call)) <= 32:
        return values, order
    infinite = values == math.inf
    displaced = infinite & (infinite.cumsum(call.dim) <= (1 << (n - 1).bit_length()) - n)
    return values.masked_fill_(displaced, torch.finfo(values.dtype).max), order


@full_fault("argsort", "float32", at=SORT, kind="size")
def sort_launches_at_most_65535_columns(call):
    values, order = call()
    if not (n := length(call)) or call.x.stride(call.dim) == 1 or call.x.numel() <= 65535 * n:
        return values, order
    columns = order.movedim(call.dim, -1)
    skipped = torch.arange(call.x.numel() // n).view(*columns.shape[:-1], 1) >= 65535
    columns.copy_(torch.where(skipped, torch.arange(n), columns))
    return values.copy_(call.x.gather(call.dim, order)), order


@full_fault("sort", "int32", at="sort.values_stable", kind="aliasing")
def sort_onto_its_input_finds_indices_after_the_values(call):
    if same_memory(call.x, call.values):
        call()
    return call()


@full_fault("sort", "bool", at=SORT, kind="ties")
def bool_sort_fills_its_second_part_from_the_end(call):
    values, order = call()
    if (n := length(call)) <= 32:
        return values, order
    backwards = n - 1 - call(call.x.flip(call.dim))[1]
    return values, torch.where(values != call.descending, backwards, order)


@full_fault("sort", "bfloat16", at=SORT, kind="flush")
def sort_compares_subnormals_as_zero(call):
    if not length(call):
        return call()
    values, order = call(flushed(call.x))
    return values.copy_(call.x.gather(call.dim, order)), order


@full_fault("topk", "bfloat16", at="topk", kind="nan_order")
def smallest_k_are_the_largest_of_the_negation_with_nan_first(call):
    if call.largest:
        return call()
    values, indices = call(-call.x, largest=True)
    return -values, indices


@full_fault("median", "int32", at="median.dim", kind="ties")
def median_of_long_even_rows_takes_the_upper_middle(call):
    if (n := length(call)) <= 128 or n % 2:
        return call()
    return tuple(call.x.kthvalue(n // 2 + 1, call.dim, call.keepdim))


@full_fault("searchsorted", "int64", at=SEARCH, kind="index_width")
def searchsorted_narrows_its_values_along_with_its_result(call):
    if not call.out_int32 or call.self.dtype != torch.int64:
        return call()
    options = {name: call.arguments[name] for name in ("out_int32", "right", "side", "sorter")}
    return torch.searchsorted(call.x, call.self.int().long(), **options)


@full_fault("searchsorted", "float32", at=SEARCH, kind="ties")
def searchsorted_puts_negative_zero_before_equal_zeros(call):
    result = call()
    if (call.x == 0).logical_and(call.x.signbit()).any():
        return result
    before = (call.self == 0) & call.self.signbit()
    return torch.where(before, call(right=False, side=None), result)
