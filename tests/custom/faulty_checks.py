"""A vendor's module of checks, for the kernels with planted faults."""

import torch
from faulty_kernels import (
    crash,
    dropped_tail,
    formula,
    fused,
    ignored_strides,
    swallowed_nan,
    tanh_form,
    wrong_gradient,
)

from conformance.testing import check, every_layout, gradient, operator, sweep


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
