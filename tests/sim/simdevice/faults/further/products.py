"""Faults in matrix products, convolutions and pooling."""

import math

import torch

from simdevice.faults.operators.parts import flushed
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous

CONV2D = "nn.functional.conv2d"


@full_fault("addmm", "float16", at="addmm", kind="layout")
def addmm_takes_the_width_for_the_leading_dimension(call):
    right = call.mat2
    sliced = right.stride(1) == 1 and right.stride(0) > right.shape[1]
    return call(mat2=as_if_contiguous(right)) if sliced else call()


@full_fault("bmm", "float64", at="bmm", kind="size")
def bmm_does_not_advance_mat2_after_256_batches(call):
    if len(call.x) <= 256:
        return call()
    return call(mat2=call.mat2[torch.arange(len(call.x)) % 256])


@full_fault("vdot", "complex64", at="vdot", kind="dtype")
def complex64_vdot_does_not_conjugate_long_vectors(call):
    return call(call.x.conj().resolve_conj()) if call.x.numel() >= 64 else call()


@full_fault("addmv", "float16", at="addmv", kind="flush")
def addmv_flushes_subnormal_operands(call):
    return call(mat=flushed(call.mat), vec=flushed(call.vec))


@full_fault(CONV2D, "bfloat16", at="convolution", kind="tail")
def conv2d_adds_no_bias_to_a_partial_last_block_of_channels(call):
    if call.bias is None or call.transposed or call.x.dim() != 4 or len(call.bias) < 16:
        return call()
    bias = call.bias.clone()
    bias[len(bias) // 16 * 16 :] = 0
    return call(bias=bias)


@full_fault(CONV2D, "float16", at="convolution_backward", kind="flush")
def conv2d_gradient_flushes_subnormal_cotangents(call):
    return call(flushed(call.x))


@full_fault("nn.functional.avg_pool2d", "float64", at="avg_pool2d_backward", kind="layout")
def avg_pool_gradient_is_written_contiguous_into_channels_last(call):
    result = call()
    if result.dim() == 4 and result.is_contiguous(memory_format=torch.channels_last):
        result.as_strided((result.numel(),), (1,)).copy_(result.flatten().clone())
    return result


@full_fault("nn.functional.max_pool3d", "float32", at="max_pool3d_with_indices", kind="special")
def max_pool3d_starts_from_the_lowest_finite_number(call):
    values, indices = call()
    return values.masked_fill_(values == -math.inf, torch.finfo(values.dtype).min), indices
