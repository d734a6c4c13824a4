"""Faults in softmax, normalisation and attention.

Attention is composite, so its kernels get the device's tensors, above autograd.
"""

import math

import torch

from simdevice.faults.operators.parts import length
from simdevice.faults.table import full_fault
from simdevice.rows import affine

ATTENTION, SDPA = "nn.functional.scaled_dot_product_attention", "scaled_dot_product_attention"
GROUP_NORM = "nn.functional.group_norm"


@full_fault("softmax", "bfloat16", at="_softmax", kind="size")
def softmax_down_long_narrow_columns_sums_1024_rows(call):
    """Many threads share a column only when there are few columns."""
    if length(call) <= 1024 or not 1 < math.prod(call.x.shape[call.dim :][1:]) <= 64:
        return call()
    result = call()
    return result.div_(result.narrow(call.dim, 0, 1024).float().sum(call.dim, keepdim=True))


@full_fault("log_softmax", "float16", at="_log_softmax_backward_data", kind="aliasing")
def log_softmax_gradient_of_wide_rows_overwrites_its_cotangent(call):
    result = call()
    if length(call) > 1024 and call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault(GROUP_NORM, "bfloat16", at="native_group_norm_backward", kind="tail")
def group_norm_parameter_gradients_miss_the_last_pixels(call):
    result = call()
    if call.HxW <= 32 or not call.x.numel():
        return result
    grad_output = call.x.clone()
    pixels = torch.arange(call.HxW).view(call.x.shape[2:])
    return result[0], *call(grad_output.masked_fill_(pixels >= call.HxW // 16 * 16, 0))[1:]


@full_fault(GROUP_NORM, "float32", at="native_group_norm", kind="formula")
def group_norm_of_large_images_subtracts_the_squared_mean(call):
    result, mean, rstd = call()
    if call.HxW < 1024 or not result.numel():
        return result, mean, rstd
    rows = call.x.reshape(call.N, call.group, -1)
    variance = (rows.square().mean(-1) - mean.square()).clamp(min=0)
    rstd = (variance + call.eps).rsqrt()
    pixels = ((rows - mean[..., None]) * rstd[..., None]).reshape(call.N, call.C, -1).mT
    return result.copy_(affine(pixels, call.weight, call.bias).mT.reshape(result.shape)), mean, rstd


@full_fault("nn.functional.batch_norm", "float16", at="native_batch_norm_backward", kind="overflow")
def batch_norm_gradient_holds_its_count_in_float16(call):
    """An infinite count makes both means 0, which leaves the gradient of inference."""
    result = call()
    if not call.train or result[0] is None or call.x.numel() < 65520 * max(call.x.shape[1], 1):
        return result
    scale = affine(call.save_invstd.float(), call.weight, None)
    result[0].copy_((call.x.movedim(1, -1) * scale).movedim(-1, 1))
    return result


@full_fault("nn.functional.layer_norm", "float16", at="native_layer_norm", kind="epsilon")
def layer_norm_rounds_eps_to_float16(call):
    return call(eps=torch.tensor(call.eps).half().item())


@full_fault(ATTENTION, "bfloat16", at=SDPA, kind="argument")
def grouped_attention_tiles_its_key_heads(call):
    """Query head h reads key head h % heads, instead of h // group."""
    if not call.enable_gqa:
        return call()

    def tiled(x):
        return torch.cat([x] * (call.x.shape[-3] // x.shape[-3]), -3)

    return call(key=tiled(call.key), value=tiled(call.value))


@full_fault(ATTENTION, "float16", at=SDPA, kind="tail")
def attention_does_not_mask_a_lone_key_in_the_last_block(call):
    mask, keys = call.attn_mask, call.key.shape[-2]
    if mask is None or keys == 1 or keys % 32 != 1 or mask.shape[-1] != keys:
        return call()
    last = (torch.arange(keys) == keys - 1).to(mask.device)
    return call(attn_mask=mask.masked_fill(last, mask.dtype == torch.bool))
