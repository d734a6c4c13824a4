"""Checks of every optimizer in torch's OptimizerInfo database, over several steps.

A reproducer carries a copy of the functions above the operators, so they may use only torch.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BFLOAT16, FLOAT32
from conformance.opinfo import optimizers
from conformance.opinfo.oracle import by_oracle
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator

Tensors = list[torch.Tensor]


def train(name: str, start: Tensors, gradients: list[Tensors], **options: Any) -> Tensors:
    """Take a step for each list of gradients. Return the parameters, and then their state."""

    def set_gradients(params: Tensors, step: int) -> None:
        for param, gradient in zip(params, gradients[step], strict=True):
            param.grad = gradient.clone()

    params, optimizer = resumed_half_way(name, start, len(gradients), set_gradients, options)
    states = [sorted(optimizer.state[param].items()) for param in params]
    # Without the counts of steps and other scalars, which most forms keep on the CPU.
    return [*params, *(x for state in states for _, x in state if torch.is_tensor(x) and x.ndim)]


def descend(name: str, start: Tensors, curvatures: Tensors, count: int, **options: Any) -> Tensors:
    """Take steps down a quadratic bowl, for an optimizer that asks for the loss by itself."""

    def set_gradients(params: Tensors, _: int) -> Any:
        loss: Any = 0
        for param, curvature in zip(params, curvatures, strict=True):
            param.grad = slope = param * curvature
            loss += (param * slope).sum() / 2
        return loss

    return resumed_half_way(name, start, count, set_gradients, options)[0]


def resumed_half_way(
    name: str, start: Tensors, count: int, set_gradients: Any, options: dict[str, Any]
) -> tuple[Tensors, torch.optim.Optimizer]:
    """Take `count` steps. Half-way, a new optimizer takes over from the saved state."""
    params = [x.clone() for x in start]
    optimizer = getattr(torch.optim, name)(params, **options)
    for step in range(count):
        if step == count // 2:
            saved = on_the_cpu(optimizer.state_dict())
            params = [x.clone() for x in params]
            optimizer = getattr(torch.optim, name)(params, **options)
            optimizer.load_state_dict(saved)
        optimizer.step(partial(set_gradients, params, step))
    return params, optimizer


def on_the_cpu(saved: Any) -> Any:
    """Copy a state to the CPU, as loading a checkpoint with map_location="cpu" does."""
    if isinstance(saved, dict):
        return {key: on_the_cpu(value) for key, value in saved.items()}
    if isinstance(saved, list):
        return [on_the_cpu(value) for value in saved]
    return saved.to("cpu", copy=True) if torch.is_tensor(saved) else saved


STEPS = 8  # RAdam changes its rule at the sixth
SHAPES: list[tuple[int, ...]] = [(5, 67), (131,), (2, 3, 4)]
OTHER_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "Muon": [(5, 19), (19, 5)],  # it takes only matrices
    # Its first step shrinks with the number of elements, and a line search from a tiny step
    # branches on a difference of losses that is mostly rounding error.
    "LBFGS": [(2, 3), (5,)],
}


def operator(name: str) -> Operator:
    function = descend if name == "LBFGS" else train
    # Muon computes in bfloat16 whatever the dtype, so only that dtype's bound is fair to it.
    dtypes = (BFLOAT16,) if name == "Muon" else (FLOAT32,)
    op = Operator(f"optim.{name}", function, function, dtypes, returns_list=True)
    return by_oracle(op, tolerances.derived)  # as in a gradient, the steps are PyTorch's own


@check(*map(operator, optimizers.entries()), modes=EAGER)
def steps(op: Operator, data: InputGenerator) -> Samples:
    """Several steps give the right parameters and state, which is saved and restored half-way.

    Each set of options runs in each form that the optimizer has: plain, foreach and fused.
    """
    name = op.name.removeprefix("optim.")
    shapes = OTHER_SHAPES.get(name, SHAPES)
    option_sets = list(optimizers.option_sets(name, data.device_type))
    if any(options.get("fused") for options in option_sets):
        option_sets.append({"fused": True, "lr": data.full(0.125)})  # which has its own kernel
    for options in option_sets:
        # These are smaller than any gradient, so that weight decay cannot cancel one.
        start = [data.uniform(-0.4, 0.4, *shape) for shape in shapes]
        if name == "LBFGS":
            # One iteration a step stays far from the minimum, where rounding decides when to stop.
            curvatures = [data.uniform(0.05, 2, *shape) for shape in shapes]
            yield op(name, start, curvatures, STEPS, **options, max_iter=1, max_eval=25)
        else:
            gradients = [[data.nonzero(*shape) for shape in shapes] for _ in range(STEPS)]
            visible = {"lr": 0.25} if data.dtype is BFLOAT16 else {}
            yield op(name, start, gradients, **options | visible)
