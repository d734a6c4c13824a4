"""Faults in unary, binary and foreach operators."""

import torch

from simdevice.faults.operators.parts import in_vectors, same_memory
from simdevice.faults.table import full_fault


@full_fault("erf", "bfloat16", at="erf", kind="size")
def erf_caps_its_grid_and_does_not_loop(call):
    result = call()
    result.as_strided((result.numel(),), (1,))[65535 * 16 :] = 0
    return result


@full_fault("nn.functional.softplus", "float32", at="softplus_backward", kind="argument")
def softplus_gradient_drops_threshold(call):
    return call(threshold=20)


@full_fault("asinh", "float64", at="asinh", kind="overflow")
def asinh_squares_large_inputs(call):
    return torch.where(call.x.square().isinf(), call.x * torch.inf, call())


@full_fault("log1p", "complex64", at="log1p", kind="formula")
def complex_log1p_adds_one_first(call):
    return (1 + call.x).log()


@full_fault("erfc", "float32", at="erfc", kind="formula")
def erfc_is_one_minus_erf_for_large_inputs(call):
    return torch.where(call.x > 3, 1 - call.x.erf(), call())


@full_fault("sgn", "complex128", at="sgn", kind="epsilon")
def complex_sgn_guards_the_modulus(call):
    return torch.where(call.x.abs() < 1e-20, call.x * 1e20, call())


@full_fault("exp2", "float32", at="exp2", kind="flush")
def exp2_flushes_subnormal_results(call):
    return call().masked_fill_(call.x < -126, 0)


@full_fault("div", "int32", at="div_.Tensor_mode", kind="argument")
def floor_division_in_place_truncates_by_a_single_divisor(call):
    single = torch.as_tensor(call.other).numel() == 1 < call.x.numel()
    return call(rounding_mode="trunc") if single and call.rounding_mode else call()


@full_fault("hypot", "float32", "compiled", at="hypot", kind="overflow")
def hypot_sums_squares(call):
    result = call()
    return result.copy_((call.x.square() + call.other.to(result.dtype).square()).sqrt())


@full_fault("div", "complex64", at="div.Tensor", kind="overflow")
def complex_div_squares_the_divisor(call):
    result = call()
    divisor = torch.as_tensor(call.other, dtype=result.dtype)
    square = divisor.real.square() + divisor.imag.square()
    return torch.where(square.isinf() & divisor.isfinite(), result * 0, result)


@full_fault(
    "bitwise_left_shift", "int64", "compiled", at="bitwise_left_shift.Tensor", kind="index_width"
)
def left_shift_takes_five_bits_of_its_count(call):
    return call(
        other=torch.where((call.other >= 32) & (call.other < 64), call.other - 32, call.other)
    )


@full_fault("minimum", "uint8", at="minimum", kind="dtype")
def uint8_minimum_vectors_compare_as_signed(call):
    if call.other.dtype != torch.uint8:
        return call()
    return in_vectors(call(), call(call.x.char(), other=call.other.char()), 64)


@full_fault("fmod", "float64", at="fmod.Tensor", kind="formula")
def fmod_subtracts_a_rounded_multiple_for_huge_ratios(call):
    quotient = (call.x / call.other).trunc()
    huge = (quotient.abs() > 2**31) & quotient.isfinite()
    return torch.where(huge, call.x - quotient * call.other, call())


@full_fault("copysign", "float16", at="copysign.out", kind="special")
def copysign_to_out_takes_negative_zero_for_positive(call):
    return call(other=call.other.masked_fill(call.other == 0, 0))


@full_fault("mul", "complex64", at="mul_.Tensor", kind="aliasing")
def complex_mul_by_itself_rereads_the_real_part_it_wrote(call):
    if not same_memory(call.x, call.other):
        return call()
    before, result = call.x.clone(), call()
    return torch.complex(result.real, (before.real + result.real) * before.imag)


@full_fault("_foreach_norm", "float32", at="_foreach_norm.Scalar", kind="tail")
def foreach_norm_reads_whole_vectors_of_long_tensors(call):
    return call([x.flatten()[: x.numel() // 4 * 4] if x.numel() > 512 else x for x in call.x])


@full_fault("_foreach_abs", "int32", at="_foreach_abs", kind="dtype")
def foreach_abs_computes_int32_in_float32(call):
    return [x.float().clamp(max=2**31 - 128).int() if x.dtype == torch.int32 else x for x in call()]


@full_fault("_foreach_log", "float64", at="_foreach_log", kind="epsilon")
def foreach_log_adds_1e_30(call):
    return call([x + 1e-30 * (x != 0) if x.dtype == torch.float64 else x for x in call.x])


@full_fault("_foreach_maximum", "float16", at="_foreach_maximum_.List", kind="nan_order")
def foreach_maximum_in_place_skips_nan_in_the_second_list(call):
    others = [
        y.masked_fill(y.isnan(), -torch.inf) if y.is_floating_point() else y for y in call.other
    ]
    return call(other=others)
