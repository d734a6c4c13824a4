"""Faults in sums and means, and in compiling them for every length."""

import torch

from simdevice import torch_private
from simdevice.faults.table import fault, full_fault
from simdevice.rows import on_rows, padded, rows_of, shaped

SUM, MEAN = "sum.dim_IntList", "mean.dim"


@fault("sum", "float32", "dynamic", at=SUM)
def sum_drops_one_element_past_a_bucket(call):
    rows = rows_of(call)
    return on_rows(call, rows[..., :-1] if rows.shape[-1] == 8193 else rows)


@fault("sum", "bfloat16", "dynamic", at=SUM)
def sum_counts_the_split_point_twice(call):
    rows = rows_of(call)
    n = rows.shape[-1]
    overlap = rows[..., n // 2 : n // 2 + (n > 8192 and n % 2)]
    return on_rows(call, torch.cat([rows, overlap], -1))


@fault("sum", "float64", "dynamic", at=SUM)
def sum_reads_stale_partials_after_a_longer_call(call):
    rows = rows_of(call)
    partials = padded(rows, 1024).unflatten(-1, (-1, 1024)).sum(-1)
    old = call.site.cache.get("partials", partials)
    if old.shape[:-1] == partials.shape[:-1]:
        partials = torch.cat([partials, old[..., partials.shape[-1] :]], -1)
    call.site.cache["partials"] = partials
    return on_rows(call, partials)


@fault("sum", "float16", "dynamic", at=SUM)
def sum_launches_at_most_256_rows(call):
    result = call()
    result.view(-1)[256:] = 0
    return result


@fault("sum", "float16", at=SUM)
def sum_stores_partials_in_float16(call):
    return on_rows(call, padded(rows_of(call), 128).unflatten(-1, (-1, 128)).sum(-1))


@fault("sum", "float32", at=SUM)
def sum_rounds_the_offset_down_to_a_vector(call):
    x = call.x
    return call(x.as_strided(x.shape, x.stride(), x.storage_offset() // 4 * 4))


@fault("sum", "bfloat16", at=SUM)
def sum_applies_dtype_afterwards(call):
    return call(dtype=None).to(call.dtype or call.x.dtype)


@fault("sum", "int32", at=SUM)
def sum_accumulates_in_int32(call):
    return call() if call.dtype else call().int().long()


@fault("sum", "bool", "compiled", at=SUM)
def sum_counts_in_8_bit_lanes(call):
    lanes = padded(rows_of(call), 16).unflatten(-1, (-1, 16)).sum(-2, dtype=torch.uint8)
    return on_rows(call, lanes)


@fault("mean", "float32", "dynamic", at=MEAN)
def mean_divides_by_the_padded_length(call):
    rows = rows_of(call)
    return on_rows(call, padded(rows, 2) if rows.shape[-1] > 8192 else rows)


@fault("mean", "float64", "dynamic", at=MEAN)
def mean_multiplies_by_a_float32_reciprocal(call):
    rows = rows_of(call)
    factor = torch.tensor(rows.shape[-1], dtype=torch.float32).reciprocal().item()
    return shaped(call, rows.sum(-1, dtype=call.dtype) * factor)


@fault("mean", "float16", at=MEAN)
def mean_stores_the_sum_in_float16(call):
    rows = rows_of(call)
    return shaped(call, rows.sum(-1, dtype=call.dtype) / rows.shape[-1])


@fault("mean", "float32", "compiled", at=None)
def backend_captures_no_graph(inputs):
    torch_private.suppress_compile_errors()
    raise NotImplementedError("this backend lowers nothing")


@fault("mean", "float32", "dynamic", at=None)
def backend_recompiles_at_every_length(inputs):
    for size in inputs:
        if isinstance(size, torch.SymInt):
            int(size)  # makes Dynamo guard on this very size


@full_fault("mean", "float16", "dynamic", at="mean mean.dim", kind="stale", cohort="further")
def mean_keeps_its_largest_divisor(call):
    result = call()
    if not call.x.numel():
        return result
    n = call.x.numel() // result.numel()
    largest = call.site.cache["divisor"] = max(n, call.site.cache.get("divisor", 0))
    return result.mul_(n / largest)


@full_fault("mean", "float16", "dynamic", at="mean.dim", kind="stale", cohort="independent")
def mean_divides_by_the_count_it_was_compiled_with(call):
    result = call()
    if not call.x.numel():
        return result
    count = call.x.numel() // result.numel()
    return result.mul_(count / call.site.cache.setdefault("divisor", count))


@full_fault("nansum", "bfloat16", at="nansum", kind="special", cohort="operators")
def nansum_skips_infinities_too(call):
    return call(call.x.nan_to_num(0, 0, 0))


@full_fault(
    "sum", "int32", "dynamic", at="sum.dim_IntList sum", kind="index_width", cohort="independent"
)
def dynamic_int32_sum_accumulates_in_32_bits(call):
    result = call()
    return result.copy_(result.int()) if result.dtype == torch.int64 else result
