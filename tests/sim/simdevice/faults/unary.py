"""Faults in pointwise functions of one tensor."""

import math

import torch

from simdevice.faults.parts import flushed, in_vectors
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("abs", "complex64", at="abs.out", kind="overflow", cohort="operators")
def complex_abs_squares_its_parts(call):
    return (call.x.real.square() + call.x.imag.square()).sqrt()


@full_fault("abs", "int64", at="abs", kind="index_width", cohort="reported")
def int64_abs_keeps_24_bits(call):
    return call().float().clamp(max=2.0**63 - 2.0**39).long()


@full_fault("asinh", "float64", at="asinh", kind="overflow", cohort="further")
def asinh_squares_large_inputs(call):
    return torch.where(call.x.square().isinf(), call.x * torch.inf, call())


@full_fault("atanh", "float32", "compiled", at="atanh", kind="formula", cohort="subtle")
def atanh_is_the_log_of_a_ratio(call):
    return ((1 + call.x) / (1 - call.x)).log() / 2


@full_fault("ceil", "float32", at="ceil", kind="flush", cohort="reported")
def ceil_of_a_subnormal_is_zero(call):
    return call(flushed(call.x))


@full_fault("cosh", "float32", at="cosh", kind="overflow", cohort="subtle")
def cosh_halves_an_exponential_that_has_overflowed(call):
    return call().masked_fill_(call.x.abs().exp().isinf(), math.inf)


@full_fault("erf", "bfloat16", at="erf", kind="size", cohort="further")
def erf_caps_its_grid_and_does_not_loop(call):
    result = call()
    result.as_strided((result.numel(),), (1,))[65535 * 16 :] = 0
    return result


@full_fault("erfc", "float32", at="erfc", kind="formula", cohort="further")
def erfc_is_one_minus_erf_for_large_inputs(call):
    return torch.where(call.x > 3, 1 - call.x.erf(), call())


@full_fault("erfinv", "float64", at="erfinv", kind="dtype", cohort="independent")
def float64_erfinv_has_only_the_float32_polynomial(call):
    result = call()
    return result.copy_(result.float())


