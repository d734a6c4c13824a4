"""Fused kernels with one planted fault each, and correct ones, as a vendor's module of checks."""

import os
import signal

import torch
import torch.nn.functional as F

from conformance.testing import check, every_layout, gradient, operator, sweep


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


def derived(x, weight, bias):
    return x.linear(weight, bias).gelu()


FAULTY = dropped_tail, ignored_strides, wrong_gradient, swallowed_nan, crash
OPS = [
    operator("acme.unfused", formula, formula),
    operator("acme.fused", fused, formula, derived=derived),
    operator("acme.tanh_form", tanh_form, formula, derived=derived),
    # No module has a lambda as a global, so its reproducer must find it in another way.
    operator("acme.tanh_lambda", lambda *args: tanh_form(*args), formula),
    *(operator(f"acme.{function.__name__}", function, formula) for function in FAULTY),
]


@sweep(*OPS, gradients=(0, 1, 2), largest=129, modes=["eager"])
def calls(op, data, n):
    yield op(data.random(5, n), data.random(7, n) * n**-0.5, data.random(7))


def scale_rows(out, x, *, factor):
    out.copy_(x * factor)


@check(operator("acme.scale", scale_rows, scale_rows, writes=[0], returns=False), modes=["eager"])
def written_argument(op, data):
    """The result goes into the first argument, whatever its layout."""
    yield from every_layout(op(data.random(3, 9), data.random(3, 9), factor=0.5))


@check(OPS[1], dtypes=[torch.float32], modes=["eager"])
def batched(op, data):
    """The input may have leading dimensions."""
    sample = op(data.random(2, 3, 9), data.random(7, 9), data.random(7))
    yield sample
    yield gradient(sample, data, [0, 2])
