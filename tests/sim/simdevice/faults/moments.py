"""Faults in variances and the normalisation layers."""

import math

import torch

from simdevice.faults.table import fault, full_fault
from simdevice.rows import (
    affine,
    as_if_contiguous,
    layer_norm,
    on_rows,
    padded,
    rows_of,
    shaped,
    widened,
    with_statistics,
)

LAYER, GROUP, BATCH, RMS = (f"nn.functional.{x}_norm" for x in ("layer", "group", "batch", "rms"))


def _correction(call):
    return 1 if call.correction is None else call.correction


def _one_pass(rows):
    mean = rows.mean(-1)
    return mean, (rows.square().mean(-1) - mean.square()).clamp(min=0)


@fault("var", "float32", at="var.correction")
def var_in_one_pass(call):
    rows = rows_of(call)
    n = torch.tensor(float(rows.shape[-1]))
    return shaped(call, _one_pass(rows)[1] * n / (n - _correction(call)).clamp(min=0))


@fault("var", "float64", "compiled", at="var.correction")
def var_keeps_its_result_in_float32(call):
    exact = call()
    mantissa, exponent = exact.frexp()
    return torch.where(exact.isfinite(), mantissa.float().double().ldexp(exponent), exact)


@fault("var", "bfloat16", at="var.correction")
def var_clamps_nan_to_zero(call):
    """fmax(variance, 0) was meant to remove negative rounding errors."""
    result = call()
    return result.fmax(torch.zeros_like(result))


@fault("var", "float32", "dynamic", at="var.correction")
def var_takes_masked_lanes_as_zeros(call):
    rows = rows_of(call)
    return on_rows(call, padded(rows, 4) if rows.shape[-1] > 8192 else rows)


@fault("std", "float64", at="std.correction")
def std_takes_correction_as_a_flag(call):
    return call(correction=int(bool(_correction(call))))


@fault("std", "float16", at="std.correction")
def std_stores_the_variance_in_float16(call):
    return call(call.x.float()).square().half().sqrt()


@fault("std", "float32", "dynamic", at="std.correction")
def std_keeps_the_first_bessel_factor(call):
    n = rows_of(call).shape[-1]
    first = call.site.cache.setdefault("n", n)
    return call(correction=_correction(call) * n / first)


@fault("var_mean", "float32", at="var_mean.correction")
def var_mean_weighs_a_short_block_like_a_full_one(call):
    means = [block.mean(-1) for block in rows_of(call).split(1024, -1)]
    variance, mean = call()
    return variance, shaped(call, torch.stack(means).mean(0)) if len(means) > 1 else mean


@fault("var_mean", "float64", at="var_mean.correction")
def var_mean_forgets_the_spread_between_blocks(call):
    centred = [block - block.mean(-1, keepdim=True) for block in rows_of(call).split(4096, -1)]
    variance, mean = call()
    return on_rows(call, torch.cat(centred, -1))[0] if len(centred) > 1 else variance, mean


@fault(LAYER, "float32", at="native_layer_norm")
def layer_norm_adds_eps_outside_the_root(call):
    def moments(rows):
        std, mean = torch.std_mean(rows, -1, correction=0)
        return mean, (std + call.eps).square() - call.eps

    return layer_norm(call, moments)


@fault(LAYER, "float64", at="native_layer_norm")
def layer_norm_of_wide_rows_is_unbiased(call):
    if call.normalized_shape[-1] <= 1024:
        return call()
    return layer_norm(call, lambda rows: (rows.mean(-1), rows.var(-1)))


@fault(LAYER, "float16", at="native_layer_norm")
def layer_norm_stores_the_mean_in_float16(call):
    return layer_norm(call, lambda rows: (rows.mean(-1).half(), rows.var(-1, correction=0)))


@fault(LAYER, "bfloat16", at="native_layer_norm")
def layer_norm_masks_the_next_row_by_multiplying(call):
    """A vector load runs into the next row, and 0 * NaN is not 0."""
    result, mean, rstd = call()
    rows = call.x.flatten(-len(call.normalized_shape))
    width = rows.shape[-1]
    if width % 16 and rows.numel():
        overrun = rows.reshape(-1, width)[1:, : -width % 16]
        result.view(-1, width)[:-1] += (overrun * 0).sum(1, keepdim=True)
    return result, mean, rstd


