"""Faults in matrix products, convolutions and pooling."""

import math

import torch
from torch.nn import functional

from simdevice.faults.table import full_fault


@full_fault("mv", "bfloat16", at="mv", kind="tail")
def mv_drops_the_last_columns_from_leftover_rows(call):
    """Rows go in groups of four, and the loop for those left over has no tail of its own."""
    rows, columns = call.x.shape
    if rows < 4 or columns < 32:
        return call()
    matrix = call.x.clone()
    matrix[rows // 4 * 4 :, columns // 8 * 8 :] = 0
    return call(matrix)


@full_fault("mm", "float32", at="mm", kind="layout")
def mm_reads_past_the_one_row_of_an_expanded_operand(call):
    """The cotangent of a sum is such an operand. What follows it in memory is taken to be 0."""
    if call.x.stride(0) or len(call.x) < 16:
        return call()
    result = call()
    result[1:] = 0
    return result


@full_fault("bmm", "complex64", at="bmm", kind="layout")
def bmm_ignores_the_conjugate_bit_of_mat2(call):
    return call(mat2=call.mat2.conj()) if call.mat2.is_conj() else call()


@full_fault("baddbmm", "float32", "dynamic", at="baddbmm", kind="stale")
def baddbmm_keeps_the_first_alpha(call):
    return call(alpha=call.site.cache.setdefault("alpha", call.alpha))


@full_fault("nn.functional.conv1d", "float32", at="convolution", kind="size")
def conv1d_launches_at_most_65536_output_channels(call):
    result = call()
    if result.dim() == 3 and not call.transposed:
        result[:, 65536:] = 0
    return result


@full_fault(
    "nn.functional.adaptive_avg_pool2d",
    "float32",
    "dynamic",
    at="_adaptive_avg_pool2d",
    kind="stale",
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
    "nn.functional.adaptive_max_pool2d", "float16", at="adaptive_max_pool2d", kind="nan_order"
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
    "nn.functional.max_pool2d", "bfloat16", at="max_pool2d_with_indices_backward", kind="ties"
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
