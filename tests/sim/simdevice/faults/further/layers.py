"""Faults in softmax, normalisation and attention.

Attention is composite, so its kernels get the device's tensors, above autograd.
"""

import math

import torch

from simdevice.faults.operators.parts import along, length
from simdevice.faults.table import full_fault

ATTENTION, SDPA = "nn.functional.scaled_dot_product_attention", "scaled_dot_product_attention"


@full_fault("log_softmax", "float32", "dynamic", at="_log_softmax", kind="stale")
def log_softmax_sums_over_the_first_block_size(call):
    n = length(call)
    block = call.site.cache.setdefault("block", max(32, 1 << n.bit_length()))
    if n <= block:
        return call()
    return along(call, lambda rows: rows - rows[..., :block].logsumexp(-1, keepdim=True))


@full_fault("nn.functional.layer_norm", "float32", at="native_layer_norm_backward", kind="size")
def layer_norm_parameter_gradients_miss_the_last_rows_of_tall_inputs(call):
    result, rows = call(), call.mean.numel()
    if rows <= 256:
        return result
    grad_output = call.x.reshape(rows, -1).clone()
    grad_output[rows // 32 * 32 :] = 0
    return result[0], *call(grad_output.view(call.x.shape))[1:]


@full_fault("nn.functional.group_norm", "float16", at="native_group_norm", kind="overflow")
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


@full_fault("nn.functional.batch_norm", "float64", at="native_batch_norm_backward", kind="epsilon")
def batch_norm_inference_gradient_raises_eps_to_1e_5(call):
    return call(eps=max(call.eps, 1e-5))


@full_fault(ATTENTION, "bfloat16", at=SDPA, kind="size")
def causal_attention_masks_only_the_first_diagonal_tile(call):
    queries, keys = call.x.shape[-2], call.key.shape[-2]
    if not call.is_causal or call.attn_mask is not None or queries <= 128:
        return call()
    rows = torch.arange(queries)[:, None]
    visible = torch.arange(keys) <= torch.where(rows < 128, rows, rows | 127)
    return call(attn_mask=visible.to(call.x.device), is_causal=False)


@full_fault(ATTENTION, "float16", at=SDPA, kind="aliasing")
def attention_scales_long_queries_in_place(call):
    result = call()
    if call.x.shape[-2] >= 64 and call.x.numel() and call.x.is_contiguous():
        call.x.data.mul_(1 / math.sqrt(call.x.shape[-1]) if call.scale is None else call.scale)
    return result