@full_fault("exp", "float16", "dynamic", at="exp", kind="stale", cohort="operators")
def exp_keeps_the_first_grid(call):
    result = call().contiguous()
    grid = call.site.cache.setdefault("grid", -(-result.numel() // 1024))
    result.view(-1)[grid * 1024 :] = 0
    return result


@full_fault("exp2", "float32", at="exp2", kind="flush", cohort="further")
def exp2_flushes_subnormal_results(call):
    return call().masked_fill_(call.x < -126, 0)


@full_fault("expm1", "float32", at="expm1", kind="formula", cohort="operators")
def expm1_subtracts_one_from_exp(call):
    return call.x.exp() - 1


@full_fault("expm1", "complex64", at="expm1", kind="formula", cohort="independent")
def complex_expm1_subtracts_one_from_exp(call):
    return call().copy_(call.x.exp() - 1)


@full_fault("log", "float64", at="log", kind="epsilon", cohort="operators")
def log_raises_positive_inputs_to_float32_tiny(call):
    return call(torch.where(call.x > 0, call.x.clamp(min=2.0**-126), call.x))


@full_fault("log1p", "complex64", at="log1p", kind="formula", cohort="further")
def complex_log1p_adds_one_first(call):
    return (1 + call.x).log()


@full_fault("log2", "float32", at="log2", kind="flush", cohort="subtle")
def log2_of_a_subnormal_is_minus_infinity(call):
    return call(flushed(call.x))


@full_fault("log2", "float32", at="log2", kind="flush", cohort="independent")
def log2_takes_a_subnormal_for_zero(call):
    return call(flushed(call.x))


@full_fault("logit", "float64", at="logit", kind="epsilon", cohort="reported")
def logit_without_eps_clamps_at_1e_6(call):
    if call.eps is not None:
        return call()
    return torch.where((call.x > 0) & (call.x < 1), call(eps=1e-6), call())


@full_fault("logit", "float64", at="logit", kind="epsilon", cohort="independent")
def logit_clamps_though_no_eps_is_given(call):
    if call.eps is not None:
        return call()
    inside = (call.x > 0) & (call.x < 1)
    return call(torch.where(inside, call.x.clamp(1e-12, 1 - 1e-12), call.x))


@full_fault("nan_to_num", "bfloat16", "compiled", at="nan_to_num", kind="argument", cohort="subtle")
def nan_to_num_mirrors_posinf_for_neginf(call):
    return call() if call.posinf is None else call(neginf=-call.posinf)


@full_fault(
    "nn.functional.gelu", "float64", at="gelu_backward", kind="argument", cohort="operators"
)
def gelu_gradient_drops_approximate(call):
    return call(approximate="none")


@full_fault(
    "nn.functional.leaky_relu",
    "float32",
    "dynamic",
    at="leaky_relu",
    kind="stale",
    cohort="operators",
)
def leaky_relu_keeps_the_second_slope(call):
    slopes = call.site.cache.setdefault("slopes", [])
    if call.negative_slope not in slopes and len(slopes) < 2:
        slopes.append(call.negative_slope)
    return call() if call.negative_slope in slopes else call(negative_slope=slopes[-1])


@full_fault(
    "nn.functional.logsigmoid",
    "bfloat16",
    at="log_sigmoid_forward",
    kind="formula",
    cohort="reported",
)
def logsigmoid_is_the_log_of_a_float32_sigmoid(call):
    result, buffer = call()
    return result.copy_(call.x.float().sigmoid().log()), buffer


@full_fault("nn.functional.relu", "float16", at="relu", kind="nan_order", cohort="operators")
def relu_vectors_take_negative_nan_for_negative(call):
    return in_vectors(call(), call.x.masked_fill(call.x.signbit(), 0), 32)


@full_fault(
    "nn.functional.relu", "bfloat16", at="threshold_backward", kind="special", cohort="subtle"
)
def relu_gradient_multiplies_by_its_mask(call):
    blocked = call.self <= call.threshold
    return call().masked_fill_(blocked & ~call.x.isfinite(), math.nan)


@full_fault(
    "nn.functional.silu", "float32", at="silu_backward", kind="overflow", cohort="operators"
)
def silu_gradient_squares_an_exponential(call):
    x = call.arguments["self"]
    grown = (-x).exp()
    return call.x * ((1 + grown + x * grown) / (1 + grown).square())


@full_fault(
    "nn.functional.softplus", "float32", at="softplus_backward", kind="argument", cohort="further"
)
def softplus_gradient_drops_threshold(call):
    return call(threshold=20)


@full_fault("nn.functional.softplus", "float16", at="softplus", kind="layout", cohort="independent")
def softplus_reads_a_permuted_input_in_memory_order(call):
    x = call.x
    dense = x.permute(sorted(range(x.dim()), key=x.stride, reverse=True)).is_contiguous()
    return call().copy_(call(as_if_contiguous(x))) if dense else call()


@full_fault("round", "float16", at="round", kind="dtype", cohort="operators")
def round_vectors_send_halves_away_from_zero(call):
    return in_vectors(call(), (call.x.float().abs() + 0.5).floor().copysign(call.x), 64)


@full_fault("round", "float16", at="round.decimals", kind="overflow", cohort="subtle")
def round_scales_by_its_decimals_in_float16(call):
    result = call()
    if call.decimals <= 0:
        return result
    scaled = call.x * 10.0**call.decimals
    return result.copy_(torch.where(scaled.isinf(), scaled, result))


@full_fault("round", "float16", at="round", kind="ties", cohort="independent")
def float16_round_takes_halves_away_from_zero(call):
    x = call.x.float()
    return call().copy_((x.abs() + 0.5).floor().copysign(x))


@full_fault("rsqrt", "bfloat16", at="rsqrt", kind="epsilon", cohort="reported")
def rsqrt_adds_1e_24_to_positive_inputs(call):
    return call(torch.where(call.x > 0, call.x + 1e-24, call.x))


@full_fault("sgn", "complex128", at="sgn", kind="epsilon", cohort="further")
def complex_sgn_guards_the_modulus(call):
    return torch.where(call.x.abs() < 1e-20, call.x * 1e20, call())


@full_fault("sigmoid", "float32", at="sigmoid.out", kind="layout", cohort="operators")
def sigmoid_ignores_the_strides_of_out(call):
    if call.out.shape != call.x.shape:
        return call()
    as_if_contiguous(call.out).copy_(call.x.sigmoid())
    return call.out


@full_fault("sin", "float32", at="sin sin_ sin.out", kind="formula", cohort="operators")
def sin_reduces_its_argument_with_48_bits_of_pi(call):
    turn = math.floor(math.tau * 2**45) / 2**45
    return call.x.double().fmod(turn).sin().float()


@full_fault("sinh", "float32", at="sinh", kind="formula", cohort="reported")
def sinh_subtracts_exponentials_near_zero(call):
    return torch.where(call.x.abs() < 1, (call.x.exp() - (-call.x).exp()) / 2, call())


@full_fault("sqrt", "float32", at="sqrt sqrt_ sqrt.out", kind="flush", cohort="operators")
def sqrt_flushes_subnormal_inputs(call):
    return flushed(call.x).sqrt()


@full_fault("sqrt", "complex64", at="sqrt", kind="overflow", cohort="reported")
def complex_sqrt_adds_the_modulus_before_halving(call):
    result = call()
    overflows = (call.x.abs() + call.x.real.abs()).isinf() & call.x.isfinite()
    return result.masked_fill_(overflows, math.inf)


@full_fault("tanh", "bfloat16", at="tanh", kind="overflow", cohort="operators")
def tanh_is_a_ratio_of_exponentials(call):
    grown = (2 * call.x.float()).expm1()
    return (grown / (grown + 2)).bfloat16()


@full_fault("tanh", "complex64", at="tanh_backward", kind="dtype", cohort="subtle")
def complex_tanh_gradient_is_not_conjugated(call):
    return call(output=call.output.conj().resolve_conj())


@full_fault("trunc", "float64", at="trunc_", kind="special", cohort="operators")
def trunc_in_place_subtracts_the_fraction(call):
    return (call.x - call.x.fmod(1)).copysign(call.x)
