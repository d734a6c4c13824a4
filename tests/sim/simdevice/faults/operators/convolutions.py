"""Faults in convolution and pooling."""

import math

import torch

from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous

CONV2D, MAX_POOL = "nn.functional.conv2d", "nn.functional.max_pool2d"


def _is(call, axes: int, transposed: bool = False) -> bool:
    """One kernel serves every convolution."""
    return (call.weight.dim() - 2, call.transposed) == (axes, transposed)


@full_fault(CONV2D, "float16", at="convolution", kind="layout")
def conv2d_reads_channels_last_weights_as_contiguous(call):
    if _is(call, 2) and call.weight.is_contiguous(memory_format=torch.channels_last):
        return call(weight=as_if_contiguous(call.weight))
    return call()


@full_fault("nn.functional.conv1d", "bfloat16", at="convolution", kind="size")
def conv1d_loads_no_halo_from_the_next_tile(call):
    result = call()
    if _is(call, 1) and call.x.shape[-1] > 1024:
        first_tile = call.x.clone()
        first_tile[..., 1024:] = 0
        outputs = -(-(1024 + call.padding[0]) // call.stride[0])
        result[..., :outputs] = call(first_tile)[..., :outputs]
    return result


@full_fault("nn.functional.conv_transpose2d", "float64", at="convolution", kind="argument")
def dilated_transposed_conv_leaves_its_output_padding_zero(call):
    result = call()
    if _is(call, 2, transposed=True) and max(call.dilation) > 1:
        result[..., result.shape[-1] - call.output_padding[-1] :] = 0
    return result


@full_fault(CONV2D, "float32", at="convolution_backward", kind="size")
def conv2d_weight_gradient_keeps_the_last_chunk_of_the_batch(call):
    of_input, of_weight, of_bias = call()
    if _is(call, 2) and len(call.x) > 16:
        last = (len(call.x) - 1) // 16 * 16
        of_weight = call(call.x[last:], input=call.input[last:])[1]
    return of_input, of_weight, of_bias


@full_fault(MAX_POOL, "float32", at="max_pool2d_with_indices", kind="tail")
def max_pool_reads_zeros_where_ceil_mode_overhangs(call):
    values, indices = call()
    window = (call.kernel_size[-1] - 1) * call.dilation[-1] + 1
    reach = (values.shape[-1] - 1) * (call.stride or call.kernel_size)[-1] + window
    if reach > call.x.shape[-1] + 2 * call.padding[-1]:
        values[..., -1].clamp_(min=0)
    return values, indices


@full_fault(MAX_POOL, "bfloat16", at="max_pool2d_with_indices", kind="nan_order")
def max_pool_skips_nan(call):
    return call(call.x.masked_fill(call.x.isnan(), -math.inf))


@full_fault(MAX_POOL, "float16", at="max_pool2d_with_indices_backward", kind="index_width")
def max_pool_gradient_reads_16_bit_indices(call):
    return call(indices=call.indices % 2**16)


@full_fault("nn.functional.avg_pool2d", "float32", at="avg_pool2d_backward", kind="argument")
def avg_pool_gradient_counts_padding_in_ceil_mode(call):
    return call(count_include_pad=call.count_include_pad or call.ceil_mode)


@full_fault("nn.functional.avg_pool3d", "float32", at="avg_pool3d", kind="flush")
def avg_pool3d_flushes_subnormal_results(call):
    result = call()
    return result.masked_fill_(result.abs() < torch.finfo(result.dtype).tiny, 0)


@full_fault(
    "nn.functional.adaptive_avg_pool2d", "float16", at="_adaptive_avg_pool2d", kind="overflow"
)
def adaptive_pool_stores_a_window_sum_in_float16(call):
    result = call()
    window = max(call.x.numel() // max(result.numel(), 1), 1)
    total = (result.float() * window).half()
    return torch.where(total.isinf(), total, result)
