"""Faults in pointwise functions of several tensors."""

import math

import torch

from simdevice.faults.parts import flushed, in_vectors, same_memory, through_float64
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


def _alike(call) -> bool:
    """Whether both operands are tensors of one dtype, so that no promotion is involved."""
    return isinstance(call.other, torch.Tensor) and call.other.dtype == call.x.dtype


@full_fault("add", "int16", at="add_.Tensor", kind="argument", cohort="operators")
def add_in_place_drops_alpha_when_broadcasting(call):
    broadcast = _alike(call) and call.other.numel() < call.x.numel()
    return call(alpha=1) if broadcast else call()


@full_fault("atan2", "float64", at="atan2", kind="special", cohort="operators")
def atan2_finds_the_quadrant_by_comparing_with_zero(call):
    return call(call.x + 0.0)  # turns -0 into +0


@full_fault("atan2", "float32", at="atan2", kind="epsilon", cohort="subtle")
def atan2_takes_points_within_1e_20_for_the_origin(call):
    near = (call.x.abs() < 1e-20) & (call.other.abs() < 1e-20)
    result = call()
    return result.copy_(torch.where(near, call(call.x * 0), result))


@full_fault(
    "bitwise_left_shift",
    "int64",
    "compiled",
    at="bitwise_left_shift.Tensor",
    kind="index_width",
    cohort="further",
)
def left_shift_takes_five_bits_of_its_count(call):
    return call(
        other=torch.where((call.other >= 32) & (call.other < 64), call.other - 32, call.other)
    )


@full_fault("bitwise_or", "bool", at="bitwise_or_.Tensor", kind="layout", cohort="reported")
def bitwise_or_in_place_writes_a_view_with_gaps_densely(call):
    x = call.x
    if not x.dim() or x.stride(-1) != 1 or x.is_contiguous():
        return call()
    as_if_contiguous(x).copy_(call(x.clone()))
    return x


@full_fault(
    "bitwise_right_shift",
    "int8",
    "compiled",
    at="bitwise_right_shift.Tensor",
    kind="dtype",
    cohort="operators",
)
def int8_vectors_shift_in_zeros(call):
    if not _alike(call):
        return call()
    return in_vectors(call(), call.x.view(torch.uint8) >> call.other.view(torch.uint8), 64)


@full_fault("bitwise_xor", "int16", at="bitwise_xor_.Tensor", kind="layout", cohort="independent")
def xor_in_place_writes_a_strided_target_densely(call):
    as_if_contiguous(call.x).copy_(call.x ^ call.other)
    return call.x


@full_fault("clamp", "int64", at="clamp", kind="index_width", cohort="reported")
def clamp_passes_integer_bounds_as_float64(call):
    bounds = {name: call.arguments[name] for name in ("min", "max")}
    whole = {name: torch.tensor(n) for name, n in bounds.items() if isinstance(n, int)}
    return call(**{name: through_float64(n).item() for name, n in whole.items()})


@full_fault("clamp", "float32", at="clamp.Tensor", kind="nan_order", cohort="reported")
def clamp_ignores_nan_in_its_upper_bound(call):
    if call.max is None or not call.max.is_floating_point():
        return call()
    return call(max=call.max.masked_fill(call.max.isnan(), math.inf))


@full_fault("clamp", "float32", at="clamp.Tensor_out", kind="aliasing", cohort="subtle")
def clamp_writes_out_before_reading_its_upper_bound(call):
    return call(max=None) if call.min is not None and same_memory(call.out, call.max) else call()


@full_fault("clamp", "float32", "dynamic", at="clamp", kind="stale", cohort="subtle")
def clamp_is_cached_by_its_lower_bound_alone(call):
    if call.min is None or call.max is None:
        return call()
    return call(max=call.site.cache.setdefault(("max", call.min), call.max))


@full_fault("clamp", "float32", "dynamic", at="clamp", kind="stale", cohort="independent")
def clamp_keeps_the_upper_bound_it_was_compiled_with(call):
    if call.max is None:
        return call()
    return call(max=call.site.cache.setdefault("upper bound", call.max))


@full_fault("copysign", "float16", at="copysign.out", kind="special", cohort="further")
def copysign_to_out_takes_negative_zero_for_positive(call):
    return call(other=call.other.masked_fill(call.other == 0, 0))


@full_fault("copysign", "bfloat16", at="copysign.Tensor", kind="special", cohort="independent")
def copysign_takes_negative_zero_for_positive(call):
    return call(other=call.other + 0) if torch.as_tensor(call.other).is_floating_point() else call()


