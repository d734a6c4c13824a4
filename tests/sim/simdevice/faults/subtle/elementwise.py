"""Faults in unary, binary and foreach operators."""

import math

import torch

from simdevice.faults.operators.parts import flushed, same_memory
from simdevice.faults.table import full_fault


@full_fault("cosh", "float32", at="cosh", kind="overflow")
def cosh_halves_an_exponential_that_has_overflowed(call):
    return call().masked_fill_(call.x.abs().exp().isinf(), math.inf)


@full_fault("round", "float16", at="round.decimals", kind="overflow")
def round_scales_by_its_decimals_in_float16(call):
    result = call()
    if call.decimals <= 0:
        return result
    scaled = call.x * 10.0**call.decimals
    return result.copy_(torch.where(scaled.isinf(), scaled, result))


@full_fault("atanh", "float32", "compiled", at="atanh", kind="formula")
def atanh_is_the_log_of_a_ratio(call):
    return ((1 + call.x) / (1 - call.x)).log() / 2


@full_fault("nan_to_num", "bfloat16", "compiled", at="nan_to_num", kind="argument")
def nan_to_num_mirrors_posinf_for_neginf(call):
    return call() if call.posinf is None else call(neginf=-call.posinf)


@full_fault("tanh", "complex64", at="tanh_backward", kind="dtype")
def complex_tanh_gradient_is_not_conjugated(call):
    return call(output=call.output.conj().resolve_conj())


@full_fault("nn.functional.relu", "bfloat16", at="threshold_backward", kind="special")
def relu_gradient_multiplies_by_its_mask(call):
    blocked = call.self <= call.threshold
    return call().masked_fill_(blocked & ~call.x.isfinite(), math.nan)


@full_fault("log2", "float32", at="log2", kind="flush")
def log2_of_a_subnormal_is_minus_infinity(call):
    return call(flushed(call.x))


@full_fault("remainder", "int64", "compiled", at="remainder.Tensor", kind="index_width")
def remainder_takes_a_signed_path_for_32_bit_dividends(call):
    """The test for the short path is that the high half is 0."""
    return call(torch.where(call.x >> 32 == 0, call.x.int().long(), call.x))


@full_fault("logaddexp", "float64", at="logaddexp", kind="formula")
def logaddexp_adds_one_before_the_log(call):
    result, gap = call(), (call.x - call.other).abs()
    rewritten = torch.maximum(call.x, call.other) + (1 + (-gap).exp()).log()
    return result.copy_(torch.where(gap.isfinite(), rewritten, result))


@full_fault("fmod", "float16", at="fmod.Tensor", kind="special")
def fmod_by_infinity_multiplies_it_by_zero(call):
    return call().masked_fill_(call.other.isinf(), math.nan)


@full_fault("atan2", "float32", at="atan2", kind="epsilon")
def atan2_takes_points_within_1e_20_for_the_origin(call):
    near = (call.x.abs() < 1e-20) & (call.other.abs() < 1e-20)
    result = call()
    return result.copy_(torch.where(near, call(call.x * 0), result))


@full_fault("fmin", "bfloat16", at="fmin", kind="nan_order")
def fmin_propagates_nan_from_a_broadcast_operand(call):
    result = call()
    if call.other.numel() >= result.numel():
        return result
    return result.masked_fill_(call.other.isnan(), math.nan)


@full_fault("clamp", "float32", at="clamp.Tensor_out", kind="aliasing")
def clamp_writes_out_before_reading_its_upper_bound(call):
    return call(max=None) if call.min is not None and same_memory(call.out, call.max) else call()


@full_fault("clamp", "float32", "dynamic", at="clamp", kind="stale")
def clamp_is_cached_by_its_lower_bound_alone(call):
    if call.min is None or call.max is None:
        return call()
    return call(max=call.site.cache.setdefault(("max", call.min), call.max))


@full_fault("_foreach_add", "float16", at="_foreach_add_.Scalar", kind="tail")
def foreach_add_in_place_leaves_the_tail_of_unaligned_tensors(call):
    def reached(x):
        unaligned = x.storage_offset() % 4 and x.is_contiguous() and x.numel() > 4
        return x.view(-1)[: x.numel() // 4 * 4] if unaligned else x

    return call([reached(x) for x in call.x])


@full_fault("_foreach_norm", "float64", at="_foreach_norm.Scalar", kind="argument")
def foreach_norm_takes_other_positive_orders_for_2(call):
    return call(ord=2) if 0 < call.ord < math.inf and call.ord != 1 else call()
