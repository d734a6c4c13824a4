"""Faults in the kernels that take lists of tensors."""

import torch

from simdevice.faults.table import full_fault


@full_fault("_foreach_add", "float32", at="_foreach_add.List", kind="size")
def foreach_add_drops_alpha_after_the_first_launch(call):
    if len(call.x) <= 48:
        return call()
    first = call(call.x[:48], other=call.other[:48])
    return [*first, *call(call.x[48:], other=call.other[48:], alpha=1)]


@full_fault("_foreach_mul", "bfloat16", at="_foreach_mul.ScalarList", kind="size")
def foreach_mul_skips_an_empty_tensor_but_not_its_scalar(call):
    scalars = iter(call.scalars)
    return call(scalars=[next(scalars) if x.numel() else 1 for x in call.x])


@full_fault("_foreach_neg", "float64", at="_foreach_neg_", kind="layout")
def foreach_neg_in_place_skips_tensors_with_gaps(call):
    def dense(x):
        return x.permute(sorted(range(x.dim()), key=x.stride, reverse=True)).is_contiguous()

    return call([x if dense(x) else x.clone() for x in call.x])


@full_fault("_foreach_max", "float16", at="_foreach_max", kind="tail")
def foreach_max_reads_unused_chunks_as_zero(call):
    """Every tensor gets as many partial results as the longest needs."""
    chunks = [-(-x.numel() // 1024) for x in call.x]
    most = max(chunks)
    return [top.clamp(min=0) if n < most else top for top, n in zip(call(), chunks, strict=True)]


@full_fault("_foreach_div", "float32", at="_foreach_div.List", kind="epsilon")
def foreach_div_guards_small_divisors(call):
    def guarded(y):
        if not y.is_floating_point():
            return y
        return torch.where(y == 0, y, y.abs().clamp(min=1e-20).copysign(y))

    return call(other=[guarded(y) for y in call.other])


@full_fault("_foreach_sqrt", "bfloat16", at="_foreach_sqrt", kind="aliasing")
def foreach_sqrt_writes_later_chunks_to_its_input_too(call):
    results = call()
    for x, result in zip(call.x, results, strict=True):
        if x.is_contiguous() and x.dtype == result.dtype:
            x.view(-1)[65536:] = result.reshape(-1)[65536:]
    return results