@fault(LAYER, "float32", "compiled", at="native_layer_norm")
def layer_norm_in_one_pass(call):
    return layer_norm(call, _one_pass)


@fault(LAYER, "float64", "compiled", at="native_layer_norm")
def layer_norm_needs_a_weight_to_add_the_bias(call):
    return call(bias=None) if call.weight is None else call()


@fault(LAYER, "float32", "dynamic", at="native_layer_norm")
def layer_norm_eps_is_stale_from_the_third_value(call):
    seen = call.site.cache.setdefault("eps", [])
    if call.eps not in seen and len(seen) < 2:
        seen.append(call.eps)
    return call(eps=call.eps if call.eps in seen else seen[-1])


@fault(GROUP, "float32", at="native_group_norm")
def group_norm_reads_channels_last_as_contiguous(call):
    return call(as_if_contiguous(call.x))


@fault(GROUP, "float64", at="native_group_norm")
def group_norm_drops_eps(call):
    return call(eps=1e-5)


@fault(BATCH, "float32", at="native_batch_norm")
def batch_norm_tracks_the_biased_variance(call):
    result = call()
    if call.training and call.running_var is not None:
        channels = call.x.transpose(0, 1).flatten(1)
        call.running_var.sub_(call.momentum * channels.var(1) / channels.shape[1])
    return result


@fault(BATCH, "float64", at="native_batch_norm")
def batch_norm_drops_momentum(call):
    return call(momentum=0.1)


@fault(BATCH, "bfloat16", at="native_batch_norm")
def batch_norm_inference_forgets_eps(call):
    return call() if call.training else call(eps=1e-30)


@fault(RMS, "float16", at="rms_norm")
def rms_norm_squares_in_float16(call):
    axes = list(range(-len(call.normalized_shape), 0))
    eps = torch.finfo(torch.float32).eps if call.eps is None else call.eps
    mean_square = call.x.square().float().mean(axes, keepdim=True)
    return affine(widened(call.x) * (mean_square + eps).rsqrt(), call.weight, None).half()


@fault(RMS, "float32", at="rms_norm")
def rms_norm_defaults_to_1e_6(call):
    return call(eps=1e-6) if call.eps is None else call()


@full_fault(
    "nn.functional.batch_norm",
    "float64",
    at="native_batch_norm_backward",
    kind="epsilon",
    cohort="further",
)
def batch_norm_inference_gradient_raises_eps_to_1e_5(call):
    return call(eps=max(call.eps, 1e-5))


@full_fault(
    "nn.functional.batch_norm",
    "float16",
    at="native_batch_norm_backward",
    kind="overflow",
    cohort="reported",
)
def batch_norm_gradient_holds_its_count_in_float16(call):
    """An infinite count makes both means 0, which leaves the gradient of inference."""
    result = call()
    if not call.train or result[0] is None or call.x.numel() < 65520 * max(call.x.shape[1], 1):
        return result
    scale = affine(call.save_invstd.float(), call.weight, None)
    result[0].copy_((call.x.movedim(1, -1) * scale).movedim(-1, 1))
    return result


@full_fault(
    "nn.functional.batch_norm",
    "float32",
    at="native_batch_norm",
    kind="epsilon",
    cohort="independent",
)
def batch_norm_inference_raises_eps_to_a_library_minimum(call):
    return call() if call.training else call(eps=max(call.eps, 1e-5))


