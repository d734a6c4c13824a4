"""Faults in matrix products, convolutions and pooling."""

import math

import torch

from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("mm", "bfloat16", at="mm", kind="size")
def mm_splits_a_deep_product_in_eight_and_drops_the_rest(call):
    """The depth is split only when the result is too small to fill the device."""
    rows, depth = call.x.shape
    if depth < 2048 or rows * call.mat2.shape[1] > 1024:
        return call()
    kept = depth // 128 * 128
    return call(call.x[:, :kept], mat2=call.mat2[:kept])


@full_fault("baddbmm", "float16", at="baddbmm", kind="overflow")
def baddbmm_stores_its_product_before_applying_alpha(call):
    result = call()
    if call.alpha == 0:
        return result
    product = (call.batch1.float() @ call.batch2.float()).half()
    return torch.where(product.isinf(), product * call.alpha, result)


@full_fault("mv", "float64", at="mv", kind="special")
def mv_skips_columns_whose_factor_is_zero(call):
    return call(call.x.masked_fill(call.vec == 0, 0))


@full_fault("bmm", "float16", "dynamic", at="bmm", kind="stale")
def bmm_keeps_broadcasting_if_the_first_mat2_was_shared(call):
    shared = len(call.mat2) == 1 or call.mat2.stride(0) == 0
    if not call.site.cache.setdefault("shared", shared):
        return call()
    return call(mat2=call.mat2[:1].expand_as(call.mat2))


@full_fault("nn.functional.conv2d", "float16", at="convolution", kind="tail")
def pointwise_conv_reads_input_channels_in_pairs(call):
    channels = call.x.shape[1]
    pointwise = call.weight.shape[2:] == (1, 1) and call.groups == 1 and not call.transposed
    if not pointwise or channels < 16 or channels % 2 == 0:
        return call()
    return call(call.x[:, :-1], weight=call.weight[:, :-1])


@full_fault("nn.functional.conv1d", "float64", at="convolution", kind="layout")
def conv1d_ignores_the_stride_of_its_bias(call):
    if call.bias is None or call.x.dim() != 3 or call.transposed:
        return call()
    return call(bias=as_if_contiguous(call.bias))


@full_fault(
    "nn.functional.adaptive_max_pool3d", "float32", at="adaptive_max_pool3d_backward", kind="layout"
)
def adaptive_max_pool3d_gradient_reads_channels_last_indices_in_order(call):
    if call.self.dim() != 5 or call.self.is_contiguous() or call.self.stride(1) != 1:
        return call()
    stored = call.indices.contiguous(memory_format=torch.channels_last_3d)
    return call(indices=as_if_contiguous(stored))


@full_fault(
    "nn.functional.max_pool3d", "float64", at="max_pool3d_with_indices_backward", kind="size"
)
def max_pool3d_gradient_swaps_height_and_width_in_its_grid(call):
    """A block covers 8 rows and 32 columns of the result."""
    height, width = call.x.shape[-2:]
    grad_output = call.x.clone()
    grad_output[..., math.ceil(width / 8) * 8 :, :] = 0
    grad_output[..., math.ceil(height / 32) * 32 :] = 0
    return call(grad_output)


@full_fault("nn.functional.avg_pool3d", "float32", at="avg_pool3d_backward", kind="argument")
def overlapping_avg_pool3d_gradient_drops_divisor_override(call):
    return call(divisor_override=None) if set(call.stride) == {1} else call()


@full_fault("nn.functional.max_pool2d", "int8", at="max_pool2d_with_indices", kind="dtype")
def int8_max_pool_pads_with_zero_as_for_uint8(call):
    values, indices = call()
    if not any(call.padding):
        return values, indices
    windows = {name: call.arguments[name] for name in ("kernel_size", "stride", "dilation")}
    above, beside = call.padding[0], call.padding[-1]
    zeros = torch.nn.functional.pad(call.x, (beside, beside, above, above))
    wrong = torch.nn.functional.max_pool2d(zeros, **windows, ceil_mode=call.ceil_mode)
    return values.copy_(wrong[..., : values.shape[-2], : values.shape[-1]]), indices
