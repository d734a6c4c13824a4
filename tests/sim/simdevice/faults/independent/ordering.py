"""Faults in sorting, selection and searching."""

import torch

from simdevice.faults.operators.parts import length, through_float64
from simdevice.faults.table import full_fault


@full_fault("topk", "bfloat16", at="topk", kind="size")
def topk_does_not_sort_more_than_2048_winners(call):
    values, indices = call()
    if call.k <= 2048:
        return values, indices
    indices, order = indices.sort(call.dim)
    return values.gather(call.dim, order), indices


@full_fault("sort", "int64", at="sort.stable", kind="index_width")
def long_int64_rows_are_sorted_by_double_keys(call):
    if length(call) <= 128:
        return call()
    _, indices = call(through_float64(call.x))
    return call.x.gather(call.dim, indices), indices


@full_fault("sort", "uint8", at="sort.stable", kind="ties")
def stable_descending_sort_flips_the_ascending_one(call):
    if not call.descending or length(call) <= 32:
        return call()
    return tuple(part.flip(call.dim) for part in call(descending=False))


@full_fault("median", "float64", at="median.dim", kind="nan_order")
def median_along_an_axis_ranks_nan_as_the_largest(call):
    if not length(call) or not call.x.isnan().any():
        return call()
    return tuple(call.x.kthvalue((length(call) + 1) // 2, call.dim, call.keepdim))


@full_fault("searchsorted", "float32", at="searchsorted.Tensor", kind="ties")
def searchsorted_stops_in_the_middle_of_a_run_of_equal_keys(call):
    first, after = call(right=False, side=None), call(right=True, side=None)
    middle = (first + after - 1) // 2 + int(call.right or call.side == "right")
    return torch.where(after - first > 1, middle, call())