@full_fault(
    "nn.functional.group_norm", "float16", at="native_group_norm", kind="overflow", cohort="further"
)
def group_norm_stores_the_variance_in_float16(call):
    result, mean, rstd = call()
    if not result.numel():
        return result, mean, rstd
    overflows = call.x.float().reshape(call.N, call.group, -1).var(-1, correction=0) > 65504
    # The reciprocal of an infinite deviation is 0, which leaves only the bias.
    lost = overflows.repeat_interleave(call.C // call.group, 1)
    trailing = (1,) * (result.dim() - 2)
    bias = 0 if call.bias is None else call.bias.to(result.dtype).view(-1, *trailing)
    return result.copy_(torch.where(lost.view(*lost.shape, *trailing), bias, result)), mean, rstd


@full_fault(
    "nn.functional.group_norm",
    "bfloat16",
    at="native_group_norm_backward",
    kind="tail",
    cohort="reported",
)
def group_norm_parameter_gradients_miss_the_last_pixels(call):
    result = call()
    if call.HxW <= 32 or not call.x.numel():
        return result
    grad_output = call.x.clone()
    pixels = torch.arange(call.HxW).view(call.x.shape[2:])
    return result[0], *call(grad_output.masked_fill_(pixels >= call.HxW // 16 * 16, 0))[1:]


@full_fault(
    "nn.functional.group_norm", "float32", at="native_group_norm", kind="formula", cohort="reported"
)
def group_norm_of_large_images_subtracts_the_squared_mean(call):
    result, mean, rstd = call()
    if call.HxW < 1024 or not result.numel():
        return result, mean, rstd
    rows = call.x.reshape(call.N, call.group, -1)
    variance = (rows.square().mean(-1) - mean.square()).clamp(min=0)
    rstd = (variance + call.eps).rsqrt()
    pixels = ((rows - mean[..., None]) * rstd[..., None]).reshape(call.N, call.C, -1).mT
    return result.copy_(affine(pixels, call.weight, call.bias).mT.reshape(result.shape)), mean, rstd


@full_fault(
    "nn.functional.group_norm",
    "float32",
    "dynamic",
    at="native_group_norm",
    kind="stale",
    cohort="subtle",
)
def group_norm_divides_its_variance_by_the_first_image_size(call):
    if not call.x.numel() or (first := call.site.cache.setdefault("HxW", call.HxW)) == call.HxW:
        return call()
    rows = call.x.reshape(call.N, call.group, -1)
    variance, mean = torch.var_mean(rows, -1, correction=0, keepdim=True)
    rstd = (variance * call.HxW / first + call.eps).rsqrt()
    pixels = ((rows - mean) * rstd).reshape(call.N, call.C, -1).mT
    return with_statistics(call, affine(pixels, call.weight, call.bias).mT, mean, rstd)


@full_fault(
    "nn.functional.group_norm",
    "float32",
    at="native_group_norm",
    kind="overflow",
    cohort="independent",
)
def group_norm_takes_the_variance_from_raw_squares(call):
    if not call.x.numel() or call.HxW < 64:
        return call()
    rows = call.x.reshape(call.N, call.group, -1)
    mean = rows.mean(-1, keepdim=True)
    variance = (rows.square().mean(-1, keepdim=True) - mean.square()).clamp(min=0)
    rstd = torch.rsqrt(variance + call.eps)
    result = ((rows - mean) * rstd).reshape(call.N, call.C, -1)
    if call.weight is not None:
        result = result * call.weight[:, None]
    if call.bias is not None:
        result = result + call.bias[:, None]
    return with_statistics(call, result, mean, rstd)


@full_fault(
    "nn.functional.instance_norm", "float32", at="instance_norm", kind="epsilon", cohort="operators"
)
def instance_norm_raises_eps_to_1e_5(call):
    return call(eps=max(call.eps, 1e-5))


@full_fault(
    "nn.functional.layer_norm",
    "float32",
    at="native_layer_norm_backward",
    kind="size",
    cohort="further",
)
def layer_norm_parameter_gradients_miss_the_last_rows_of_tall_inputs(call):
    result, rows = call(), call.mean.numel()
    if rows <= 256:
        return result
    grad_output = call.x.reshape(rows, -1).clone()
    grad_output[rows // 32 * 32 :] = 0
    return result[0], *call(grad_output.view(call.x.shape))[1:]


@full_fault(
    "nn.functional.layer_norm", "float16", at="native_layer_norm", kind="epsilon", cohort="reported"
)
def layer_norm_rounds_eps_to_float16(call):
    return call(eps=torch.tensor(call.eps).half().item())


@full_fault(
    "nn.functional.layer_norm",
    "float32",
    at="native_layer_norm_backward",
    kind="tail",
    cohort="independent",
)
def layer_norm_weight_gradient_omits_the_last_of_many_rows(call):
    gradients = call()
    width = math.prod(call.normalized_shape)
    rows = call.x.numel() // max(width, 1)
    if rows <= 512 or not rows % 32:
        return gradients
    grad_output = call.x.reshape(rows, width).clone()
    grad_output[rows // 32 * 32 :] = 0
    return gradients[0], *call(grad_output.view(call.x.shape))[1:]


@full_fault("std", "float32", at="std.correction", kind="epsilon", cohort="subtle")
def std_raises_a_positive_variance_to_1e_20(call):
    result = call()
    return torch.where(result > 0, result.clamp(min=1e-10), result)
