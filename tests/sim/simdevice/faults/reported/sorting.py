"""Faults in sorting, selection and searching."""

import math

from simdevice.faults.operators.parts import length
from simdevice.faults.table import full_fault


@full_fault("topk", "float16", at="topk", kind="index_width")
def topk_carries_its_indices_in_float16(call):
    values, indices = call()
    return values, indices.half().clamp(max=65504).long().clamp(max=max(length(call) - 1, 0))


@full_fault("nanmedian", "float32", at="nanmedian.dim", kind="nan_order")
def nanmedian_counts_negative_nan_as_the_least_number(call):
    return call(call.x.masked_fill(call.x.isnan() & call.x.signbit(), -math.inf))


@full_fault("bucketize", "float32", "compiled", at="bucketize.Tensor", kind="nan_order")
def bucketize_puts_nan_in_the_first_bucket(call):
    return call().masked_fill_(call.x.isnan(), 0)


@full_fault("kthvalue", "float64", at="kthvalue", kind="aliasing")
def kthvalue_partitions_a_long_vector_in_place(call):
    values, indices = call()
    if call.x.dim() == 1 and len(call.x) > 256 and call.x.is_contiguous():
        call.x.copy_(call.x[(call.x >= values).argsort(stable=True)])
    return values, indices


@full_fault("sort", "uint8", at="sort.stable", kind="ties")
def counting_sort_of_columns_fills_each_bucket_backwards(call):
    if (n := length(call)) <= 16 or call.dim % call.x.dim() == call.x.dim() - 1:
        return call()
    values, order = call(call.x.flip(call.dim))
    return values, n - 1 - order
