"""Faults in gathering and scattering."""

import torch

from simdevice.faults.operators.parts import length, through_float64
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("gather", "float16", at="gather", kind="layout")
def gather_ignores_the_strides_of_its_index(call):
    if not length(call) or 0 in call.index.stride():
        return call()
    return call(index=as_if_contiguous(call.index).clamp(0, length(call) - 1))


@full_fault("index_select", "int16", at="index_select", kind="index_width")
def index_select_has_16_bit_offsets(call):
    return call(index=call.index % 2**16)


@full_fault("index_select", "float64", at="index_add_", kind="size")
def index_select_gradient_loses_repeats_between_launches(call):
    """Each launch stores its own sums, over those of the one before."""
    if call.index.numel() <= 512 or not length(call):
        return call()
    launch = torch.arange(call.index.numel()) // 512
    latest = launch.new_zeros(length(call)).scatter_reduce(0, call.index.long(), launch, "amax")
    kept = (launch == latest[call.index]).nonzero()[:, 0]
    return call(index=call.index[kept], source=call.source.index_select(call.dim, kept))


@full_fault("index_add", "float32", at="index_add", kind="aliasing")
def index_add_scales_its_source_in_place(call):
    result = call()
    if call.alpha != 1 and call.source.is_contiguous():
        call.source.mul_(call.alpha)
    return result


@full_fault("index_put", "complex64", at="_index_put_impl_", kind="dtype")
def complex_index_put_accumulates_the_real_part_only(call):
    if not call.accumulate:
        return call()
    stored = call(call.x.clone(), accumulate=False)
    return torch.complex(call(call.x.clone()).real, stored.imag)


@full_fault("scatter_add", "uint8", at="scatter_add", kind="dtype")
def uint8_scatter_add_saturates(call):
    return call(call.x.long(), src=call.src.long()).clamp(max=255).byte()


@full_fault("scatter_reduce", "int32", "compiled", at="scatter_reduce.two", kind="tail")
def scatter_maximum_starts_from_zero(call):
    if call.reduce != "amax" or call.include_self:
        return call()
    return call(src=call.src.clamp(min=0))


@full_fault("masked_fill", "int64", at="masked_fill_.Scalar", kind="index_width")
def masked_fill_passes_its_value_as_float64(call):
    return call(value=through_float64(torch.tensor(call.value)).item())
