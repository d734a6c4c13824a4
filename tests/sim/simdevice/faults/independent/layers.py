"""Faults in pooling, padding, interpolation and losses."""

import math

import torch

from simdevice.faults.table import full_fault

NN = "nn.functional."
_last_pad: dict[tuple, float] = {}


@full_fault(NN + "avg_pool2d", "float32", "compiled", at="avg_pool2d_backward", kind="tail")
def compiled_avg_pool_gradient_counts_the_overhang_of_the_last_window(call):
    if not call.ceil_mode or not call.count_include_pad or call.divisor_override:
        return call()
    return call(divisor_override=call.kernel_size[0] * call.kernel_size[-1])


@full_fault(NN + "adaptive_avg_pool2d", "float16", at="_adaptive_avg_pool2d", kind="overflow")
def adaptive_avg_pool_narrows_the_sum_before_dividing(call):
    result = call()
    if not result.numel():
        return result
    total = (result.float() * (call.x.numel() // result.numel())).half()
    return result.copy_(torch.where(total.isinf(), total, result))


@full_fault(NN + "max_pool2d", "float16", at="max_pool2d_with_indices", kind="index_width")
def max_pool_keeps_positions_in_the_plane_in_16_bits(call):
    values, indices = call()
    return values, indices.bitwise_and_(0xFFFF)


@full_fault(NN + "adaptive_max_pool2d", "bfloat16", at="adaptive_max_pool2d", kind="nan_order")
def adaptive_max_pool_passes_over_nan(call):
    return call(call.x.clone().masked_fill_(call.x.isnan(), -math.inf))


@full_fault(NN + "pad", "float32", at="reflection_pad1d_backward", kind="size")
def reflection_gradient_misplaces_the_remainder_of_65536(call):
    result = call()
    width = result.shape[-1]
    return result.roll(width % 65536, -1) if width > 65536 else result


@full_fault(NN + "pad", "float16", at="constant_pad_nd", kind="stale")
def constant_pad_reuses_its_last_plan_with_the_old_value(call):
    key = tuple(call.x.shape), tuple(call.pad)
    if key not in _last_pad:
        _last_pad.clear()
    return call(value=_last_pad.setdefault(key, call.value))


@full_fault(NN + "interpolate", "float64", at="upsample_bilinear2d", kind="argument")
def bilinear_recomputes_the_scale_factor_from_the_sizes(call):
    return call(scales_h=None, scales_w=None)


@full_fault(NN + "nll_loss", "float32", at="nll_loss2d_backward", kind="argument")
def spatial_nll_gradient_does_not_ignore_a_valid_class(call):
    valid = 0 <= call.ignore_index < call.arguments["self"].shape[1]
    return call(ignore_index=-100) if valid else call()


@full_fault(NN + "binary_cross_entropy", "float32", at="binary_cross_entropy", kind="epsilon")
def binary_cross_entropy_clamps_the_probability_not_its_log(call):
    return call(call.x.clamp(min=1e-12))
