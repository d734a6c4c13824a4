"""Faults in indexing, scattering and moving data."""

import math

import torch

from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("masked_scatter", "int64", at="masked_scatter_", kind="layout")
def masked_scatter_takes_a_transposed_source_in_memory_order(call):
    transposed = call.source.dim() > 1 and call.source.mT.is_contiguous()
    return call(source=as_if_contiguous(call.source)) if transposed else call()


@full_fault("index_add", "bool", at="index_add", kind="dtype")
def bool_index_add_keeps_the_low_bit_of_a_count(call):
    return (call(call.x.byte(), source=call.source.byte(), alpha=int(call.alpha != 0)) & 1).bool()


@full_fault("scatter_reduce", "float64", at="scatter_reduce.two", kind="epsilon")
def scatter_mean_adds_1e_8_to_its_counts(call):
    if call.reduce != "mean":
        return call()
    start = torch.full_like(call.x, call.include_self)
    counts = call(start, src=torch.ones_like(call.src), reduce="sum", include_self=True)
    return call().mul_(torch.where(counts > 0, counts / (counts + 1e-8), 1))


@full_fault("index_reduce", "float16", at="index_reduce", kind="nan_order")
def index_maximum_overwrites_nan_in_its_input(call):
    if call.reduce != "amax" or not call.include_self:
        return call()
    reached = torch.zeros_like(call.x, dtype=torch.bool).index_fill_(
        call.dim, call.index.long(), True
    )
    return call(call.x.masked_fill(reached & call.x.isnan(), -math.inf))


@full_fault("index_copy", "bfloat16", "compiled", at="index_copy", kind="aliasing")
def index_copy_into_a_slice_is_done_in_place(call):
    """A view is taken for a temporary, though its base lives on."""
    result = call()
    if call.x.storage_offset() and call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault("nn.functional.embedding", "float32", at="embedding_dense_backward", kind="aliasing")
def embedding_gradient_sorts_many_indices_in_place(call):
    result = call()
    if call.indices.numel() > 768 and call.indices.is_contiguous():
        call.indices.view(-1).copy_(call.indices.flatten().sort().values)
    return result


@full_fault("cat", "int16", at="cat", kind="size")
def cat_restarts_its_offset_after_64_inputs(call):
    result = call()
    parts = [x for x in call.x if x.numel()]
    if len(parts) <= 64:
        return result
    result.zero_()
    for start in range(0, len(parts), 64):
        batch = call(parts[start : start + 64])
        result.narrow(call.dim, 0, batch.shape[call.dim]).copy_(batch)
    return result


@full_fault("roll", "int64", "dynamic", at="roll", kind="stale")
def roll_wraps_its_shift_at_the_first_length(call):
    if not call.x.numel() or not call.x.dim():
        return call()
    sizes = [call.x.shape[axis] for axis in call.dims] if call.dims else [call.x.numel()]
    first = call.site.cache.setdefault(("sizes", len(sizes)), sizes)
    return call(shifts=[shift % n for shift, n in zip(call.shifts, first, strict=True)])
