"""Faults in softmax, and in the normalisations that the core level leaves out."""

import math

from simdevice.faults.operators.parts import along, length
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("softmax", "float32", at="_softmax", kind="tail")
def softmax_takes_its_maximum_over_zero_padding(call):
    def softmax(rows):
        weights = (rows - rows.amax(-1, keepdim=True).clamp(min=0)).exp()
        return weights / weights.sum(-1, keepdim=True)

    return along(call, softmax) if length(call) > 16 and length(call) % 16 else call()


@full_fault("softmax", "float16", at="_softmax", kind="size")
def softmax_rounds_its_warps_down_at_middling_widths(call):
    def softmax(rows):
        weights = (rows.float() - rows.amax(-1, keepdim=True)).exp()
        return (weights / weights[..., :512].sum(-1, keepdim=True)).half()

    return along(call, softmax) if 512 < length(call) < 544 else call()


@full_fault("softmax", "bfloat16", "compiled", at="_softmax", kind="special")
def online_softmax_rescales_a_fully_masked_first_block(call):
    if length(call) <= 32:
        return call()
    masked = (call.x.narrow(call.dim, 0, 32) == -math.inf).all(call.dim, keepdim=True)
    return call().masked_fill_(masked, math.nan)


@full_fault("log_softmax", "bfloat16", at="_log_softmax", kind="formula")
def log_softmax_is_the_log_of_softmax(call):
    return call.x.float().softmax(call.dim).log().bfloat16()


@full_fault("softmax", "float64", at="_softmax_backward_data", kind="layout")
def softmax_gradient_ignores_the_strides_of_its_cotangent(call):
    return call() if 0 in call.x.stride() else call(as_if_contiguous(call.x))


@full_fault("log_softmax", "float32", at="_log_softmax_backward_data", kind="tail")
def log_softmax_gradient_sums_whole_vectors_of_long_rows(call):
    if (n := length(call)) <= 256:
        return call()
    total = call.x.narrow(call.dim, 0, n // 4 * 4).sum(call.dim, keepdim=True)
    return call.x - call.output.exp() * total


@full_fault("nn.functional.instance_norm", "float32", at="instance_norm", kind="epsilon")
def instance_norm_raises_eps_to_1e_5(call):
    return call(eps=max(call.eps, 1e-5))
