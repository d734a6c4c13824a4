"""Faults in attention. The op is composite, so these get the device's tensors, above autograd."""

import math

import torch
from torch.nn.functional import pad

from simdevice.faults.table import full_fault

OP, AT = "nn.functional.scaled_dot_product_attention", "scaled_dot_product_attention"


@full_fault(OP, "float32", at=AT, kind="argument")
def masked_attention_drops_scale(call):
    return call() if call.attn_mask is None else call(scale=None)


@full_fault(OP, "bfloat16", at=AT, kind="tail")
def attention_attends_to_the_padding_of_its_last_block(call):
    keys = call.key.shape[-2]
    if keys <= 64 or call.attn_mask is not None or call.is_causal:
        return call()
    padding = 0, 0, 0, -keys % 16
    return call(key=pad(call.key, padding), value=pad(call.value, padding))


@full_fault(OP, "float16", at=AT, kind="overflow")
def attention_stores_unscaled_scores_in_float16(call):
    if call.enable_gqa:
        return call()
    scores = (call.x.detach().float() @ call.key.detach().float().mT).half()
    return call().masked_fill((scores == math.inf).any(-1, keepdim=True), math.nan)


@full_fault(OP, "float64", at=AT, kind="epsilon")
def attention_masks_with_minus_10000(call):
    mask = call.attn_mask
    if mask is None or mask.dtype != torch.bool:
        return call()
    bias = torch.zeros_like(mask, dtype=call.x.dtype).masked_fill(~mask, -1e4)
    return call(attn_mask=bias.masked_fill(~mask.any(-1, keepdim=True), -math.inf))


@full_fault(OP, "float32", at=AT, kind="size")
def attention_key_gradient_has_room_for_64_features(call):
    if not (call.key.requires_grad and torch.is_grad_enabled()) or call.key.shape[-1] <= 64:
        return call()
    key = call.key.view_as(call.key)
    key.register_hook(lambda grad: pad(grad[..., :64], (0, grad.shape[-1] - 64)))
    return call(key=key)
