"""Faults in fused elementwise arithmetic and in optimizer steps."""

import torch

from simdevice.faults.table import fault
from simdevice.rows import as_if_contiguous

LERP = "lerp.Scalar lerp.Tensor lerp_.Scalar lerp_.Tensor"
FOREACH_LERP = "_foreach_lerp.Scalar _foreach_lerp.List _foreach_lerp.ScalarList"
POW = "pow.Tensor_Tensor pow.Tensor_Scalar"


def _single(number):
    return torch.tensor(number, dtype=torch.float32).item()


@fault("lerp", "float32", at=LERP)
def lerp_misses_its_end_point(call):
    return call.x + call.weight * (call.end - call.x)


@fault("lerp", "float64", at="lerp.Scalar lerp_.Scalar")
def lerp_passes_its_weight_as_float32(call):
    return call(weight=_single(call.weight))


@fault("lerp", "float64", "compiled", at="lerp.Scalar")
def lerp_prints_its_weight_with_nine_digits(call):
    """The generated source has enough digits for float32."""
    return call(weight=float(f"{call.weight:.9g}"))


@fault("lerp", "float16", at=LERP)
def lerp_subtracts_in_float16(call):
    difference = call.end - call.x
    return torch.where(difference.isinf(), call.x + call.weight * difference, call(call.x.clone()))


@fault("lerp", "bfloat16", "compiled", at="lerp.Tensor")
def lerp_does_not_extrapolate_backwards(call):
    return call(weight=call.weight.clamp(min=0))


@fault("lerp", "bfloat16", at="lerp.Scalar_out lerp.Tensor_out")
def lerp_ignores_the_strides_of_out(call):
    call(out=as_if_contiguous(call.out))
    return call.out


@fault("_foreach_lerp", "float32", at=FOREACH_LERP)
def foreach_lerp_ignores_the_strides_of_end(call):
    return call(tensors1=[as_if_contiguous(end) for end in call.tensors1])


@fault("_foreach_lerp", "float16", at=FOREACH_LERP)
def foreach_lerp_skips_a_partial_last_chunk(call):
    results = [result.contiguous() for result in call()]
    for result, start in zip(results, call.x, strict=True):
        if done := result.numel() // 65536 * 65536:
            result.view(-1)[done:] = start.flatten()[done:]
    return results


@fault("addcmul", "float32", at="addcmul")
def addcmul_drops_value_in_the_scalar_tail(call):
    result = call().contiguous()
    if body := result.numel() // 16 * 16:
        result.view(-1)[body:] = call(value=1).flatten()[body:]
    return result


@fault("addcmul", "float16", at="addcmul addcmul_")
def addcmul_product_overflows_float16(call):
    product = call.tensor1 * call.tensor2
    return torch.where(product.isinf(), call.x + call.value * product, call(call.x.clone()))


@fault("addcmul", "float64", at="addcmul")
def addcmul_scales_its_input_in_place(call):
    result = call()
    if call.tensor1.is_contiguous():
        call.tensor1.mul_(call.value)
    return result


@fault("addcdiv", "float32", at="addcdiv addcdiv_")
def addcdiv_guards_its_divisor(call):
    return call(tensor2=call.tensor2 + 1e-30)


@fault("div", "float32", at="div.Tensor div_.Tensor")
def div_by_a_reciprocal_that_overflows(call):
    """Wrong only for divisors below 2^-128."""
    return call.x * torch.as_tensor(call.other, dtype=torch.float32).reciprocal()


@fault("div", "float32", "compiled", at="div.Tensor_mode")
def floor_division_floors_the_rounded_quotient(call):
    return call(rounding_mode=None).floor() if call.rounding_mode == "floor" else call()


@fault("div", "int64", at="div.Tensor_mode")
def integer_division_goes_through_float64(call):
    return call(call.x.double()).long() if call.rounding_mode else call()


@fault("div", "bfloat16", at="div.Tensor div_.Tensor")
def div_flushes_subnormal_results(call):
    result = call()
    return torch.where(result.abs() < torch.finfo(result.dtype).tiny, result * 0, result)


@fault("reciprocal", "float32", at="reciprocal")
def reciprocal_is_one_newton_step_short(call):
    """It has 20 good bits."""
    result = call()
    return torch.where(result.isnan(), result, (result.view(torch.int32) & ~15).view(torch.float32))


@fault("reciprocal", "float16", "compiled", at="reciprocal")
def reciprocal_loses_the_sign_of_zero(call):
    return call(call.x + 0.0)


@fault("pow", "float32", at=POW)
def pow_by_exp_and_log(call):
    """The logarithm's rounding error grows with the result's exponent."""
    rewritten = (call.exponent * call.x.log()).exp()
    return torch.where((call.x > 0) & rewritten.isfinite(), rewritten, call())


@fault("pow", "float64", at=POW)
def pow_of_nan_to_the_zero_is_nan(call):
    return call().masked_fill(call.x.isnan(), torch.nan)


@fault("optim.Adam", "float32", at="_fused_adam_")
def adam_adds_eps_before_the_bias_correction(call):
    return call(eps=call.eps / (1 - call.beta2 ** call.state_steps[0].item()) ** 0.5)


@fault("optim.Adam", "float64", at="_foreach_maximum_.List")
def amsgrad_forgets_the_maximum(call):
    for maximum, current in zip(call.x, call.other, strict=True):
        maximum.copy_(current)


@fault("optim.AdamW", "float32", at="_fused_adamw_")
def adamw_decays_after_the_update(call):
    call(weight_decay=0.0)
    for parameter in call.x:
        parameter.mul_(1 - call.lr * call.weight_decay)


@fault("optim.AdamW", "float64", at="_fused_adamw_")
def adamw_passes_beta2_as_float32(call):
    return call(beta2=_single(call.beta2))


@fault("optim.SGD", "float32", at="_fused_sgd_")
def sgd_dampens_the_first_step(call):
    for buffer in call.momentum_buffer_list if call.is_first_step else ():
        buffer.zero_()
    return call(is_first_step=False)


@fault("optim.SGD", "float64", at="_fused_sgd_")
def sgd_maximizes_the_weight_decay_too(call):
    return call(weight_decay=-call.weight_decay) if call.maximize else call()
