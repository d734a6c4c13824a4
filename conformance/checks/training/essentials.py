"""Checks of what nearly every training script relies on, and young backends get wrong."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.training.checkpointing import expect_same_draws
from conformance.checks.training.mixed_precision import expect_lowered
from conformance.numerics.dtypes import BFLOAT16, FLOAT16

_IN_PLACE = "the documentation of torch.__future__: Module.to changes parameters in place"


@scenario("Module.to", basis=_IN_PLACE)
def tied_weights(test: Scenario) -> None:
    """Layers that share a weight still do after the model has moved to the device, and back."""
    embedding, head = torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5)
    head.weight = embedding.weight
    model, values = torch.nn.Sequential(embedding, head), head.weight.detach().clone()
    for device in (test.device, torch.device("cpu")):
        model.to(device)
        weight, where = embedding.weight, "the CPU" if device.type == "cpu" else "the device"
        test.expect(weight.device.type == device.type, f"the weight moves to {where}")
        test.expect(head.weight is weight, f"tied weights are still one parameter on {where}")
        test.expect_equal(weight.detach(), values, f"the weight keeps its values on {where}")


@scenario("Module.to", basis="the documentation of Module.to")
def moved_state(test: Scenario) -> None:
    """Gradients and buffers move with a module, and a frozen parameter stays frozen."""
    layer: Any = torch.nn.BatchNorm1d(5)
    gradient = test.random(5).cpu()
    layer.weight.grad = gradient.clone()
    layer.bias.requires_grad_(False)
    layer.to(test.device)
    test.expect(layer.weight.grad is not None, "a parameter keeps its gradient")
    test.expect(layer.weight.is_leaf and layer.weight.requires_grad, "a parameter stays trainable")
    test.expect(not layer.bias.requires_grad, "a frozen parameter stays frozen")
    for what, moved, right in (
        ("a gradient", layer.weight.grad, gradient),
        ("a buffer", layer.running_var, torch.ones(5)),
    ):
        test.expect(moved.device.type == test.device.type, f"{what} moves to the device")
        test.expect_equal(moved, right, f"{what} keeps its values")


@scenario(
    "autocast",
    basis="the documentation of torch.amp",
    dtypes=(FLOAT16, BFLOAT16),
    needs=["autocast"],
)
def lowered_linear(test: Scenario) -> None:
    """Under autocast, a linear layer runs in the lower precision."""
    expect_lowered(test, F.linear, (5, 16), (8, 16), (8,))


@scenario(
    "checkpoint",
    basis="the documentation of torch.utils.checkpoint",
    needs=["backward", "rng_state"],
)
def recomputed_dropout(test: Scenario) -> None:
    """Under checkpointing, dropout draws the same mask again for the backward pass."""
    expect_same_draws(test, F.dropout, reentrant=False)
