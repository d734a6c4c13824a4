"""Faults in the kernels that take lists of tensors."""

import math

import torch

from simdevice.faults.parts import flushed
from simdevice.faults.table import full_fault


@full_fault("_foreach_abs", "int32", at="_foreach_abs", kind="dtype", cohort="further")
def foreach_abs_computes_int32_in_float32(call):
    return [x.float().clamp(max=2**31 - 128).int() if x.dtype == torch.int32 else x for x in call()]


@full_fault("_foreach_add", "float32", at="_foreach_add.List", kind="size", cohort="operators")
def foreach_add_drops_alpha_after_the_first_launch(call):
    if len(call.x) <= 48:
        return call()
    first = call(call.x[:48], other=call.other[:48])
    return [*first, *call(call.x[48:], other=call.other[48:], alpha=1)]


@full_fault("_foreach_add", "float16", at="_foreach_add_.Scalar", kind="tail", cohort="subtle")
def foreach_add_in_place_leaves_the_tail_of_unaligned_tensors(call):
    def reached(x):
        unaligned = x.storage_offset() % 4 and x.is_contiguous() and x.numel() > 4
        return x.view(-1)[: x.numel() // 4 * 4] if unaligned else x

    return call([reached(x) for x in call.x])


@full_fault(
    "_foreach_add",
    "float32",
    at="_foreach_add.List _foreach_add_.List",
    kind="aliasing",
    cohort="independent",
)
def foreach_add_leaves_its_second_list_scaled_by_alpha(call):
    result = call()
    for other in call.other if call.alpha != 1 else ():
        if other.dtype == call.element_type and other.is_contiguous():
            other.mul_(call.alpha)
    return result


@full_fault(
    "_foreach_addcmul", "float32", at="_foreach_addcmul.Scalar", kind="flush", cohort="reported"
)
def foreach_addcmul_flushes_subnormal_results(call):
    return [flushed(x) if x.dtype == torch.float32 else x for x in call()]


@full_fault("_foreach_div", "float32", at="_foreach_div.List", kind="epsilon", cohort="operators")
def foreach_div_guards_small_divisors(call):
    def guarded(y):
        if not y.is_floating_point():
            return y
        return torch.where(y == 0, y, y.abs().clamp(min=1e-20).copysign(y))

    return call(other=[guarded(y) for y in call.other])


@full_fault("_foreach_log", "float64", at="_foreach_log", kind="epsilon", cohort="further")
def foreach_log_adds_1e_30(call):
    return call([x + 1e-30 * (x != 0) if x.dtype == torch.float64 else x for x in call.x])


@full_fault("_foreach_max", "float16", at="_foreach_max", kind="tail", cohort="operators")
def foreach_max_reads_unused_chunks_as_zero(call):
    """Every tensor gets as many partial results as the longest needs."""
    chunks = [-(-x.numel() // 1024) for x in call.x]
    most = max(chunks)
    return [top.clamp(min=0) if n < most else top for top, n in zip(call(), chunks, strict=True)]


@full_fault("_foreach_max", "float64", at="_foreach_max", kind="tail", cohort="independent")
def foreach_max_fills_a_partial_vector_with_zeros(call):
    return [
        largest.clamp(min=0) if x.numel() % 4 else largest
        for x, largest in zip(call.x, call(), strict=True)
    ]


@full_fault(
    "_foreach_maximum", "float16", at="_foreach_maximum_.List", kind="nan_order", cohort="further"
)
def foreach_maximum_in_place_skips_nan_in_the_second_list(call):
    others = [
        y.masked_fill(y.isnan(), -torch.inf) if y.is_floating_point() else y for y in call.other
    ]
    return call(other=others)


@full_fault(
    "_foreach_mul", "bfloat16", at="_foreach_mul.ScalarList", kind="size", cohort="operators"
)
def foreach_mul_skips_an_empty_tensor_but_not_its_scalar(call):
    scalars = iter(call.scalars)
    return call(scalars=[next(scalars) if x.numel() else 1 for x in call.x])


@full_fault("_foreach_mul", "float64", at="_foreach_mul_.Scalar", kind="dtype", cohort="reported")
def foreach_mul_in_place_passes_its_scalar_as_float32(call):
    if not isinstance(call.scalar, float):
        return call()
    return call(scalar=torch.tensor(call.scalar, dtype=torch.float32).item())


@full_fault("_foreach_mul", "float16", at="_foreach_mul.Scalar", kind="flush", cohort="independent")
def foreach_mul_by_a_scalar_flushes_subnormal_products(call):
    return [flushed(x) if x.is_floating_point() else x for x in call()]


@full_fault("_foreach_neg", "float64", at="_foreach_neg_", kind="layout", cohort="operators")
def foreach_neg_in_place_skips_tensors_with_gaps(call):
    def dense(x):
        return x.permute(sorted(range(x.dim()), key=x.stride, reverse=True)).is_contiguous()

    return call([x if dense(x) else x.clone() for x in call.x])


@full_fault("_foreach_norm", "float32", at="_foreach_norm.Scalar", kind="tail", cohort="further")
def foreach_norm_reads_whole_vectors_of_long_tensors(call):
    return call([x.flatten()[: x.numel() // 4 * 4] if x.numel() > 512 else x for x in call.x])


@full_fault("_foreach_norm", "float64", at="_foreach_norm.Scalar", kind="argument", cohort="subtle")
def foreach_norm_takes_other_positive_orders_for_2(call):
    return call(ord=2) if 0 < call.ord < math.inf and call.ord != 1 else call()


@full_fault("_foreach_sqrt", "bfloat16", at="_foreach_sqrt", kind="aliasing", cohort="operators")
def foreach_sqrt_writes_later_chunks_to_its_input_too(call):
    results = call()
    for x, result in zip(call.x, results, strict=True):
        if x.is_contiguous() and x.dtype == result.dtype:
            x.view(-1)[65536:] = result.reshape(-1)[65536:]
    return results
