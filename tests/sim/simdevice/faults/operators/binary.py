"""Faults in pointwise functions of several tensors."""

import torch

from simdevice.faults.operators.parts import flushed, in_vectors, same_memory
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


def _alike(call) -> bool:
    """Whether both operands are tensors of one dtype, so that no promotion is involved."""
    return isinstance(call.other, torch.Tensor) and call.other.dtype == call.x.dtype


@full_fault("add", "int16", at="add_.Tensor", kind="argument")
def add_in_place_drops_alpha_when_broadcasting(call):
    broadcast = _alike(call) and call.other.numel() < call.x.numel()
    return call(alpha=1) if broadcast else call()


@full_fault("sub", "float32", at="sub.out", kind="aliasing")
def sub_copies_to_out_before_reading_other(call):
    if same_memory(call.out, call.other) and call.out.shape == call.x.shape:
        call.out.copy_(call.x)
    return call()


@full_fault("mul", "int64", "dynamic", at="mul.Tensor", kind="index_width")
def mul_takes_the_low_halves_of_int64(call):
    if not _alike(call):
        return call()
    return call(call.x.int().long(), other=call.other.int().long())


@full_fault("eq", "int64", at="eq.Tensor", kind="index_width")
def eq_compares_int64_as_float64(call):
    return call(call.x.double(), other=call.other.double()) if _alike(call) else call()


@full_fault("remainder", "float32", "compiled", at="remainder.Tensor", kind="formula")
def remainder_subtracts_a_rounded_multiple(call):
    return call.x - (call.x / call.other).floor() * call.other


@full_fault("atan2", "float64", at="atan2", kind="special")
def atan2_finds_the_quadrant_by_comparing_with_zero(call):
    return call(call.x + 0.0)  # turns -0 into +0


@full_fault("logaddexp", "float16", at="logaddexp", kind="special")
def logaddexp_subtracts_equal_infinities(call):
    return call().masked_fill_(call.x.isinf() & (call.x == call.other), torch.nan)


@full_fault("maximum", "bfloat16", "compiled", at="maximum", kind="nan_order")
def maximum_vectors_lose_nan_in_the_first_operand(call):
    return in_vectors(call(), torch.where(call.x > call.other, call.x, call.other), 16)


@full_fault("gt", "bfloat16", at="gt.Tensor", kind="flush")
def gt_takes_subnormals_for_zero(call):
    return call(flushed(call.x), other=flushed(call.other)) if _alike(call) else call()


@full_fault("where", "int16", at="where.self", kind="layout", data="self")
def where_ignores_the_strides_of_its_condition(call):
    return call() if 0 in call.x.stride() else call(as_if_contiguous(call.x))


@full_fault(
    "bitwise_right_shift", "int8", "compiled", at="bitwise_right_shift.Tensor", kind="dtype"
)
def int8_vectors_shift_in_zeros(call):
    if not _alike(call):
        return call()
    return in_vectors(call(), call.x.view(torch.uint8) >> call.other.view(torch.uint8), 64)
