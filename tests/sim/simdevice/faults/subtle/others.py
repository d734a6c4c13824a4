"""Faults in losses, padding and distances."""

import math

import torch

from simdevice.faults.table import full_fault

BCE = "nn.functional.binary_cross_entropy"


@full_fault("nn.functional.cross_entropy", "float32", at="cross_entropy_loss", kind="argument")
def cross_entropy_drops_smoothing_for_probability_targets(call):
    return call(label_smoothing=0.0) if call.target.is_floating_point() else call()


@full_fault(BCE, "float64", at="binary_cross_entropy_backward", kind="epsilon")
def binary_cross_entropy_gradient_guards_its_divisor_at_1e_7(call):
    divisor = (call.self * (1 - call.self)).clamp(min=1e-12)
    return call().mul_(divisor / divisor.clamp(min=1e-7))


@full_fault("nn.functional.cosine_similarity", "float32", at="cosine_similarity", kind="overflow")
def cosine_similarity_multiplies_squared_norms_before_the_root(call):
    left, right = torch.broadcast_tensors(call.x.detach(), call.x2.detach())
    product = left.square().sum(call.dim) * right.square().sum(call.dim)
    result = call()
    return result.masked_fill((product == math.inf) & result.isfinite(), 0)


@full_fault("nn.functional.pad", "float32", at="replication_pad1d", kind="index_width")
def replication_pad_has_16_bit_columns(call):
    if (n := call.x.shape[-1]) <= 65536:
        return call()
    return call(call.x[..., torch.arange(n) & 0xFFFF])
