"""Faults in softmax, attention and normalisation."""

import math

import torch

from simdevice.faults.operators.parts import along, length
from simdevice.faults.table import full_fault
from simdevice.rows import padded, with_statistics

ATTENTION = "nn.functional.scaled_dot_product_attention"


@full_fault(ATTENTION, "float32", at="_safe_softmax", kind="tail")
def attention_gives_weight_to_the_padding_of_its_last_keys(call):
    keys = length(call)
    if keys <= 128:
        return call()
    return along(call, lambda scores: call(padded(scores, 8), dim=-1)[..., :keys])


@full_fault(ATTENTION, "float64", at="_safe_softmax", kind="special")
def attention_rescales_by_nan_after_a_masked_first_block(call):
    result = call()
    if length(call) <= 64:
        return result
    masked = call.x == -math.inf
    first = masked.narrow(call.dim, 0, 64).all(call.dim, keepdim=True)
    return result.masked_fill_(first & ~masked.all(call.dim, keepdim=True), math.nan)


@full_fault("log_softmax", "float16", at="_log_softmax", kind="formula")
def log_softmax_over_an_outer_axis_is_the_log_of_softmax(call):
    result = call()
    if not length(call) or call.dim % call.x.dim() == call.x.dim() - 1:
        return result
    return result.copy_(result.exp().log())


@full_fault("softmax", "float32", "dynamic", at="_softmax", kind="stale")
def softmax_sums_only_the_block_chosen_for_the_first_width(call):
    result, width = call(), length(call)
    if not width:
        return result
    block = call.site.cache.setdefault("softmax block", max(64, 1 << (width - 1).bit_length()))
    if width <= block:
        return result
    return result.div_(result.narrow(call.dim, 0, block).sum(call.dim, keepdim=True))


@full_fault("nn.functional.layer_norm", "float32", at="native_layer_norm_backward", kind="tail")
def layer_norm_weight_gradient_omits_the_last_of_many_rows(call):
    gradients = call()
    width = math.prod(call.normalized_shape)
    rows = call.x.numel() // max(width, 1)
    if rows <= 512 or not rows % 32:
        return gradients
    grad_output = call.x.reshape(rows, width).clone()
    grad_output[rows // 32 * 32 :] = 0
    return gradients[0], *call(grad_output.view(call.x.shape))[1:]


@full_fault("nn.functional.group_norm", "float32", at="native_group_norm", kind="overflow")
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


@full_fault("nn.functional.batch_norm", "float32", at="native_batch_norm", kind="epsilon")
def batch_norm_inference_raises_eps_to_a_library_minimum(call):
    return call() if call.training else call(eps=max(call.eps, 1e-5))
