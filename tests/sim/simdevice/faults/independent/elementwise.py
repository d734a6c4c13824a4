"""Faults in unary and binary operators."""

import torch

from simdevice.faults.operators.parts import flushed, in_vectors, same_memory, through_float64
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("nn.functional.softplus", "float16", at="softplus", kind="layout")
def softplus_reads_a_permuted_input_in_memory_order(call):
    x = call.x
    dense = x.permute(sorted(range(x.dim()), key=x.stride, reverse=True)).is_contiguous()
    return call().copy_(call(as_if_contiguous(x))) if dense else call()


@full_fault("erfinv", "float64", at="erfinv", kind="dtype")
def float64_erfinv_has_only_the_float32_polynomial(call):
    result = call()
    return result.copy_(result.float())


@full_fault("expm1", "complex64", at="expm1", kind="formula")
def complex_expm1_subtracts_one_from_exp(call):
    return call().copy_(call.x.exp() - 1)


@full_fault("logit", "float64", at="logit", kind="epsilon")
def logit_clamps_though_no_eps_is_given(call):
    if call.eps is not None:
        return call()
    inside = (call.x > 0) & (call.x < 1)
    return call(torch.where(inside, call.x.clamp(1e-12, 1 - 1e-12), call.x))


@full_fault("round", "float16", at="round", kind="ties")
def float16_round_takes_halves_away_from_zero(call):
    x = call.x.float()
    return call().copy_((x.abs() + 0.5).floor().copysign(x))


@full_fault("log2", "float32", at="log2", kind="flush")
def log2_takes_a_subnormal_for_zero(call):
    return call(flushed(call.x))


@full_fault("clamp", "float32", "dynamic", at="clamp", kind="stale")
def clamp_keeps_the_upper_bound_it_was_compiled_with(call):
    if call.max is None:
        return call()
    return call(max=call.site.cache.setdefault("upper bound", call.max))


@full_fault("bitwise_xor", "int16", at="bitwise_xor_.Tensor", kind="layout")
def xor_in_place_writes_a_strided_target_densely(call):
    as_if_contiguous(call.x).copy_(call.x ^ call.other)
    return call.x


@full_fault("true_divide", "complex128", at="div.Tensor", kind="overflow")
def complex_division_squares_the_divisor_unscaled(call):
    result, divisor = call(), call.other
    if not isinstance(divisor, torch.Tensor) or not divisor.is_complex():
        return result
    top, bottom = call.x * divisor.conj(), divisor.real.square() + divisor.imag.square()
    return result.copy_(torch.complex(top.real / bottom, top.imag / bottom))


@full_fault("remainder", "int64", at="remainder.Scalar remainder.Tensor", kind="index_width")
def remainder_by_a_scalar_rounds_the_dividend_to_a_double(call):
    scalar = not isinstance(call.other, torch.Tensor) or call.other.dim() == 0
    return call(through_float64(call.x)) if scalar else call()


@full_fault("minimum", "uint8", at="minimum", kind="dtype")
def uint8_minimum_compares_full_vectors_as_signed(call):
    if call.other.dtype != torch.uint8:
        return call()
    return in_vectors(call(), torch.minimum(call.x.char(), call.other.char()), 64)


@full_fault("fmod", "float32", "compiled", at="fmod.Tensor fmod.Scalar", kind="formula")
def compiled_fmod_subtracts_a_rounded_multiple(call):
    result = call()
    quotient = (call.x / call.other).trunc()
    usable = quotient.isfinite() & (quotient != 0)
    return result.copy_(torch.where(usable, call.x - quotient * call.other, result))


@full_fault("copysign", "bfloat16", at="copysign.Tensor", kind="special")
def copysign_takes_negative_zero_for_positive(call):
    return call(other=call.other + 0) if torch.as_tensor(call.other).is_floating_point() else call()


@full_fault("maximum", "bfloat16", "compiled", at="maximum", kind="nan_order")
def compiled_maximum_tests_only_its_first_operand_for_nan(call):
    result = call()
    return result.copy_(torch.where(call.other.isnan(), call.x, result))


@full_fault("sub", "int32", at="sub.out", kind="aliasing")
def sub_copies_its_input_over_an_out_that_is_the_subtrahend(call):
    if same_memory(call.out, call.other):
        call.out.copy_(call.x)
    return call()
