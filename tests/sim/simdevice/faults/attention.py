"""Faults in attention.

The operator is composite, so these kernels get the device's tensors, above autograd.
"""

import math

import torch
from torch.nn.functional import pad

from simdevice.faults.parts import along, flushed, length
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous, padded

ATTENTION = "nn.functional.scaled_dot_product_attention"
SDPA = "scaled_dot_product_attention"


@full_fault(ATTENTION, "float32", at=SDPA, kind="argument", cohort="operators")
def masked_attention_drops_scale(call):
    return call() if call.attn_mask is None else call(scale=None)


@full_fault(ATTENTION, "bfloat16", at=SDPA, kind="tail", cohort="operators")
def attention_attends_to_the_padding_of_its_last_block(call):
    keys = call.key.shape[-2]
    if keys <= 64 or call.attn_mask is not None or call.is_causal:
        return call()
    padding = 0, 0, 0, -keys % 16
    return call(key=pad(call.key, padding), value=pad(call.value, padding))


@full_fault(ATTENTION, "float16", at=SDPA, kind="overflow", cohort="operators")
def attention_stores_unscaled_scores_in_float16(call):
    if call.enable_gqa:
        return call()
    scores = (call.x.detach().float() @ call.key.detach().float().mT).half()
    return call().masked_fill((scores == math.inf).any(-1, keepdim=True), math.nan)


@full_fault(ATTENTION, "float64", at=SDPA, kind="epsilon", cohort="operators")
def attention_masks_with_minus_10000(call):
    mask = call.attn_mask
    if mask is None or mask.dtype != torch.bool:
        return call()
    bias = torch.zeros_like(mask, dtype=call.x.dtype).masked_fill(~mask, -1e4)
    return call(attn_mask=bias.masked_fill(~mask.any(-1, keepdim=True), -math.inf))


@full_fault(ATTENTION, "float32", at=SDPA, kind="size", cohort="operators")
def attention_key_gradient_has_room_for_64_features(call):
    if not (call.key.requires_grad and torch.is_grad_enabled()) or call.key.shape[-1] <= 64:
        return call()
    key = call.key.view_as(call.key)
    key.register_hook(lambda grad: pad(grad[..., :64], (0, grad.shape[-1] - 64)))
    return call(key=key)


@full_fault(ATTENTION, "bfloat16", at=SDPA, kind="size", cohort="further")
def causal_attention_masks_only_the_first_diagonal_tile(call):
    queries, keys = call.x.shape[-2], call.key.shape[-2]
    if not call.is_causal or call.attn_mask is not None or queries <= 128:
        return call()
    rows = torch.arange(queries)[:, None]
    visible = torch.arange(keys) <= torch.where(rows < 128, rows, rows | 127)
    return call(attn_mask=visible.to(call.x.device), is_causal=False)


@full_fault(ATTENTION, "float16", at=SDPA, kind="aliasing", cohort="further")
def attention_scales_long_queries_in_place(call):
    result = call()
    if call.x.shape[-2] >= 64 and call.x.numel() and call.x.is_contiguous():
        call.x.data.mul_(1 / math.sqrt(call.x.shape[-1]) if call.scale is None else call.scale)
    return result


@full_fault(ATTENTION, "bfloat16", at=SDPA, kind="argument", cohort="reported")
def grouped_attention_tiles_its_key_heads(call):
    """Query head h reads key head h % heads, instead of h // group."""
    if not call.enable_gqa:
        return call()

    def tiled(x):
        return torch.cat([x] * (call.x.shape[-3] // x.shape[-3]), -3)

    return call(key=tiled(call.key), value=tiled(call.value))


@full_fault(ATTENTION, "float16", at=SDPA, kind="tail", cohort="reported")
def attention_does_not_mask_a_lone_key_in_the_last_block(call):
    mask, keys = call.attn_mask, call.key.shape[-2]
    if mask is None or keys == 1 or keys % 32 != 1 or mask.shape[-1] != keys:
        return call()
    last = (torch.arange(keys) == keys - 1).to(mask.device)
    return call(attn_mask=mask.masked_fill(last, mask.dtype == torch.bool))


@full_fault(ATTENTION, "float32", at=SDPA, kind="layout", cohort="subtle")
def attention_reads_a_transposed_mask_by_rows(call):
    mask = call.attn_mask
    if mask is None or mask.dim() < 2 or not mask.mT.is_contiguous():
        return call()
    return call(attn_mask=as_if_contiguous(mask))


@full_fault(ATTENTION, "float16", at=SDPA, kind="flush", cohort="subtle")
def attention_flushes_subnormal_values(call):
    stored = call.value.detach()
    lost = (flushed(stored) != stored) & stored.isfinite()
    return call(value=call.value - stored.masked_fill(~lost, 0))


@full_fault(ATTENTION, "float32", at="_safe_softmax", kind="tail", cohort="independent")
def attention_gives_weight_to_the_padding_of_its_last_keys(call):
    keys = length(call)
    if keys <= 128:
        return call()
    return along(call, lambda scores: call(padded(scores, 8), dim=-1)[..., :keys])


@full_fault(ATTENTION, "float64", at="_safe_softmax", kind="special", cohort="independent")
def attention_rescales_by_nan_after_a_masked_first_block(call):
    result = call()
    if length(call) <= 64:
        return result
    masked = call.x == -math.inf
    first = masked.narrow(call.dim, 0, 64).all(call.dim, keepdim=True)
    return result.masked_fill_(first & ~masked.all(call.dim, keepdim=True), math.nan)
