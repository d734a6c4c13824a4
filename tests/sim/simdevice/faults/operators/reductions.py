"""Faults in the reductions that the core level leaves out."""

import math

import torch

from simdevice.faults.operators.parts import flushed
from simdevice.faults.table import full_fault
from simdevice.rows import on_rows, rows_of, shaped


@full_fault("prod", "float64", at="prod.dim_int", kind="tail")
def prod_misses_a_lone_tail_element(call):
    rows = rows_of(call)
    n = rows.shape[-1]
    return on_rows(call, rows[..., :-1]) if n > 1 and n % 128 == 1 else call()


@full_fault("any", "bool", "compiled", at="any.dim any.dims", kind="tail")
def any_reads_whole_words_of_long_rows(call):
    rows = rows_of(call)
    n = rows.shape[-1]
    return shaped(call, rows[..., : n // 8 * 8].any(-1)) if n > 64 and call.dim != [] else call()


@full_fault("all", "uint8", at="all.dim all.dims", kind="dtype")
def all_ands_the_bits_of_two_vectors(call):
    rows = rows_of(call)
    if rows.shape[-1] < 64 or call.dim == []:
        return call()
    rows[..., :32] &= rows[..., 32:64]
    return shaped(call, rows.all(-1))


@full_fault("logsumexp", "float32", at="logsumexp", kind="special")
def logsumexp_subtracts_an_infinite_maximum(call):
    result = call()
    return result.masked_fill_(result.isinf(), math.nan) if call.x.numel() else result


@full_fault("nansum", "bfloat16", at="nansum", kind="special")
def nansum_skips_infinities_too(call):
    return call(call.x.nan_to_num(0, 0, 0))


@full_fault("count_nonzero", "float32", at="count_nonzero.dim_IntList", kind="flush")
def count_nonzero_misses_subnormals(call):
    return call(flushed(call.x))


@full_fault("aminmax", "float64", at="aminmax", kind="nan_order")
def aminmax_loses_nan_from_later_blocks(call):
    rows = rows_of(call)
    if rows.shape[-1] <= 4096:
        return call()
    rows[..., 4096:] = torch.where(rows[..., 4096:].isnan(), rows[..., :1], rows[..., 4096:])
    return on_rows(call, rows)
