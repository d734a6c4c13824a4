"""Checks of one step of Adam, AdamW and SGD, in their plain, foreach and fused forms."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam as torch_adam
from torch.optim.sgd import sgd as torch_sgd

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.numerics.dtypes import FLOAT16, FLOAT32
from conformance.numerics.layouts import OFFSET, TRANSPOSED
from conformance.numerics.operand import Operand
from conformance.numerics.references import optimizers
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import FEW, ONE
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import laid_out


def adam(*tensors: Any, **options: Any) -> None:
    # As torch.optim does under torch.compile, where a step count cannot be read on the host.
    options["capturable"] = torch.compiler.is_compiling()
    torch_adam(*tensors, **options)


def adamw(*tensors: Any, **options: Any) -> None:
    adam(*tensors, decoupled_weight_decay=True, **options)


# The arguments that a step writes: params, exp_avgs, exp_avg_sqs, max_exp_avg_sqs, state_steps.
_ADAM_STATE = (0, 2, 3, 4, 5)
_adamw = partial(optimizers.adam, decoupled=True)
ADAM = Operator("optim.Adam", adam, optimizers.adam, writes=_ADAM_STATE, returns=False)
ADAMW = Operator("optim.AdamW", adamw, _adamw, writes=_ADAM_STATE, returns=False)
SGD = Operator("optim.SGD", torch_sgd, optimizers.sgd, writes=(0, 2), returns=False)
OPS = (ADAM, ADAMW, SGD)

# The learning rate makes a step large compared with the parameters, so that even bfloat16 shows a
# wrong one. Each optimizer's first setting changes most options, and is the one that is compiled.
_ADAM = {"lr": 0.5, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
_ADAM |= {"amsgrad": False, "maximize": False}
_SGD = {"lr": 0.5, "momentum": 0, "dampening": 0, "weight_decay": 0}
_SGD |= {"nesterov": False, "maximize": False}
ADAM_SETTINGS = (
    _ADAM | {"beta1": 0.4, "beta2": 0.8, "eps": 0.25, "weight_decay": 0.3, "amsgrad": True},
    _ADAM | {"beta1": 0.7, "weight_decay": 0.3, "maximize": True},
    _ADAM,
)
SGD_SETTINGS = (
    _SGD | {"momentum": 0.7, "dampening": 0.2, "weight_decay": 0.3, "maximize": True},
    _SGD | {"momentum": 0.9, "weight_decay": 0.3, "nesterov": True},
    _SGD,
)


def step(
    op: Operator,
    data: InputGenerator,
    shapes: list[tuple[int, ...]],
    options: dict[str, Any],
    scale: float = 1,
) -> Sample:
    """Return one step from a mid-training state, with gradients of about that scale."""
    params = [data.random(*shape) * 0.25 for shape in shapes]
    grads, momenta = ([data.nonzero(*shape) * scale for shape in shapes] for _ in range(2))
    if op is SGD:
        return op(
            params, grads, momenta if options["momentum"] else [None] * len(shapes), **options
        )
    squares, peaks = (
        [data.uniform(0.5, 2, *shape) * scale**2 for shape in shapes] for _ in range(2)
    )
    # Fused kernels need float32 step counts. The other forms compute the bias correction in the
    # count's dtype.
    counting = FLOAT32 if options["fused"] else data.dtype.accumulator
    counts = [Operand.of((0, 6, 999)[i % 3], counting) for i in range(len(shapes))]
    max_squares = peaks if options["amsgrad"] else []
    return op(params, grads, momenta, squares, max_squares, counts, **options)


def steps(
    op: Operator, data: InputGenerator, foreach: bool = False, fused: bool = False
) -> Samples:
    """Yield steps at several sizes, and in eager mode with many tensors, views and a NaN too."""
    form = {"foreach": foreach, "fused": fused}
    settings = [each | form for each in (SGD_SETTINGS if op is SGD else ADAM_SETTINGS)]
    for n in data.lengths(FEW if data.eager else ONE):
        for options in settings if data.eager else settings[:1]:
            yield step(op, data, [(n,), (3, 5), (2,)] if data.eager else [(n,), (3,)], options)
    if not data.eager:
        return
    if data.dtype is not FLOAT16:  # gradients near Adam's default eps
        yield step(op, data, [(67,)] * 3, settings[-1], scale=2.0**-26)
    yield step(op, data, [(70_001,), *((size % 7,) for size in range(150))], settings[1])
    sample = step(op, data, [(5, 19)], settings[0])
    if op is SGD:  # the first step has no momentum yet, and is not dampened
        yield op(*sample.args[:2], [None], **sample.kwargs)
    for layout in (TRANSPOSED, OFFSET):
        yield laid_out(sample, layout, [x for x in sample.operands if x.ndim])
    # Without amsgrad, whose maximum with a NaN is unspecified.
    sample = step(op, data, [(5, 19)], settings[1])
    yield op(
        sample.args[0], [sample.args[1][0].put((1, 2), np.nan)], *sample.args[2:], **sample.kwargs
    )


@check(*OPS, basis="the algorithm in the optimizer's documentation")
def plain(op: Operator, data: InputGenerator) -> Samples:
    """A single-tensor step updates the parameters and the state as documented."""
    return steps(op, data)


@check(*OPS, basis="the algorithm in the optimizer's documentation")
def foreach(op: Operator, data: InputGenerator) -> Samples:
    """A step with foreach=True updates the parameters and the state as documented."""
    return steps(op, data, foreach=True)


@check(*OPS, modes=EAGER, basis="the algorithm in the optimizer's documentation")
def fused(op: Operator, data: InputGenerator) -> Samples:
    """A step with fused=True updates the parameters and the state as documented."""
    return steps(op, data, fused=True)
