"""Faults in softmax, normalisation and attention.

Attention is composite, so its kernels get the device's tensors, above autograd.
"""

import torch

from simdevice.faults.operators.parts import flushed, length
from simdevice.faults.table import full_fault
from simdevice.rows import affine, as_if_contiguous, with_statistics

ATTENTION, SDPA = "nn.functional.scaled_dot_product_attention", "scaled_dot_product_attention"


@full_fault("softmax", "float64", at="_softmax", kind="dtype")
def float64_softmax_down_columns_calls_the_float32_exp(call):
    if not length(call) or call.dim % call.x.dim() == call.x.dim() - 1:
        return call()
    weights = (call.x - call.x.amax(call.dim, keepdim=True)).float().exp().double()
    return (weights / weights.sum(call.dim, keepdim=True)).contiguous()


@full_fault("softmax", "float16", at="_softmax", kind="flush")
def softmax_flushes_subnormal_probabilities(call):
    return flushed(call())


@full_fault("log_softmax", "float32", at="_log_softmax", kind="formula")
def log_softmax_adds_the_maximum_to_the_log_first(call):
    result = call()
    if not length(call):
        return result
    total = call.x.logsumexp(call.dim, keepdim=True)
    return result.copy_(torch.where(total.isfinite(), call.x - total, result))


@full_fault("nn.functional.group_norm", "float32", "dynamic", at="native_group_norm", kind="stale")
def group_norm_divides_its_variance_by_the_first_image_size(call):
    if not call.x.numel() or (first := call.site.cache.setdefault("HxW", call.HxW)) == call.HxW:
        return call()
    rows = call.x.reshape(call.N, call.group, -1)
    variance, mean = torch.var_mean(rows, -1, correction=0, keepdim=True)
    rstd = (variance * call.HxW / first + call.eps).rsqrt()
    pixels = ((rows - mean) * rstd).reshape(call.N, call.C, -1).mT
    return with_statistics(call, affine(pixels, call.weight, call.bias).mT, mean, rstd)


@full_fault(ATTENTION, "float32", at=SDPA, kind="layout")
def attention_reads_a_transposed_mask_by_rows(call):
    mask = call.attn_mask
    if mask is None or mask.dim() < 2 or not mask.mT.is_contiguous():
        return call()
    return call(attn_mask=as_if_contiguous(mask))


@full_fault(ATTENTION, "float16", at=SDPA, kind="flush")
def attention_flushes_subnormal_values(call):
    stored = call.value.detach()
    lost = (flushed(stored) != stored) & stored.isfinite()
    return call(value=call.value - stored.masked_fill(~lost, 0))
