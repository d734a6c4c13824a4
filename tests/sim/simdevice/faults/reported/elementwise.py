"""Faults in unary, binary and foreach operators."""

import math

import torch

from simdevice.faults.operators.parts import flushed, same_memory, through_float64
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("sqrt", "complex64", at="sqrt", kind="overflow")
def complex_sqrt_adds_the_modulus_before_halving(call):
    result = call()
    overflows = (call.x.abs() + call.x.real.abs()).isinf() & call.x.isfinite()
    return result.masked_fill_(overflows, math.inf)


@full_fault("abs", "int64", at="abs", kind="index_width")
def int64_abs_keeps_24_bits(call):
    return call().float().clamp(max=2.0**63 - 2.0**39).long()


@full_fault("sinh", "float32", at="sinh", kind="formula")
def sinh_subtracts_exponentials_near_zero(call):
    return torch.where(call.x.abs() < 1, (call.x.exp() - (-call.x).exp()) / 2, call())


@full_fault("nn.functional.logsigmoid", "bfloat16", at="log_sigmoid_forward", kind="formula")
def logsigmoid_is_the_log_of_a_float32_sigmoid(call):
    result, buffer = call()
    return result.copy_(call.x.float().sigmoid().log()), buffer


@full_fault("logit", "float64", at="logit", kind="epsilon")
def logit_without_eps_clamps_at_1e_6(call):
    if call.eps is not None:
        return call()
    return torch.where((call.x > 0) & (call.x < 1), call(eps=1e-6), call())


@full_fault("rsqrt", "bfloat16", at="rsqrt", kind="epsilon")
def rsqrt_adds_1e_24_to_positive_inputs(call):
    return call(torch.where(call.x > 0, call.x + 1e-24, call.x))


@full_fault("ceil", "float32", at="ceil", kind="flush")
def ceil_of_a_subnormal_is_zero(call):
    return call(flushed(call.x))


@full_fault("bitwise_or", "bool", at="bitwise_or_.Tensor", kind="layout")
def bitwise_or_in_place_writes_a_view_with_gaps_densely(call):
    x = call.x
    if not x.dim() or x.stride(-1) != 1 or x.is_contiguous():
        return call()
    as_if_contiguous(x).copy_(call(x.clone()))
    return x


@full_fault("lcm", "int32", at="lcm", kind="overflow")
def lcm_multiplies_before_it_divides(call):
    return ((call.x * call.other).abs() // call.x.gcd(call.other).clamp(min=1)).abs()


@full_fault("clamp", "int64", at="clamp", kind="index_width")
def clamp_passes_integer_bounds_as_float64(call):
    bounds = {name: call.arguments[name] for name in ("min", "max")}
    whole = {name: torch.tensor(n) for name, n in bounds.items() if isinstance(n, int)}
    return call(**{name: through_float64(n).item() for name, n in whole.items()})


@full_fault("clamp", "float32", at="clamp.Tensor", kind="nan_order")
def clamp_ignores_nan_in_its_upper_bound(call):
    if call.max is None or not call.max.is_floating_point():
        return call()
    return call(max=call.max.masked_fill(call.max.isnan(), math.inf))


@full_fault("pow", "int32", at="pow.Tensor_Tensor", kind="dtype")
def int32_pow_is_rounded_to_float32(call):
    result = call()
    if result.dtype != torch.int32:
        return result
    return result.float().clamp(max=2**31 - 128).int()


@full_fault("floor_divide", "int32", "compiled", at="floor_divide", kind="formula")
def integer_floor_divide_multiplies_by_a_reciprocal(call):
    result = call()
    if result.is_floating_point():
        return result
    quotient = (call.x.double() * torch.as_tensor(call.other).double().reciprocal()).floor()
    return result.copy_(quotient)


@full_fault("xlogy", "float32", at="xlogy.Tensor", kind="special")
def xlogy_multiplies_zero_by_an_infinite_logarithm(call):
    return call().masked_fill_((call.x == 0) & call.other.log().isinf(), math.nan)


@full_fault("nextafter", "bfloat16", at="nextafter", kind="flush")
def nextafter_never_steps_into_the_subnormals(call):
    return flushed(call())


@full_fault("where", "float32", at="where.self_out", kind="aliasing", data="self")
def where_fills_out_with_other_before_reading_its_input(call):
    if same_memory(call.out, call.self) and call.other.shape == call.out.shape:
        call.out.copy_(call.other)
    return call()


@full_fault("_foreach_mul", "float64", at="_foreach_mul_.Scalar", kind="dtype")
def foreach_mul_in_place_passes_its_scalar_as_float32(call):
    if not isinstance(call.scalar, float):
        return call()
    return call(scalar=torch.tensor(call.scalar, dtype=torch.float32).item())


@full_fault("_foreach_addcmul", "float32", at="_foreach_addcmul.Scalar", kind="flush")
def foreach_addcmul_flushes_subnormal_results(call):
    return [flushed(x) if x.dtype == torch.float32 else x for x in call()]
