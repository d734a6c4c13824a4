"""Checks of every module in torch's ModuleInfo database, against the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.training.module_calls import (
    built,
    called,
    module_gradients,
    module_outputs,
)
from conformance.checks.training.module_inputs import further_inputs
from conformance.devices.call import Call, arguments_of
from conformance.numerics import tolerances
from conformance.numerics.dtypes import FLOAT16, FLOAT32
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo import cpu, modules
from conformance.opinfo.modules import RECURRENT, ModuleInput
from conformance.opinfo.oracle import by_oracle, is_valid, raw_outputs
from conformance.opinfo.stepwise import stepwise
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import DEVICE, Function, Operator, Sample

MOST_SAMPLES = 12  # of the database's, for each case; some modules have hundreds

# These chain many operators, and a backend may fuse them into a kernel that OpInfo never reaches.
# So they also run in float16. Any other module calls one operator, which has cases in every dtype.
NETWORKS = ("RNN", "GRU", "LSTM", "MultiheadAttention", "Transformer")


def operators(function: Function, bound: Bound, needs: tuple[str, ...] = ()) -> list[Operator]:
    """Return an operator for each module. `bound` is for those that call a single operator."""

    def of(name: str) -> Operator:
        op = Operator(f"nn.{name}", function, function, (FLOAT32,), returns_list=True, needs=needs)
        if name.startswith(NETWORKS):
            return by_oracle(replace(op, dtypes=(FLOAT32, FLOAT16)), tolerances.iterated)
        return by_oracle(op, bound)

    return [of(name) for name in modules.entries()]


def name_of(op: Operator) -> str:
    return op.name.removeprefix("nn.")


OUTPUTS = {op.name: op for op in operators(module_outputs, tolerances.normwise)}


def calls(
    op: Operator, data: InputGenerator, training: bool
) -> Iterator[tuple[ModuleInput, Sample]]:
    """Yield the kit's inputs and a seeded choice of the database's, each with its forward call."""
    name = name_of(op)
    found = modules.inputs(op, name, data.dtype, int(data.rng.integers(2**31)))
    chosen = [found[n] for n in sorted(data.rng.permutation(len(found))[:MOST_SAMPLES])]
    for given in (*chosen, *further_inputs(name, data)):
        settings = {"to": (DEVICE, data.dtype), "training": training, **given.kwargs}
        sample = OUTPUTS[op.name](given.recipe, state_for(op, given, data), given.args, **settings)
        if is_valid(sample):
            yield given, sample


def state_for(op: Operator, given: ModuleInput, data: InputGenerator) -> list[tuple[str, Operand]]:
    """Draw the module's parameters and buffers.

    They are not its initial ones, whose zeros and ones would hide a kernel that ignores them.
    """
    with cpu.reference_work(), torch.random.fork_rng(devices=[], device_type="cpu"):
        host, sample = torch.device("cpu"), op(given.recipe, given.args)
        (recipe, args), _ = arguments_of(sample, Call(sample, host).tensors, host)
        module = built(*recipe)
        if isinstance(module, torch.nn.modules.lazy.LazyModuleMixin):
            called(module, args)  # which gives its parameters their shapes

    def drawn(name: str, shape: tuple[int, ...]) -> Operand:
        if name.endswith("num_batches_tracked"):
            return data.indices(3)
        if len(shape) > 1:  # scaled so that outputs are about as large as inputs
            return data.random(*shape) * np.prod(shape[1:]) ** -0.5
        is_scale = name.endswith(("weight", "running_var"))
        return data.uniform(0.5, 1.5, *shape) if is_scale else data.uniform(-0.5, 0.5, *shape)

    statistics = [each for each in module.named_buffers() if each[0] not in dict(given.recipe[2])]
    return [
        (name, drawn(name, (*x.shape,))) for name, x in (*module.named_parameters(), *statistics)
    ]


@check(*OUTPUTS.values(), modes=EAGER)
def training(op: Operator, data: InputGenerator) -> Samples:
    """In training mode, a module gives the right outputs and updates its buffers."""
    return (sample for _, sample in calls(op, data, training=True))


# The transformer's fast path makes nested tensors.
@check(*OUTPUTS.values(), modes=EAGER, profiled=lambda case: case.op != "nn.Transformer")
def evaluation(op: Operator, data: InputGenerator) -> Samples:
    """In evaluation mode under no_grad, a module gives the right outputs and keeps its buffers.

    Attention and the transformer's encoder take their fast path here, if the device has it.
    """
    return (sample for _, sample in calls(op, data, training=False))


# In 16 bits, rounding can move a ReLU's input across 0, and so change a gradient by any amount.
@check(
    *map(stepwise, operators(module_gradients, tolerances.derived, needs=("backward",))),
    dtypes=[FLOAT32],
    modes=EAGER,
)
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """The gradients of a module's inputs and parameters are right, in training and evaluation."""
    name = name_of(op)
    has_two_modes = modules.entries()[name].train_and_eval_differ and name not in RECURRENT
    for mode in (True, False) if has_two_modes else (True,):
        for given, forward in calls(op, data, training=mode):
            buffers = sum("running_" in key for key, _ in forward.args[1])
            floats = [x for x in raw_outputs(forward) if x.dtype == data.dtype.name]
            grad_outputs = [data.nonzero(*x.values.shape) for x in floats[: len(floats) - buffers]]
            sample = op(
                *forward.args, grad_outputs, grad_inputs=given.grad_inputs, **forward.kwargs
            )
            yield from filter(is_valid, [sample])
