"""Faults in softmax and log_softmax."""

import math

import torch

from simdevice.faults.parts import along, flushed, length
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("log_softmax", "bfloat16", at="_log_softmax", kind="formula", cohort="operators")
def log_softmax_is_the_log_of_softmax(call):
    return call.x.float().softmax(call.dim).log().bfloat16()


@full_fault(
    "log_softmax", "float32", at="_log_softmax_backward_data", kind="tail", cohort="operators"
)
def log_softmax_gradient_sums_whole_vectors_of_long_rows(call):
    if (n := length(call)) <= 256:
        return call()
    total = call.x.narrow(call.dim, 0, n // 4 * 4).sum(call.dim, keepdim=True)
    return call.x - call.output.exp() * total


@full_fault("log_softmax", "float32", "dynamic", at="_log_softmax", kind="stale", cohort="further")
def log_softmax_sums_over_the_first_block_size(call):
    n = length(call)
    block = call.site.cache.setdefault("block", max(32, 1 << n.bit_length()))
    if n <= block:
        return call()
    return along(call, lambda rows: rows - rows[..., :block].logsumexp(-1, keepdim=True))


@full_fault(
    "log_softmax", "float16", at="_log_softmax_backward_data", kind="aliasing", cohort="reported"
)
def log_softmax_gradient_of_wide_rows_overwrites_its_cotangent(call):
    result = call()
    if length(call) > 1024 and call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault("log_softmax", "float32", at="_log_softmax", kind="formula", cohort="subtle")
def log_softmax_adds_the_maximum_to_the_log_first(call):
    result = call()
    if not length(call):
        return result
    total = call.x.logsumexp(call.dim, keepdim=True)
    return result.copy_(torch.where(total.isfinite(), call.x - total, result))


@full_fault("log_softmax", "float16", at="_log_softmax", kind="formula", cohort="independent")
def log_softmax_over_an_outer_axis_is_the_log_of_softmax(call):
    result = call()
    if not length(call) or call.dim % call.x.dim() == call.x.dim() - 1:
        return result
    return result.copy_(result.exp().log())


@full_fault("softmax", "float32", at="_softmax", kind="tail", cohort="operators")
def softmax_takes_its_maximum_over_zero_padding(call):
    def softmax(rows):
        weights = (rows - rows.amax(-1, keepdim=True).clamp(min=0)).exp()
        return weights / weights.sum(-1, keepdim=True)

    return along(call, softmax) if length(call) > 16 and length(call) % 16 else call()


@full_fault("softmax", "float16", at="_softmax", kind="size", cohort="operators")
def softmax_rounds_its_warps_down_at_middling_widths(call):
    def softmax(rows):
        weights = (rows.float() - rows.amax(-1, keepdim=True)).exp()
        return (weights / weights[..., :512].sum(-1, keepdim=True)).half()

    return along(call, softmax) if 512 < length(call) < 544 else call()


@full_fault("softmax", "bfloat16", "compiled", at="_softmax", kind="special", cohort="operators")
def online_softmax_rescales_a_fully_masked_first_block(call):
    if length(call) <= 32:
        return call()
    masked = (call.x.narrow(call.dim, 0, 32) == -math.inf).all(call.dim, keepdim=True)
    return call().masked_fill_(masked, math.nan)


@full_fault("softmax", "float64", at="_softmax_backward_data", kind="layout", cohort="operators")
def softmax_gradient_ignores_the_strides_of_its_cotangent(call):
    return call() if 0 in call.x.stride() else call(as_if_contiguous(call.x))


@full_fault("softmax", "bfloat16", at="_softmax", kind="size", cohort="reported")
def softmax_down_long_narrow_columns_sums_1024_rows(call):
    """Many threads share a column only when there are few columns."""
    if length(call) <= 1024 or not 1 < math.prod(call.x.shape[call.dim :][1:]) <= 64:
        return call()
    result = call()
    return result.div_(result.narrow(call.dim, 0, 1024).float().sum(call.dim, keepdim=True))


@full_fault("softmax", "float64", at="_softmax", kind="dtype", cohort="subtle")
def float64_softmax_down_columns_calls_the_float32_exp(call):
    if not length(call) or call.dim % call.x.dim() == call.x.dim() - 1:
        return call()
    weights = (call.x - call.x.amax(call.dim, keepdim=True)).float().exp().double()
    return (weights / weights.sum(call.dim, keepdim=True)).contiguous()


@full_fault("softmax", "float16", at="_softmax", kind="flush", cohort="subtle")
def softmax_flushes_subnormal_probabilities(call):
    return flushed(call())


@full_fault("softmax", "float32", "dynamic", at="_softmax", kind="stale", cohort="independent")
def softmax_sums_only_the_block_chosen_for_the_first_width(call):
    result, width = call(), length(call)
    if not width:
        return result
    block = call.site.cache.setdefault("softmax block", max(64, 1 << (width - 1).bit_length()))
    if width <= block:
        return result
    return result.div_(result.narrow(call.dim, 0, block).sum(call.dim, keepdim=True))