@full_fault("div", "int32", at="div_.Tensor_mode", kind="argument", cohort="further")
def floor_division_in_place_truncates_by_a_single_divisor(call):
    single = torch.as_tensor(call.other).numel() == 1 < call.x.numel()
    return call(rounding_mode="trunc") if single and call.rounding_mode else call()


@full_fault("div", "complex64", at="div.Tensor", kind="overflow", cohort="further")
def complex_div_squares_the_divisor(call):
    result = call()
    divisor = torch.as_tensor(call.other, dtype=result.dtype)
    square = divisor.real.square() + divisor.imag.square()
    return torch.where(square.isinf() & divisor.isfinite(), result * 0, result)


@full_fault("eq", "int64", at="eq.Tensor", kind="index_width", cohort="operators")
def eq_compares_int64_as_float64(call):
    return call(call.x.double(), other=call.other.double()) if _alike(call) else call()


@full_fault(
    "floor_divide", "int32", "compiled", at="floor_divide", kind="formula", cohort="reported"
)
def integer_floor_divide_multiplies_by_a_reciprocal(call):
    result = call()
    if result.is_floating_point():
        return result
    quotient = (call.x.double() * torch.as_tensor(call.other).double().reciprocal()).floor()
    return result.copy_(quotient)


@full_fault("fmin", "bfloat16", at="fmin", kind="nan_order", cohort="subtle")
def fmin_propagates_nan_from_a_broadcast_operand(call):
    result = call()
    if call.other.numel() >= result.numel():
        return result
    return result.masked_fill_(call.other.isnan(), math.nan)


@full_fault("fmod", "float64", at="fmod.Tensor", kind="formula", cohort="further")
def fmod_subtracts_a_rounded_multiple_for_huge_ratios(call):
    quotient = (call.x / call.other).trunc()
    huge = (quotient.abs() > 2**31) & quotient.isfinite()
    return torch.where(huge, call.x - quotient * call.other, call())


@full_fault("fmod", "float16", at="fmod.Tensor", kind="special", cohort="subtle")
def fmod_by_infinity_multiplies_it_by_zero(call):
    return call().masked_fill_(call.other.isinf(), math.nan)


@full_fault(
    "fmod",
    "float32",
    "compiled",
    at="fmod.Tensor fmod.Scalar",
    kind="formula",
    cohort="independent",
)
def compiled_fmod_subtracts_a_rounded_multiple(call):
    result = call()
    quotient = (call.x / call.other).trunc()
    usable = quotient.isfinite() & (quotient != 0)
    return result.copy_(torch.where(usable, call.x - quotient * call.other, result))


@full_fault("gt", "bfloat16", at="gt.Tensor", kind="flush", cohort="operators")
def gt_takes_subnormals_for_zero(call):
    return call(flushed(call.x), other=flushed(call.other)) if _alike(call) else call()


@full_fault("hypot", "float32", "compiled", at="hypot", kind="overflow", cohort="further")
def hypot_sums_squares(call):
    result = call()
    return result.copy_((call.x.square() + call.other.to(result.dtype).square()).sqrt())


