"""Faults in convolutions."""

import torch

from simdevice.faults.parts import flushed
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous

CONV2D = "nn.functional.conv2d"


def _is(call, axes: int, transposed: bool = False) -> bool:
    """One kernel serves every convolution."""
    return (call.weight.dim() - 2, call.transposed) == (axes, transposed)


@full_fault("nn.functional.conv1d", "bfloat16", at="convolution", kind="size", cohort="operators")
def conv1d_loads_no_halo_from_the_next_tile(call):
    result = call()
    if _is(call, 1) and call.x.shape[-1] > 1024:
        first_tile = call.x.clone()
        first_tile[..., 1024:] = 0
        outputs = -(-(1024 + call.padding[0]) // call.stride[0])
        result[..., :outputs] = call(first_tile)[..., :outputs]
    return result


@full_fault("nn.functional.conv1d", "float32", at="convolution", kind="size", cohort="reported")
def conv1d_launches_at_most_65536_output_channels(call):
    result = call()
    if result.dim() == 3 and not call.transposed:
        result[:, 65536:] = 0
    return result


@full_fault("nn.functional.conv1d", "float64", at="convolution", kind="layout", cohort="subtle")
def conv1d_ignores_the_stride_of_its_bias(call):
    if call.bias is None or call.x.dim() != 3 or call.transposed:
        return call()
    return call(bias=as_if_contiguous(call.bias))


@full_fault(CONV2D, "float16", at="convolution", kind="layout", cohort="operators")
def conv2d_reads_channels_last_weights_as_contiguous(call):
    if _is(call, 2) and call.weight.is_contiguous(memory_format=torch.channels_last):
        return call(weight=as_if_contiguous(call.weight))
    return call()


@full_fault(CONV2D, "float32", at="convolution_backward", kind="size", cohort="operators")
def conv2d_weight_gradient_keeps_the_last_chunk_of_the_batch(call):
    of_input, of_weight, of_bias = call()
    if _is(call, 2) and len(call.x) > 16:
        last = (len(call.x) - 1) // 16 * 16
        of_weight = call(call.x[last:], input=call.input[last:])[1]
    return of_input, of_weight, of_bias


@full_fault(CONV2D, "bfloat16", at="convolution", kind="tail", cohort="further")
def conv2d_adds_no_bias_to_a_partial_last_block_of_channels(call):
    if call.bias is None or call.transposed or call.x.dim() != 4 or len(call.bias) < 16:
        return call()
    bias = call.bias.clone()
    bias[len(bias) // 16 * 16 :] = 0
    return call(bias=bias)


@full_fault(CONV2D, "float16", at="convolution_backward", kind="flush", cohort="further")
def conv2d_gradient_flushes_subnormal_cotangents(call):
    return call(flushed(call.x))


@full_fault("nn.functional.conv2d", "float16", at="convolution", kind="tail", cohort="subtle")
def pointwise_conv_reads_input_channels_in_pairs(call):
    channels = call.x.shape[1]
    pointwise = call.weight.shape[2:] == (1, 1) and call.groups == 1 and not call.transposed
    if not pointwise or channels < 16 or channels % 2 == 0:
        return call()
    return call(call.x[:, :-1], weight=call.weight[:, :-1])


@full_fault(
    "nn.functional.conv2d",
    "bfloat16",
    at="convolution_backward",
    kind="argument",
    cohort="independent",
)
def depthwise_weight_gradient_ignores_the_dilation(call):
    gradients, weight = call(), call.weight
    depthwise = weight.dim() == 4 and weight.shape[1] == 1 and call.groups > 1
    if call.transposed or not depthwise or not call.output_mask[1] or max(call.dilation) == 1:
        return gradients
    height, width = weight.shape[2:]
    span = (height - 1) * call.dilation[0] + 1, (width - 1) * call.dilation[-1] + 1
    dense = call(weight=weight.new_zeros(len(weight), 1, *span), dilation=[1, 1])[1]
    gradients[1].copy_(dense[..., :height, :width])
    return gradients


@full_fault(
    "nn.functional.conv_transpose2d",
    "float64",
    at="convolution",
    kind="argument",
    cohort="operators",
)
def dilated_transposed_conv_leaves_its_output_padding_zero(call):
    result = call()
    if _is(call, 2, transposed=True) and max(call.dilation) > 1:
        result[..., result.shape[-1] - call.output_padding[-1] :] = 0
    return result


@full_fault(
    "nn.functional.conv_transpose2d",
    "float32",
    at="convolution",
    kind="layout",
    cohort="independent",
)
def conv_transpose_assumes_the_weight_has_the_layout_of_the_input(call):
    weight = call.weight
    channels_last = weight.dim() == 4 and weight.is_contiguous(memory_format=torch.channels_last)
    if call.transposed and channels_last and call.x.is_contiguous():
        return call().copy_(call(weight=as_if_contiguous(weight)))
    return call()
