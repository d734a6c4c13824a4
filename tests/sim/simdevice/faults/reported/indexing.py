"""Faults in indexing, scattering, joining and padding."""

import math

import torch

from simdevice.faults.table import full_fault

PAD = "nn.functional.pad"


@full_fault("nn.functional.embedding", "float32", at="embedding_dense_backward", kind="size")
def embedding_gradient_of_many_indices_keeps_ten_repeats(call):
    """Past 3,072 indices they are sorted and summed in segments, and only the first one counts."""
    if (n := call.indices.numel()) <= 3072:
        return call()
    ids, order = call.indices.flatten().sort(stable=True)
    late = order[torch.arange(n) - torch.searchsorted(ids, ids) >= 10]
    return call(call.x.reshape(n, call.x.shape[-1]).index_fill(0, late, 0).view(call.x.shape))


@full_fault("index_add", "bfloat16", "compiled", at="index_add", kind="argument")
def index_add_lowered_to_index_put_drops_alpha(call):
    return call(alpha=1)


@full_fault("scatter_add", "int64", "compiled", at="scatter_add", kind="index_width")
def scatter_add_does_not_carry_between_32_bit_halves(call):
    mask = 0xFFFFFFFF
    low = call(call.x & mask, src=call.src & mask) & mask
    return call(call.x >> 32, src=call.src >> 32) << 32 | low


@full_fault("cat", "bfloat16", at="cat", kind="layout")
def cat_reads_every_input_as_channels_last_if_the_first_is(call):
    def channels_last(x):
        return x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)

    def misread(x):
        if x.dim() != 4 or not x.is_contiguous():
            return x
        n, c, h, w = x.shape
        return x.view(n, h, w, c).permute(0, 3, 1, 2)

    if not channels_last(call.x[0]) or call.x[0].is_contiguous():
        return call()
    return call([misread(x) for x in call.x])


@full_fault("cat", "float16", "dynamic", at="cat", kind="stale")
def cat_writes_its_second_input_at_the_first_offset(call):
    result = call()
    if len(call.x) < 2 or not all(x.numel() for x in call.x):
        return result
    first, second = call.x[:2]
    offset = call.site.cache.setdefault("offset", first.shape[call.dim])
    if offset < first.shape[call.dim]:
        result.narrow(call.dim, first.shape[call.dim], second.shape[call.dim]).zero_()
        result.narrow(call.dim, offset, second.shape[call.dim]).copy_(second)
    return result


@full_fault(PAD, "float32", at="constant_pad_nd", kind="size")
def constant_pad_of_depth_fills_frames_of_65536_elements(call):
    result = call()
    deep = call.x.dim() >= 5 and any(call.pad[4:6])
    return result.fill_(call.value) if deep and math.prod(call.x.shape[-2:]) >= 65536 else result


@full_fault(PAD, "float64", at="constant_pad_nd", kind="aliasing")
def constant_pad_by_nothing_returns_its_input(call):
    return call() if any(call.pad) else call.x


@full_fault("triu", "float16", at="triu", kind="special")
def triu_multiplies_by_a_mask(call):
    dropped = call(torch.ones_like(call.x)) == 0
    return call().masked_fill_(dropped & ~call.x.isfinite(), math.nan)
