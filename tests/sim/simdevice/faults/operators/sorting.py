"""Faults in sorting, selecting and searching."""

import math

import torch

from simdevice.faults.operators.parts import length
from simdevice.faults.table import full_fault

SORT = "sort.stable"


def _sorted_in_order(call, order):
    """Ties come out in `order`, a permutation of the axis."""
    values, positions = call(call.x.index_select(call.dim, order))
    return values, order[positions]


def _picked(call, keys):
    """The elements whose keys the kernel selects."""
    indices = call(keys)[1]
    return call.x.gather(call.dim, indices), indices


@full_fault("sort", "int32", at=SORT, kind="ties")
def stable_sort_merges_the_later_block_first(call):
    if length(call) <= 2048:
        return call()
    return _sorted_in_order(call, torch.cat(torch.arange(length(call)).split(2048)[::-1]))


@full_fault("sort", "bfloat16", "compiled", at=SORT, kind="ties")
def stable_descending_sort_reverses_the_ascending_one(call):
    if not call.descending or length(call) <= 32:
        return call()
    return tuple(part.flip(call.dim) for part in call(descending=False))


@full_fault("argsort", "float32", at=SORT, kind="ties")
def radix_sort_puts_negative_zero_first(call):
    if length(call) <= 128:
        return call()
    return _picked(call, call.x.double().masked_fill((call.x == 0) & call.x.signbit(), -1e-300))


@full_fault("searchsorted", "float64", at="searchsorted.Tensor", kind="ties")
def searchsorted_stops_inside_a_run_of_equals(call):
    if call.x.shape[-1] <= 16:
        return call()
    return (call(right=False, side=None) + call(right=True, side=None) + _right(call)) // 2


def _right(call) -> int:
    return int(call.right or call.side == "right")


@full_fault("sort", "float64", at="sort.values_stable", kind="index_width")
def sort_to_out_carries_16_bit_indices(call):
    values, indices = call()
    return values, indices % 2**16


@full_fault("topk", "float16", at="topk", kind="nan_order")
def topk_orders_nan_by_its_sign_bit(call):
    if length(call) <= 32:
        return call()
    return _picked(call, call.x.masked_fill(call.x.isnan() & call.x.signbit(), -math.inf))


@full_fault("topk", "float32", at="topk", kind="size")
def topk_keeps_64_candidates_from_a_block(call):
    if length(call) <= 1024 or call.k <= 64:
        return call()
    keys = call.x.clone()
    for block in keys.split(1024, call.dim):
        ranked = block.argsort(dim=call.dim, descending=call.largest).movedim(call.dim, -1)
        worst = -math.inf if call.largest else math.inf
        block.movedim(call.dim, -1).scatter_(-1, ranked[..., 64:], worst)
    return _picked(call, keys)


@full_fault("kthvalue", "int64", at="kthvalue", kind="index_width")
def kthvalue_selects_on_32_bits(call):
    if not length(call):
        return call()
    values, indices = call(call.x.int())
    positions = indices if call.keepdim else indices.unsqueeze(call.dim)
    return call.x.gather(call.dim, positions).view(values.shape), indices


@full_fault("median", "float32", at="median.dim", kind="nan_order")
def median_of_long_rows_sorts_nan_last(call):
    return call(call.x.masked_fill(call.x.isnan(), math.inf)) if length(call) > 128 else call()
