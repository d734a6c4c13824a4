"""Faults in sorting, selection and searching."""

import math

import torch

from simdevice.faults.operators.parts import length
from simdevice.faults.table import full_fault
from simdevice.rows import padded

SORT = "sort.stable"


def _sorted_by(call, keys):
    order = call(keys)[1]
    return call.x.gather(call.dim, order), order


@full_fault("topk", "int16", at="topk", kind="tail")
def topk_selects_from_zero_padding(call):
    if (n := length(call)) <= 64:
        return call()
    values, indices = call(padded(call.x.movedim(call.dim, -1), 32).movedim(-1, call.dim))
    return values, indices.clamp_(max=n - 1)


@full_fault("sort", "int64", at=SORT, kind="index_width")
def sort_compares_int64_as_float64(call):
    return _sorted_by(call, call.x.double()) if length(call) else call()


@full_fault("sort", "int32", "dynamic", at=SORT, kind="stale")
def sort_keeps_the_first_network_width(call):
    n = length(call)
    width = call.site.cache.setdefault("width", max(32, 1 << n.bit_length()))
    if n <= width:
        return call()
    # Each block is sorted and none is merged: that is a stable sort by the block's number.
    order = call()[1]
    order = order.gather(call.dim, (order // width).argsort(dim=call.dim, stable=True))
    return call.x.gather(call.dim, order), order


@full_fault("sort", "float64", at=SORT, kind="nan_order")
def descending_sort_of_long_rows_puts_nan_last(call):
    if not call.descending or length(call) <= 128:
        return call()
    return _sorted_by(call, call.x.masked_fill(call.x.isnan(), -math.inf))


@full_fault("argsort", "float16", at=SORT, kind="ties")
def stable_sort_of_middling_rows_uses_an_unstable_network(call):
    if not 32 < (n := length(call)) <= 128:
        return call()
    shuffle = torch.cat([torch.arange(0, n, 2), torch.arange(1, n, 2)])
    values, order = call(call.x.index_select(call.dim, shuffle))
    return values, shuffle[order]


@full_fault("bucketize", "int32", at="bucketize.Tensor", kind="ties")
def bucketize_puts_equal_values_left_of_long_boundaries(call):
    return call(right=False) if call.boundaries.numel() > 32 else call()
