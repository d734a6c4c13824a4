"""Faults in matrix and vector products."""

import torch

from simdevice.faults.operators.parts import flushed, same_memory
from simdevice.faults.table import full_fault


@full_fault("mm", "float32", at="mm", kind="tail")
def mm_misses_the_last_odd_step_in_the_corner_tile(call):
    result, (m, k), n = call(), call.x.shape, call.mat2.shape[1]
    if k > 32 and k % 2 and min(m, n) > 16:
        top, left = m // 16 * 16, n // 16 * 16
        result[top:, left:] = call.x[top:, :-1] @ call.mat2[:-1, left:]
    return result


@full_fault("mm", "int32", at="mm", kind="dtype")
def integer_mm_runs_on_the_float32_unit(call):
    return (call.x.float() @ call.mat2.float()).long().int()


@full_fault("mm", "float16", "dynamic", at="mm", kind="stale")
def mm_leaves_old_operands_in_its_packing_buffer(call):
    """What a longer call packed is read as padding, up to the next multiple of 16."""
    a, b = call.x, call.mat2
    old_a, old_b = call.site.cache.get("packed", (a, b))
    call.site.cache["packed"] = a.clone(), b.clone()
    rest = slice(a.shape[1], -(-a.shape[1] // 16) * 16)
    old_a, old_b = old_a[: len(a), rest], old_b[rest, : b.shape[1]]
    result = call()
    result[: len(old_a), : old_b.shape[1]] += old_a @ old_b
    return result


@full_fault("bmm", "bfloat16", at="bmm", kind="layout")
def bmm_assumes_that_matrices_follow_each_other(call):
    b = call.mat2
    if not b.numel() or not b[0].is_contiguous() or b.stride(0) <= b[0].numel():
        return call()
    return call(mat2=b.as_strided(b.shape, (b[0].numel(), *b.stride()[1:])))


@full_fault("bmm", "float32", at="bmm", kind="flush")
def bmm_flushes_subnormal_operands(call):
    return call(flushed(call.x), mat2=flushed(call.mat2))


@full_fault("baddbmm", "float64", at="baddbmm", kind="special")
def baddbmm_multiplies_an_ignored_input_by_zero(call):
    return call() + call.x * 0 if call.beta == 0 else call()


@full_fault("addmv", "complex128", at="addmv", kind="argument")
def addmv_drops_the_imaginary_part_of_beta(call):
    return call(beta=call.beta.real)


@full_fault("addmm", "float32", at="addmm_", kind="size")
def addmm_in_place_applies_beta_to_every_panel(call):
    for a, b in zip(call.mat1.split(256, 1), call.mat2.split(256), strict=True):
        call(mat1=a, mat2=b)
    return call.x


@full_fault("addmm", "float64", at="addmm.out", kind="aliasing")
def addmm_clears_out_before_reading_its_input(call):
    return call(torch.zeros_like(call.x)) if same_memory(call.out, call.x) else call()


@full_fault("dot", "float16", at="dot", kind="overflow")
def dot_saturates_its_products_at_float16(call):
    products = call.x.float() * call.tensor.float()
    narrow = products.half()
    return torch.where(narrow.isinf(), narrow, products).sum().half()
