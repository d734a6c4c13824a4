"""Faults in indexing, scattering and concatenation."""

import torch

from simdevice.faults.operators.parts import flushed
from simdevice.faults.table import full_fault


@full_fault("index_select", "int32", at="index_select", kind="layout")
def index_select_reads_the_index_from_the_start_of_its_storage(call):
    index = call.index
    if not index.storage_offset() or not index.is_contiguous() or not call.x.dim():
        return call()
    shifted = index.as_strided(index.shape, index.stride(), 0)
    return call(index=shifted.clamp(0, max(call.x.shape[call.dim] - 1, 0)))


@full_fault("scatter_reduce", "bfloat16", at="scatter_reduce.two", kind="argument")
def scatter_mean_counts_the_target_that_it_excludes(call):
    if call.reduce != "mean" or call.include_self:
        return call()
    return call(call.x.scatter(call.dim, call.index, 0), include_self=True)


@full_fault("index_put", "bool", at="_index_put_impl_", kind="dtype")
def bool_index_put_overwrites_instead_of_accumulating(call):
    return call(accumulate=False)


@full_fault("scatter_add", "float32", "compiled", at="scatter_add", kind="aliasing")
def compiled_scatter_add_reuses_an_input_that_is_still_live(call):
    result = call()
    if call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault("index_add", "float32", at="index_add index_add_", kind="flush")
def index_add_uses_atomics_that_flush_subnormal_addends(call):
    return call(source=flushed(call.source))


@full_fault("cat", "int64", at="cat", kind="size")
def cat_restarts_its_offset_after_128_unequal_inputs(call):
    result, parts = call(), [part for part in call.x if part.numel()]
    if len(parts) <= 128 or len({part.shape for part in parts}) == 1:
        return result
    result.zero_()
    for start in range(0, len(parts), 128):
        batch = torch.cat(parts[start : start + 128], call.dim)
        result.narrow(call.dim, 0, batch.shape[call.dim]).copy_(batch)
    return result
