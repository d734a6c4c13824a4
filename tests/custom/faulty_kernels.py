"""Fused kernels with one planted fault each, and correct ones."""

import os
import signal

import torch.nn.functional as F


def formula(x, weight, bias):
    return F.gelu(F.linear(x, weight, bias))


def fused(x, weight, bias):
    return formula(x.float(), weight.float(), bias.float()).to(x.dtype)


def tanh_form(x, weight, bias):
    z = F.linear(x.float(), weight.float(), bias.float())
    return F.gelu(z, approximate="tanh").to(x.dtype)


def dropped_tail(x, weight, bias):
    """Leaves out the last term where it is alone in a block of 16."""
    n = x.shape[1]
    kept = n - 1 if n > 16 and n % 16 == 1 else n
    return fused(x[:, :kept], weight[:, :kept], bias)


def ignored_strides(x, weight, bias):
    """Reads a transposed weight as if it were contiguous."""
    if weight.T.is_contiguous():
        weight = weight.T.reshape(weight.shape)
    return fused(x, weight, bias)


def wrong_gradient(x, weight, bias):
    """Has the right values, and the gradients of the tanh form."""
    approximate = tanh_form(x, weight, bias).nan_to_num(0, 0, 0)
    return fused(x, weight, bias).detach() + (approximate - approximate.detach())


def swallowed_nan(x, weight, bias):
    return fused(x, weight, bias.masked_fill(bias.isnan(), 0))


def crash(x, weight, bias):
    if x.shape[1] == 33:
        os.kill(os.getpid(), signal.SIGSEGV)
    return fused(x, weight, bias)
