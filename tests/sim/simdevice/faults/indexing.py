"""Faults in gathering and scattering."""

import math

import torch

from simdevice.faults.parts import flushed, length, through_float64
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("gather", "float16", at="gather", kind="layout", cohort="operators")
def gather_ignores_the_strides_of_its_index(call):
    if not length(call) or 0 in call.index.stride():
        return call()
    return call(index=as_if_contiguous(call.index).clamp(0, length(call) - 1))


@full_fault("gather", "int64", "dynamic", at="gather", kind="stale", cohort="further")
def gather_clamps_to_the_first_length(call):
    if not (n := length(call)):
        return call()
    return call(index=call.index.clamp(max=call.site.cache.setdefault("length", n) - 1))


@full_fault("index_add", "float32", at="index_add", kind="aliasing", cohort="operators")
def index_add_scales_its_source_in_place(call):
    result = call()
    if call.alpha != 1 and call.source.is_contiguous():
        call.source.mul_(call.alpha)
    return result


@full_fault("index_add", "float32", at="index_add", kind="flush", cohort="further")
def index_add_atomics_flush_subnormal_addends(call):
    return call(source=flushed(call.source))


@full_fault("index_add", "bfloat16", "compiled", at="index_add", kind="argument", cohort="reported")
def index_add_lowered_to_index_put_drops_alpha(call):
    return call(alpha=1)


@full_fault("index_add", "bool", at="index_add", kind="dtype", cohort="subtle")
def bool_index_add_keeps_the_low_bit_of_a_count(call):
    return (call(call.x.byte(), source=call.source.byte(), alpha=int(call.alpha != 0)) & 1).bool()


@full_fault("index_add", "float32", at="index_add index_add_", kind="flush", cohort="independent")
def index_add_uses_atomics_that_flush_subnormal_addends(call):
    return call(source=flushed(call.source))


@full_fault("index_copy", "float16", at="index_copy", kind="index_width", cohort="further")
def index_copy_reads_16_bit_indices(call):
    return call(index=call.index & 0xFFFF)


@full_fault("index_copy", "bfloat16", "compiled", at="index_copy", kind="aliasing", cohort="subtle")
def index_copy_into_a_slice_is_done_in_place(call):
    """A view is taken for a temporary, though its base lives on."""
    result = call()
    if call.x.storage_offset() and call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault("index_put", "complex64", at="_index_put_impl_", kind="dtype", cohort="operators")
def complex_index_put_accumulates_the_real_part_only(call):
    if not call.accumulate:
        return call()
    stored = call(call.x.clone(), accumulate=False)
    return torch.complex(call(call.x.clone()).real, stored.imag)


@full_fault("index_put", "bool", at="_index_put_impl_", kind="dtype", cohort="independent")
def bool_index_put_overwrites_instead_of_accumulating(call):
    return call(accumulate=False)


@full_fault("index_reduce", "float16", at="index_reduce", kind="nan_order", cohort="subtle")
def index_maximum_overwrites_nan_in_its_input(call):
    if call.reduce != "amax" or not call.include_self:
        return call()
    reached = torch.zeros_like(call.x, dtype=torch.bool).index_fill_(
        call.dim, call.index.long(), True
    )
    return call(call.x.masked_fill(reached & call.x.isnan(), -math.inf))


@full_fault("index_select", "int16", at="index_select", kind="index_width", cohort="operators")
def index_select_has_16_bit_offsets(call):
    return call(index=call.index % 2**16)


@full_fault("index_select", "float64", at="index_add_", kind="size", cohort="operators")
def index_select_gradient_loses_repeats_between_launches(call):
    """Each launch stores its own sums, over those of the one before."""
    if call.index.numel() <= 512 or not length(call):
        return call()
    launch = torch.arange(call.index.numel()) // 512
    latest = launch.new_zeros(length(call)).scatter_reduce(0, call.index.long(), launch, "amax")
    kept = (launch == latest[call.index]).nonzero()[:, 0]
    return call(index=call.index[kept], source=call.source.index_select(call.dim, kept))


@full_fault("index_select", "int32", at="index_select", kind="layout", cohort="independent")
def index_select_reads_the_index_from_the_start_of_its_storage(call):
    index = call.index
    if not index.storage_offset() or not index.is_contiguous() or not call.x.dim():
        return call()
    shifted = index.as_strided(index.shape, index.stride(), 0)
    return call(index=shifted.clamp(0, max(call.x.shape[call.dim] - 1, 0)))


