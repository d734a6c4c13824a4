"""Faults in pooling."""

import math

import torch
from torch.nn import functional

from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous

MAX_POOL2D = "nn.functional.max_pool2d"


@full_fault(
    "nn.functional.adaptive_avg_pool2d",
    "float16",
    at="_adaptive_avg_pool2d",
    kind="overflow",
    cohort="operators",
)
def adaptive_pool_stores_a_window_sum_in_float16(call):
    result = call()
    window = max(call.x.numel() // max(result.numel(), 1), 1)
    total = (result.float() * window).half()
    return torch.where(total.isinf(), total, result)


@full_fault(
    "nn.functional.adaptive_avg_pool2d",
    "float32",
    "dynamic",
    at="_adaptive_avg_pool2d",
    kind="stale",
    cohort="reported",
)
def adaptive_pool_keeps_uniform_windows_if_the_first_sizes_divided(call):
    sizes = list(zip(call.x.shape[-2:], call.output_size, strict=True))
    if not call.x.numel() or not all(0 < out <= n for n, out in sizes):
        return call()
    if not call.site.cache.setdefault("uniform", all(n % out == 0 for n, out in sizes)):
        return call()
    height, width = (n // out * out for n, out in sizes)
    return call(call.x[..., :height, :width])


@full_fault(
    "nn.functional.adaptive_avg_pool2d",
    "float16",
    at="_adaptive_avg_pool2d",
    kind="overflow",
    cohort="independent",
)
def adaptive_avg_pool_narrows_the_sum_before_dividing(call):
    result = call()
    if not result.numel():
        return result
    total = (result.float() * (call.x.numel() // result.numel())).half()
    return result.copy_(torch.where(total.isinf(), total, result))


@full_fault(
    "nn.functional.adaptive_max_pool2d",
    "float16",
    at="adaptive_max_pool2d",
    kind="nan_order",
    cohort="reported",
)
def adaptive_max_pool_keeps_nan_only_at_the_start_of_a_window(call):
    if not call.x.numel() or not all(call.output_size):
        return call()
    values, indices = call(call.x.masked_fill(call.x.isnan(), -math.inf))
    sizes = zip(call.x.shape[-2:], call.output_size, strict=True)
    top, left = (torch.arange(out) * n // out for n, out in sizes)
    starts_with_nan = call.x[..., top[:, None], left].isnan()
    first = top[:, None] * call.x.shape[-1] + left
    return values.masked_fill_(starts_with_nan, math.nan), first.where(starts_with_nan, indices)


@full_fault(
    "nn.functional.adaptive_max_pool2d",
    "bfloat16",
    at="adaptive_max_pool2d",
    kind="nan_order",
    cohort="independent",
)
def adaptive_max_pool_passes_over_nan(call):
    return call(call.x.clone().masked_fill_(call.x.isnan(), -math.inf))


@full_fault(
    "nn.functional.adaptive_max_pool3d",
    "float32",
    at="adaptive_max_pool3d_backward",
    kind="layout",
    cohort="subtle",
)
def adaptive_max_pool3d_gradient_reads_channels_last_indices_in_order(call):
    if call.self.dim() != 5 or call.self.is_contiguous() or call.self.stride(1) != 1:
        return call()
    stored = call.indices.contiguous(memory_format=torch.channels_last_3d)
    return call(indices=as_if_contiguous(stored))


@full_fault(
    "nn.functional.avg_pool2d",
    "float32",
    at="avg_pool2d_backward",
    kind="argument",
    cohort="operators",
)
def avg_pool_gradient_counts_padding_in_ceil_mode(call):
    return call(count_include_pad=call.count_include_pad or call.ceil_mode)


@full_fault(
    "nn.functional.avg_pool2d", "float64", at="avg_pool2d_backward", kind="layout", cohort="further"
)
def avg_pool_gradient_is_written_contiguous_into_channels_last(call):
    result = call()
    if result.dim() == 4 and result.is_contiguous(memory_format=torch.channels_last):
        result.as_strided((result.numel(),), (1,)).copy_(result.flatten().clone())
    return result


@full_fault(
    "nn.functional.avg_pool2d",
    "float32",
    "compiled",
    at="avg_pool2d_backward",
    kind="tail",
    cohort="independent",
)
def compiled_avg_pool_gradient_counts_the_overhang_of_the_last_window(call):
    if not call.ceil_mode or not call.count_include_pad or call.divisor_override:
        return call()
    return call(divisor_override=call.kernel_size[0] * call.kernel_size[-1])


@full_fault(
    "nn.functional.avg_pool3d", "float32", at="avg_pool3d", kind="flush", cohort="operators"
)
def avg_pool3d_flushes_subnormal_results(call):
    result = call()
    return result.masked_fill_(result.abs() < torch.finfo(result.dtype).tiny, 0)


@full_fault(
    "nn.functional.avg_pool3d",
    "float32",
    at="avg_pool3d_backward",
    kind="argument",
    cohort="subtle",
)
def overlapping_avg_pool3d_gradient_drops_divisor_override(call):
    return call(divisor_override=None) if set(call.stride) == {1} else call()


@full_fault(MAX_POOL2D, "float32", at="max_pool2d_with_indices", kind="tail", cohort="operators")
def max_pool_reads_zeros_where_ceil_mode_overhangs(call):
    values, indices = call()
    window = (call.kernel_size[-1] - 1) * call.dilation[-1] + 1
    reach = (values.shape[-1] - 1) * (call.stride or call.kernel_size)[-1] + window
    if reach > call.x.shape[-1] + 2 * call.padding[-1]:
        values[..., -1].clamp_(min=0)
    return values, indices


@full_fault(
    MAX_POOL2D, "bfloat16", at="max_pool2d_with_indices", kind="nan_order", cohort="operators"
)
def max_pool_skips_nan(call):
    return call(call.x.masked_fill(call.x.isnan(), -math.inf))


@full_fault(
    MAX_POOL2D,
    "float16",
    at="max_pool2d_with_indices_backward",
    kind="index_width",
    cohort="operators",
)
def max_pool_gradient_reads_16_bit_indices(call):
    return call(indices=call.indices % 2**16)


@full_fault(
    "nn.functional.max_pool2d",
    "bfloat16",
    at="max_pool2d_with_indices_backward",
    kind="ties",
    cohort="reported",
)
def max_pool_gradient_goes_whole_to_every_tie(call):
    """Where windows tile the image, it compares with the maximum and reads no indices."""
    result, window = call(), list(call.kernel_size)
    tiled = list(call.stride or window) == window and set(call.dilation) == {1}
    if not tiled or any(call.padding) or call.ceil_mode or not result.numel():
        return result

    def spread(x):
        return x.repeat_interleave(window[0], -2).repeat_interleave(window[-1], -1)

    maxima = spread(functional.max_pool2d(call.self, window))
    covered = ..., slice(maxima.shape[-2]), slice(maxima.shape[-1])
    result[covered] = torch.where(call.self[covered] == maxima, spread(call.x), result[covered])
    return result


@full_fault(
    "nn.functional.max_pool2d", "int8", at="max_pool2d_with_indices", kind="dtype", cohort="subtle"
)
def int8_max_pool_pads_with_zero_as_for_uint8(call):
    values, indices = call()
    if not any(call.padding):
        return values, indices
    windows = {name: call.arguments[name] for name in ("kernel_size", "stride", "dilation")}
    above, beside = call.padding[0], call.padding[-1]
    zeros = torch.nn.functional.pad(call.x, (beside, beside, above, above))
    wrong = torch.nn.functional.max_pool2d(zeros, **windows, ceil_mode=call.ceil_mode)
    return values.copy_(wrong[..., : values.shape[-2], : values.shape[-1]]), indices


@full_fault(
    "nn.functional.max_pool2d",
    "float16",
    at="max_pool2d_with_indices",
    kind="index_width",
    cohort="independent",
)
def max_pool_keeps_positions_in_the_plane_in_16_bits(call):
    values, indices = call()
    return values, indices.bitwise_and_(0xFFFF)


@full_fault(
    "nn.functional.max_pool3d",
    "float32",
    at="max_pool3d_with_indices",
    kind="special",
    cohort="further",
)
def max_pool3d_starts_from_the_lowest_finite_number(call):
    values, indices = call()
    return values.masked_fill_(values == -math.inf, torch.finfo(values.dtype).min), indices


@full_fault(
    "nn.functional.max_pool3d",
    "float64",
    at="max_pool3d_with_indices_backward",
    kind="size",
    cohort="subtle",
)
def max_pool3d_gradient_swaps_height_and_width_in_its_grid(call):
    """A block covers 8 rows and 32 columns of the result."""
    height, width = call.x.shape[-2:]
    grad_output = call.x.clone()
    grad_output[..., math.ceil(width / 8) * 8 :, :] = 0
    grad_output[..., math.ceil(height / 32) * 32 :] = 0
    return call(grad_output)
