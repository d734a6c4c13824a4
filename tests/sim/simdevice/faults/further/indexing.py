"""Faults in indexing and scattering."""

import math

from simdevice.faults.operators.parts import flushed, length
from simdevice.faults.table import full_fault


@full_fault("scatter", "int8", at="scatter.src", kind="layout")
def scatter_ignores_the_offset_of_its_source(call):
    return call(src=call.src.as_strided(call.src.shape, call.src.stride(), 0))


@full_fault("scatter_reduce", "float64", at="scatter_reduce.two", kind="argument")
def scatter_mean_counts_an_excluded_self(call):
    if call.reduce != "mean" or call.include_self or not call.index.numel():
        return call()
    return call(call.x.scatter(call.dim, call.index, 0), include_self=True)


@full_fault("index_copy", "float16", at="index_copy", kind="index_width")
def index_copy_reads_16_bit_indices(call):
    return call(index=call.index & 0xFFFF)


@full_fault("gather", "int64", "dynamic", at="gather", kind="stale")
def gather_clamps_to_the_first_length(call):
    if not (n := length(call)):
        return call()
    return call(index=call.index.clamp(max=call.site.cache.setdefault("length", n) - 1))


@full_fault("masked_fill", "bfloat16", at="masked_fill_.Scalar", kind="special")
def masked_fill_blends_by_multiplying(call):
    poisoned = call.mask & ~call.x.isfinite()
    return call().masked_fill_(poisoned, math.nan)


@full_fault("scatter_reduce", "float32", at="scatter_reduce.two", kind="nan_order")
def scatter_minimum_never_swaps_in_nan(call):
    if call.reduce != "amin":
        return call()
    return call(src=call.src.masked_fill(call.src.isnan(), math.inf))


@full_fault("index_add", "float32", at="index_add", kind="flush")
def index_add_atomics_flush_subnormal_addends(call):
    return call(source=flushed(call.source))