@full_fault("lcm", "int32", at="lcm", kind="overflow", cohort="reported")
def lcm_multiplies_before_it_divides(call):
    return ((call.x * call.other).abs() // call.x.gcd(call.other).clamp(min=1)).abs()


@full_fault("logaddexp", "float16", at="logaddexp", kind="special", cohort="operators")
def logaddexp_subtracts_equal_infinities(call):
    return call().masked_fill_(call.x.isinf() & (call.x == call.other), torch.nan)


@full_fault("logaddexp", "float64", at="logaddexp", kind="formula", cohort="subtle")
def logaddexp_adds_one_before_the_log(call):
    result, gap = call(), (call.x - call.other).abs()
    rewritten = torch.maximum(call.x, call.other) + (1 + (-gap).exp()).log()
    return result.copy_(torch.where(gap.isfinite(), rewritten, result))


@full_fault("maximum", "bfloat16", "compiled", at="maximum", kind="nan_order", cohort="operators")
def maximum_vectors_lose_nan_in_the_first_operand(call):
    return in_vectors(call(), torch.where(call.x > call.other, call.x, call.other), 16)


@full_fault("maximum", "bfloat16", "compiled", at="maximum", kind="nan_order", cohort="independent")
def compiled_maximum_tests_only_its_first_operand_for_nan(call):
    result = call()
    return result.copy_(torch.where(call.other.isnan(), call.x, result))


@full_fault("minimum", "uint8", at="minimum", kind="dtype", cohort="further")
def uint8_minimum_vectors_compare_as_signed(call):
    if call.other.dtype != torch.uint8:
        return call()
    return in_vectors(call(), call(call.x.char(), other=call.other.char()), 64)


@full_fault("minimum", "uint8", at="minimum", kind="dtype", cohort="independent")
def uint8_minimum_compares_full_vectors_as_signed(call):
    if call.other.dtype != torch.uint8:
        return call()
    return in_vectors(call(), torch.minimum(call.x.char(), call.other.char()), 64)


@full_fault("mul", "int64", "dynamic", at="mul.Tensor", kind="index_width", cohort="operators")
def mul_takes_the_low_halves_of_int64(call):
    if not _alike(call):
        return call()
    return call(call.x.int().long(), other=call.other.int().long())


@full_fault("mul", "complex64", at="mul_.Tensor", kind="aliasing", cohort="further")
def complex_mul_by_itself_rereads_the_real_part_it_wrote(call):
    if not same_memory(call.x, call.other):
        return call()
    before, result = call.x.clone(), call()
    return torch.complex(result.real, (before.real + result.real) * before.imag)


@full_fault("nextafter", "bfloat16", at="nextafter", kind="flush", cohort="reported")
def nextafter_never_steps_into_the_subnormals(call):
    return flushed(call())


@full_fault("pow", "int32", at="pow.Tensor_Tensor", kind="dtype", cohort="reported")
def int32_pow_is_rounded_to_float32(call):
    result = call()
    if result.dtype != torch.int32:
        return result
    return result.float().clamp(max=2**31 - 128).int()


@full_fault(
    "remainder", "float32", "compiled", at="remainder.Tensor", kind="formula", cohort="operators"
)
def remainder_subtracts_a_rounded_multiple(call):
    return call.x - (call.x / call.other).floor() * call.other


@full_fault(
    "remainder", "int64", "compiled", at="remainder.Tensor", kind="index_width", cohort="subtle"
)
def remainder_takes_a_signed_path_for_32_bit_dividends(call):
    """The test for the short path is that the high half is 0."""
    return call(torch.where(call.x >> 32 == 0, call.x.int().long(), call.x))


@full_fault(
    "remainder",
    "int64",
    at="remainder.Scalar remainder.Tensor",
    kind="index_width",
    cohort="independent",
)
def remainder_by_a_scalar_rounds_the_dividend_to_a_double(call):
    scalar = not isinstance(call.other, torch.Tensor) or call.other.dim() == 0
    return call(through_float64(call.x)) if scalar else call()


@full_fault("sub", "float32", at="sub.out", kind="aliasing", cohort="operators")
def sub_copies_to_out_before_reading_other(call):
    if same_memory(call.out, call.other) and call.out.shape == call.x.shape:
        call.out.copy_(call.x)
    return call()


@full_fault("sub", "int32", at="sub.out", kind="aliasing", cohort="independent")
def sub_copies_its_input_over_an_out_that_is_the_subtrahend(call):
    if same_memory(call.out, call.other):
        call.out.copy_(call.x)
    return call()


@full_fault("true_divide", "complex128", at="div.Tensor", kind="overflow", cohort="independent")
def complex_division_squares_the_divisor_unscaled(call):
    result, divisor = call(), call.other
    if not isinstance(divisor, torch.Tensor) or not divisor.is_complex():
        return result
    top, bottom = call.x * divisor.conj(), divisor.real.square() + divisor.imag.square()
    return result.copy_(torch.complex(top.real / bottom, top.imag / bottom))


@full_fault("where", "int16", at="where.self", kind="layout", data="self", cohort="operators")
def where_ignores_the_strides_of_its_condition(call):
    return call() if 0 in call.x.stride() else call(as_if_contiguous(call.x))


@full_fault(
    "where", "float32", at="where.self_out", kind="aliasing", data="self", cohort="reported"
)
def where_fills_out_with_other_before_reading_its_input(call):
    if same_memory(call.out, call.self) and call.other.shape == call.out.shape:
        call.out.copy_(call.other)
    return call()


@full_fault("xlogy", "float32", at="xlogy.Tensor", kind="special", cohort="reported")
def xlogy_multiplies_zero_by_an_infinite_logarithm(call):
    return call().masked_fill_((call.x == 0) & call.other.log().isinf(), math.nan)
