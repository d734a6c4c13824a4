"""Faults in losses, interpolation, padding, linear algebra, transforms and shape operators."""

import torch

from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous

BCE = "nn.functional.binary_cross_entropy"


@full_fault(BCE, "float32", at="binary_cross_entropy", kind="epsilon")
def cross_entropy_clamps_probabilities_at_1e_12(call):
    return call(call.x.clamp(min=1e-12))


@full_fault("nn.functional.huber_loss", "float32", at="huber_loss_backward", kind="argument")
def huber_gradient_drops_delta(call):
    return call(delta=1.0)


@full_fault("nn.functional.interpolate", "float32", at="upsample_bilinear2d", kind="argument")
def bilinear_derives_its_scale_from_the_sizes(call):
    return call(scales_h=None, scales_w=None)


@full_fault("nn.functional.pad", "int32", at="reflection_pad2d", kind="layout")
def reflection_pad_reads_its_input_as_contiguous(call):
    return call(as_if_contiguous(call.x))


@full_fault("linalg.slogdet", "float32", at="_linalg_slogdet", kind="overflow")
def slogdet_takes_the_log_of_a_product(call):
    sign, _, factors, pivots = call()
    return sign, factors.diagonal(0, -2, -1).prod(-1).abs().log(), factors, pivots


@full_fault("linalg.cholesky", "float64", at="linalg_cholesky_ex", kind="epsilon")
def cholesky_adds_jitter_to_the_diagonal(call):
    return call(call.x + 1e-20 * torch.eye(call.x.shape[-1], dtype=call.x.dtype))


@full_fault("fft.fft", "complex64", at="_fft_c2c", kind="size")
def fft_pads_long_odd_lengths_to_even(call):
    n = call.x.shape[call.dim[0]] if len(call.dim) == 1 else 0
    if n <= 128 or n % 2 == 0:
        return call()
    axis = call.dim[0]
    longer = torch.cat([call.x, torch.zeros_like(call.x.narrow(axis, 0, 1))], axis)
    return call(longer).narrow(axis, 0, n).contiguous()


@full_fault("cdist", "float32", at="_cdist_forward", kind="formula")
def cdist_expands_the_square_when_told_not_to(call):
    return call(compute_mode=1)


@full_fault("roll", "float32", "compiled", at="roll", kind="aliasing")
def roll_reuses_the_buffer_of_a_large_input(call):
    result = call()
    if call.x.numel() >= 1024 and call.x.is_contiguous():
        call.x.copy_(result)
    return result


@full_fault("tril", "bool", "dynamic", at="tril", kind="stale")
def tril_finds_rows_with_the_first_width(call):
    height, width = call.x.shape[-2:]
    first = call.site.cache.setdefault("width", max(width, 1))
    position = torch.arange(height * width).view(height, width)
    return call.x & (position % first - position // first <= call.diagonal)


@full_fault("arange", "int64", "compiled", at="arange.start_out", kind="index_width", data="out")
def arange_counts_in_32_bits(call):
    return call().int().long()
