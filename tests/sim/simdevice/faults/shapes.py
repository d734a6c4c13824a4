"""Faults in operators that join, pad, shift, mask or create tensors."""

import math

import torch

from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous

PAD = "nn.functional.pad"
_last_pad: dict[tuple, float] = {}


@full_fault(
    "arange",
    "int64",
    "compiled",
    at="arange.start_out",
    kind="index_width",
    data="out",
    cohort="operators",
)
def arange_counts_in_32_bits(call):
    return call().int().long()


@full_fault("cat", "bfloat16", at="cat", kind="layout", cohort="reported")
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


@full_fault("cat", "float16", "dynamic", at="cat", kind="stale", cohort="reported")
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


@full_fault("cat", "int16", at="cat", kind="size", cohort="subtle")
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


@full_fault("cat", "int64", at="cat", kind="size", cohort="independent")
def cat_restarts_its_offset_after_128_unequal_inputs(call):
    result, parts = call(), [part for part in call.x if part.numel()]
    if len(parts) <= 128 or len({part.shape for part in parts}) == 1:
        return result
    result.zero_()
    for start in range(0, len(parts), 128):
        batch = torch.cat(parts[start : start + 128], call.dim)
        result.narrow(call.dim, 0, batch.shape[call.dim]).copy_(batch)
    return result


@full_fault("nn.functional.pad", "int32", at="reflection_pad2d", kind="layout", cohort="operators")
def reflection_pad_reads_its_input_as_contiguous(call):
    return call(as_if_contiguous(call.x))


@full_fault(PAD, "float32", at="constant_pad_nd", kind="size", cohort="reported")
def constant_pad_of_depth_fills_frames_of_65536_elements(call):
    result = call()
    deep = call.x.dim() >= 5 and any(call.pad[4:6])
    return result.fill_(call.value) if deep and math.prod(call.x.shape[-2:]) >= 65536 else result


@full_fault(PAD, "float64", at="constant_pad_nd", kind="aliasing", cohort="reported")
def constant_pad_by_nothing_returns_its_input(call):
    return call() if any(call.pad) else call.x


@full_fault(
    "nn.functional.pad", "float32", at="replication_pad1d", kind="index_width", cohort="subtle"
)
def replication_pad_has_16_bit_columns(call):
    if (n := call.x.shape[-1]) <= 65536:
        return call()
    return call(call.x[..., torch.arange(n) & 0xFFFF])


@full_fault(
    "nn.functional.pad",
    "float32",
    at="reflection_pad1d_backward",
    kind="size",
    cohort="independent",
)
def reflection_gradient_misplaces_the_remainder_of_65536(call):
    result = call()
    width = result.shape[-1]
    return result.roll(width % 65536, -1) if width > 65536 else result


@full_fault(
    "nn.functional.pad", "float16", at="constant_pad_nd", kind="stale", cohort="independent"
)
def constant_pad_reuses_its_last_plan_with_the_old_value(call):
    key = tuple(call.x.shape), tuple(call.pad)
    if key not in _last_pad:
        _last_pad.clear()
    return call(value=_last_pad.setdefault(key, call.value))


@full_fault("roll", "float32", "compiled", at="roll", kind="aliasing", cohort="operators")
def roll_reuses_the_buffer_of_a_large_input(call):
    result = call()
    if call.x.numel() >= 1024 and call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault("roll", "int64", "dynamic", at="roll", kind="stale", cohort="subtle")
def roll_wraps_its_shift_at_the_first_length(call):
    if not call.x.numel() or not call.x.dim():
        return call()
    sizes = [call.x.shape[axis] for axis in call.dims] if call.dims else [call.x.numel()]
    first = call.site.cache.setdefault(("sizes", len(sizes)), sizes)
    return call(shifts=[shift % n for shift, n in zip(call.shifts, first, strict=True)])


@full_fault("tril", "bool", "dynamic", at="tril", kind="stale", cohort="operators")
def tril_finds_rows_with_the_first_width(call):
    height, width = call.x.shape[-2:]
    first = call.site.cache.setdefault("width", max(width, 1))
    position = torch.arange(height * width).view(height, width)
    return call.x & (position % first - position // first <= call.diagonal)


@full_fault("triu", "float16", at="triu", kind="special", cohort="reported")
def triu_multiplies_by_a_mask(call):
    dropped = call(torch.ones_like(call.x)) == 0
    return call().masked_fill_(dropped & ~call.x.isfinite(), math.nan)
