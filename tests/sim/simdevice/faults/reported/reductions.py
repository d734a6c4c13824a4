"""Faults in reductions and scans."""

import torch

from simdevice.faults.operators.parts import flushed, length
from simdevice.faults.table import full_fault
from simdevice.rows import on_rows, rows_of


@full_fault("any", "complex64", at="any any.dim any.dims", kind="dtype")
def complex_any_tests_the_real_part_only(call):
    return call(call.x.real)


@full_fault("amax", "int32", "dynamic", at="amax", kind="stale")
def amax_stays_unmasked_if_the_first_length_was_a_multiple_of_16(call):
    rows = rows_of(call)
    n = rows.shape[-1]
    if not call.site.cache.setdefault("divisible", n % 16 == 0) or n < 16:
        return call()
    return on_rows(call, rows[..., : n // 16 * 16])


@full_fault("argmax", "int32", at="argmax", kind="ties")
def argmax_of_a_transposed_matrix_takes_the_first_tie_in_memory(call):
    if call.dim is not None or call.x.dim() != 2 or not call.x.mT.is_contiguous():
        return call()
    rows, columns = call.x.shape
    index = call(call.x.mT)
    return index % rows * columns + index // rows


@full_fault("max", "bool", at="max.dim", kind="ties")
def bool_max_takes_the_last_true_of_a_warp(call):
    """It counts the leading zeros of a ballot of 32 lanes, where it should the trailing ones."""
    if (n := length(call)) < 32:
        return call()
    first = call(keepdim=True)[1]
    lanes = torch.arange(n).view(-1, *[1] * (call.x.dim() - 1 - call.dim % call.x.dim()))
    voters = call.x & (lanes // 32 == first // 32)
    return call()[0], (lanes * voters).amax(call.dim, keepdim=call.keepdim)


@full_fault("cumprod", "float64", at="cumprod", kind="tail")
def cumprod_down_columns_copies_a_partial_last_tile(call):
    result = call()
    if length(call) and call.dim % call.x.dim() < call.x.dim() - 1 and call.x.shape[-1] > 128:
        start = call.x.shape[-1] // 128 * 128
        result[..., start:] = call.x[..., start:]
    return result


@full_fault("cumsum", "int16", at="cumsum", kind="dtype")
def int16_cumsum_widens_after_it_has_summed(call):
    return call() if call.dtype else call(dtype=torch.int16).long()


@full_fault("cumprod", "float32", at="cumprod", kind="flush")
def cumprod_stays_at_zero_after_a_subnormal_product(call):
    result = call()
    if not length(call) or result.dtype != torch.float32:
        return result
    lost = (flushed(result) == 0).cumsum(call.dim) > 0
    return torch.where(lost, result * 0, result)
