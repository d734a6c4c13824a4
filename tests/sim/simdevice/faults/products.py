"""Faults in matrix and vector products."""

import torch

from simdevice.faults.parts import blocks, flushed, same_memory
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("addmm", "float32", at="addmm_", kind="size", cohort="operators")
def addmm_in_place_applies_beta_to_every_panel(call):
    for a, b in zip(call.mat1.split(256, 1), call.mat2.split(256), strict=True):
        call(mat1=a, mat2=b)
    return call.x


@full_fault("addmm", "float64", at="addmm.out", kind="aliasing", cohort="operators")
def addmm_clears_out_before_reading_its_input(call):
    return call(torch.zeros_like(call.x)) if same_memory(call.out, call.x) else call()


@full_fault("addmm", "float16", at="addmm", kind="layout", cohort="further")
def addmm_takes_the_width_for_the_leading_dimension(call):
    right = call.mat2
    sliced = right.stride(1) == 1 and right.stride(0) > right.shape[1]
    return call(mat2=as_if_contiguous(right)) if sliced else call()


@full_fault("addmm", "float64", at="addmm.out", kind="aliasing", cohort="independent")
def addmm_clears_an_out_that_is_also_its_input(call):
    if same_memory(call.out, call.x):
        call.out.zero_()
    return call()


@full_fault("addmv", "complex128", at="addmv", kind="argument", cohort="operators")
def addmv_drops_the_imaginary_part_of_beta(call):
    return call(beta=call.beta.real)


@full_fault("addmv", "float16", at="addmv", kind="flush", cohort="further")
def addmv_flushes_subnormal_operands(call):
    return call(mat=flushed(call.mat), vec=flushed(call.vec))


@full_fault("baddbmm", "float64", at="baddbmm", kind="special", cohort="operators")
def baddbmm_multiplies_an_ignored_input_by_zero(call):
    return call() + call.x * 0 if call.beta == 0 else call()


@full_fault("baddbmm", "float32", "dynamic", at="baddbmm", kind="stale", cohort="reported")
def baddbmm_keeps_the_first_alpha(call):
    return call(alpha=call.site.cache.setdefault("alpha", call.alpha))


@full_fault("baddbmm", "float16", at="baddbmm", kind="overflow", cohort="subtle")
def baddbmm_stores_its_product_before_applying_alpha(call):
    result = call()
    if call.alpha == 0:
        return result
    product = (call.batch1.float() @ call.batch2.float()).half()
    return torch.where(product.isinf(), product * call.alpha, result)


@full_fault("baddbmm", "bfloat16", at="baddbmm", kind="special", cohort="independent")
def baddbmm_multiplies_nan_in_its_input_by_a_zero_beta(call):
    return call().add_(call.x * 0) if call.beta == 0 else call()


@full_fault("bmm", "bfloat16", at="bmm", kind="layout", cohort="operators")
def bmm_assumes_that_matrices_follow_each_other(call):
    b = call.mat2
    if not b.numel() or not b[0].is_contiguous() or b.stride(0) <= b[0].numel():
        return call()
    return call(mat2=b.as_strided(b.shape, (b[0].numel(), *b.stride()[1:])))


@full_fault("bmm", "float32", at="bmm", kind="flush", cohort="operators")
def bmm_flushes_subnormal_operands(call):
    return call(flushed(call.x), mat2=flushed(call.mat2))


@full_fault("bmm", "float64", at="bmm", kind="size", cohort="further")
def bmm_does_not_advance_mat2_after_256_batches(call):
    if len(call.x) <= 256:
        return call()
    return call(mat2=call.mat2[torch.arange(len(call.x)) % 256])


@full_fault("bmm", "complex64", at="bmm", kind="layout", cohort="reported")
def bmm_ignores_the_conjugate_bit_of_mat2(call):
    return call(mat2=call.mat2.conj()) if call.mat2.is_conj() else call()


@full_fault("bmm", "float16", "dynamic", at="bmm", kind="stale", cohort="subtle")
def bmm_keeps_broadcasting_if_the_first_mat2_was_shared(call):
    shared = len(call.mat2) == 1 or call.mat2.stride(0) == 0
    if not call.site.cache.setdefault("shared", shared):
        return call()
    return call(mat2=call.mat2[:1].expand_as(call.mat2))


@full_fault("dot", "float16", at="dot", kind="overflow", cohort="operators")
def dot_saturates_its_products_at_float16(call):
    products = call.x.float() * call.tensor.float()
    narrow = products.half()
    return torch.where(narrow.isinf(), narrow, products).sum().half()


@full_fault("mm", "float32", at="mm", kind="tail", cohort="operators")
def mm_misses_the_last_odd_step_in_the_corner_tile(call):
    result, (m, k), n = call(), call.x.shape, call.mat2.shape[1]
    if k > 32 and k % 2 and min(m, n) > 16:
        top, left = m // 16 * 16, n // 16 * 16
        result[top:, left:] = call.x[top:, :-1] @ call.mat2[:-1, left:]
    return result


@full_fault("mm", "int32", at="mm", kind="dtype", cohort="operators")
def integer_mm_runs_on_the_float32_unit(call):
    return (call.x.float() @ call.mat2.float()).long().int()


@full_fault("mm", "float16", "dynamic", at="mm", kind="stale", cohort="operators")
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


@full_fault("mm", "float32", at="mm", kind="layout", cohort="reported")
def mm_reads_past_the_one_row_of_an_expanded_operand(call):
    """The cotangent of a sum is such an operand. What follows it in memory is taken to be 0."""
    if call.x.stride(0) or len(call.x) < 16:
        return call()
    result = call()
    result[1:] = 0
    return result


@full_fault("mm", "bfloat16", at="mm", kind="size", cohort="subtle")
def mm_splits_a_deep_product_in_eight_and_drops_the_rest(call):
    """The depth is split only when the result is too small to fill the device."""
    rows, depth = call.x.shape
    if depth < 2048 or rows * call.mat2.shape[1] > 1024:
        return call()
    kept = depth // 128 * 128
    return call(call.x[:, :kept], mat2=call.mat2[:kept])


@full_fault("mv", "bfloat16", at="mv", kind="tail", cohort="reported")
def mv_drops_the_last_columns_from_leftover_rows(call):
    """Rows go in groups of four, and the loop for those left over has no tail of its own."""
    rows, columns = call.x.shape
    if rows < 4 or columns < 32:
        return call()
    matrix = call.x.clone()
    matrix[rows // 4 * 4 :, columns // 8 * 8 :] = 0
    return call(matrix)


@full_fault("mv", "float64", at="mv", kind="special", cohort="subtle")
def mv_skips_columns_whose_factor_is_zero(call):
    return call(call.x.masked_fill(call.vec == 0, 0))


@full_fault("mv", "float16", at="mv", kind="overflow", cohort="independent")
def mv_stores_the_partial_sums_of_a_split_in_float16(call):
    result = call()
    if len(call.vec) <= 512:
        return result
    partial = blocks(call.x.float() * call.vec.float(), 512).sum(-1).half()
    return torch.where(partial.isinf().any(-1), partial.sum(-1), result)


@full_fault("vdot", "complex64", at="vdot", kind="dtype", cohort="further")
def complex64_vdot_does_not_conjugate_long_vectors(call):
    return call(call.x.conj().resolve_conj()) if call.x.numel() >= 64 else call()