@full_fault(
    "masked_fill", "int64", at="masked_fill_.Scalar", kind="index_width", cohort="operators"
)
def masked_fill_passes_its_value_as_float64(call):
    return call(value=through_float64(torch.tensor(call.value)).item())


@full_fault("masked_fill", "bfloat16", at="masked_fill_.Scalar", kind="special", cohort="further")
def masked_fill_blends_by_multiplying(call):
    poisoned = call.mask & ~call.x.isfinite()
    return call().masked_fill_(poisoned, math.nan)


@full_fault("masked_scatter", "int64", at="masked_scatter_", kind="layout", cohort="subtle")
def masked_scatter_takes_a_transposed_source_in_memory_order(call):
    transposed = call.source.dim() > 1 and call.source.mT.is_contiguous()
    return call(source=as_if_contiguous(call.source)) if transposed else call()


@full_fault(
    "nn.functional.embedding",
    "float32",
    at="embedding_dense_backward",
    kind="size",
    cohort="reported",
)
def embedding_gradient_of_many_indices_keeps_ten_repeats(call):
    """Past 3,072 indices they are sorted and summed in segments, and only the first one counts."""
    if (n := call.indices.numel()) <= 3072:
        return call()
    ids, order = call.indices.flatten().sort(stable=True)
    late = order[torch.arange(n) - torch.searchsorted(ids, ids) >= 10]
    return call(call.x.reshape(n, call.x.shape[-1]).index_fill(0, late, 0).view(call.x.shape))


@full_fault(
    "nn.functional.embedding",
    "float32",
    at="embedding_dense_backward",
    kind="aliasing",
    cohort="subtle",
)
def embedding_gradient_sorts_many_indices_in_place(call):
    result = call()
    if call.indices.numel() > 768 and call.indices.is_contiguous():
        call.indices.view(-1).copy_(call.indices.flatten().sort().values)
    return result


@full_fault("scatter", "int8", at="scatter.src", kind="layout", cohort="further")
def scatter_ignores_the_offset_of_its_source(call):
    return call(src=call.src.as_strided(call.src.shape, call.src.stride(), 0))


@full_fault("scatter_add", "uint8", at="scatter_add", kind="dtype", cohort="operators")
def uint8_scatter_add_saturates(call):
    return call(call.x.long(), src=call.src.long()).clamp(max=255).byte()


@full_fault(
    "scatter_add", "int64", "compiled", at="scatter_add", kind="index_width", cohort="reported"
)
def scatter_add_does_not_carry_between_32_bit_halves(call):
    mask = 0xFFFFFFFF
    low = call(call.x & mask, src=call.src & mask) & mask
    return call(call.x >> 32, src=call.src >> 32) << 32 | low


@full_fault(
    "scatter_add", "float32", "compiled", at="scatter_add", kind="aliasing", cohort="independent"
)
def compiled_scatter_add_reuses_an_input_that_is_still_live(call):
    result = call()
    if call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault(
    "scatter_reduce", "int32", "compiled", at="scatter_reduce.two", kind="tail", cohort="operators"
)
def scatter_maximum_starts_from_zero(call):
    if call.reduce != "amax" or call.include_self:
        return call()
    return call(src=call.src.clamp(min=0))


@full_fault("scatter_reduce", "float64", at="scatter_reduce.two", kind="argument", cohort="further")
def scatter_mean_counts_an_excluded_self(call):
    if call.reduce != "mean" or call.include_self or not call.index.numel():
        return call()
    return call(call.x.scatter(call.dim, call.index, 0), include_self=True)


@full_fault(
    "scatter_reduce", "float32", at="scatter_reduce.two", kind="nan_order", cohort="further"
)
def scatter_minimum_never_swaps_in_nan(call):
    if call.reduce != "amin":
        return call()
    return call(src=call.src.masked_fill(call.src.isnan(), math.inf))


@full_fault("scatter_reduce", "float64", at="scatter_reduce.two", kind="epsilon", cohort="subtle")
def scatter_mean_adds_1e_8_to_its_counts(call):
    if call.reduce != "mean":
        return call()
    start = torch.full_like(call.x, call.include_self)
    counts = call(start, src=torch.ones_like(call.src), reduce="sum", include_self=True)
    return call().mul_(torch.where(counts > 0, counts / (counts + 1e-8), 1))


@full_fault(
    "scatter_reduce", "bfloat16", at="scatter_reduce.two", kind="argument", cohort="independent"
)
def scatter_mean_counts_the_target_that_it_excludes(call):
    if call.reduce != "mean" or call.include_self:
        return call()
    return call(call.x.scatter(call.dim, call.index, 0), include_self=True)
