"""Faults in reductions other than sums, moments and extremes."""

import math

from simdevice.faults.parts import flushed, length
from simdevice.faults.table import full_fault
from simdevice.rows import on_rows, padded, rows_of, shaped


@full_fault("all", "uint8", at="all.dim all.dims", kind="dtype", cohort="operators")
def all_ands_the_bits_of_two_vectors(call):
    rows = rows_of(call)
    if rows.shape[-1] < 64 or call.dim == []:
        return call()
    rows[..., :32] &= rows[..., 32:64]
    return shaped(call, rows.all(-1))


@full_fault("all", "bool", at="all.dim", kind="tail", cohort="subtle")
def all_down_long_columns_skips_the_leftover_rows(call):
    if (n := length(call)) <= 64 or call.x.stride(call.dim) == 1:
        return call()
    return call(call.x.narrow(call.dim, 0, n // 4 * 4))


@full_fault("any", "bool", "compiled", at="any.dim any.dims", kind="tail", cohort="operators")
def any_reads_whole_words_of_long_rows(call):
    rows = rows_of(call)
    n = rows.shape[-1]
    return shaped(call, rows[..., : n // 8 * 8].any(-1)) if n > 64 and call.dim != [] else call()


@full_fault("any", "complex64", at="any any.dim any.dims", kind="dtype", cohort="reported")
def complex_any_tests_the_real_part_only(call):
    return call(call.x.real)


@full_fault(
    "count_nonzero", "float32", at="count_nonzero.dim_IntList", kind="flush", cohort="operators"
)
def count_nonzero_misses_subnormals(call):
    return call(flushed(call.x))


@full_fault(
    "count_nonzero", "bfloat16", at="count_nonzero.dim_IntList", kind="flush", cohort="independent"
)
def count_nonzero_leaves_out_subnormals(call):
    return call(flushed(call.x))


@full_fault("logsumexp", "float32", at="logsumexp", kind="special", cohort="operators")
def logsumexp_subtracts_an_infinite_maximum(call):
    result = call()
    return result.masked_fill_(result.isinf(), math.nan) if call.x.numel() else result


@full_fault("logsumexp", "float64", at="logsumexp", kind="tail", cohort="further")
def logsumexp_pads_long_rows_with_zeros(call):
    if not call.x.dim() or [d % call.x.dim() for d in call.dim] != [call.x.dim() - 1]:
        return call()
    return call(padded(call.x, 8)) if call.x.shape[-1] > 128 else call()


@full_fault("prod", "float64", at="prod.dim_int", kind="tail", cohort="operators")
def prod_misses_a_lone_tail_element(call):
    rows = rows_of(call)
    n = rows.shape[-1]
    return on_rows(call, rows[..., :-1]) if n > 1 and n % 128 == 1 else call()
