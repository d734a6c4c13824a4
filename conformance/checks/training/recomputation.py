"""Checks that torch.utils.checkpoint recomputes what it first computed: draws and dtypes too."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.training.checkpointing import expect_same_draws, gradient_of
from conformance.checks.training.mixed_precision import (
    expect_close,
    lowered_dtype,
    lowering,
    whole_numbers,
)
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32

recomputed = partial(
    scenario, basis="the documentation of torch.utils.checkpoint", needs=("backward", "rng_state")
)


@recomputed("nn.functional.dropout", dtypes=(FLOAT32, FLOAT16, BFLOAT16))
def masks(test: Scenario) -> None:
    """Dropout drops the same elements, or the same channels, again."""
    for reentrant in (False, True):
        expect_same_draws(test, F.dropout, reentrant)
        expect_same_draws(test, F.dropout2d, reentrant)


@recomputed("checkpoint")
def noise(test: Scenario) -> None:
    """Uniform, normal and Bernoulli draws come out the same again."""
    for reentrant in (False, True):
        expect_same_draws(test, lambda x: x * torch.rand_like(x), reentrant)
        expect_same_draws(test, lambda x: x * torch.randn_like(x), reentrant)
        expect_same_draws(test, lambda x: x * torch.bernoulli(x.detach() / 2), reentrant)


@recomputed("nn.functional.scaled_dot_product_attention", dtypes=(FLOAT32, FLOAT16))
def attention_masks(test: Scenario) -> None:
    """Attention drops the same weights again.

    The reentrant form is left out. Its first pass runs under no_grad, and may take another kernel.
    """
    identity = torch.eye(32, dtype=test.dtype).repeat(2, 2, 1, 1).to(test.device)
    query, value = torch.zeros_like(identity), identity.clone().requires_grad_()
    # With the identity as values and as grad_output, the result is the weights after dropout, and
    # the gradient is their transpose.
    result = checkpoint(
        F.scaled_dot_product_attention, query, query, value, dropout_p=0.5, use_reentrant=False
    )
    kept = result.detach().cpu() != 0
    test.expect(bool(kept.any() and not kept.all()), "some of the weights are dropped")
    (gradient,) = torch.autograd.grad(result, value, identity)
    test.expect_equal(gradient.cpu().mT != 0, kept, "the backward pass drops the same weights")


@recomputed("checkpoint")
def same_as_without(test: Scenario) -> None:
    """Under one seed, checkpointing changes neither the gradient nor any later draw."""
    start = test.random(257)

    def block(x: torch.Tensor) -> torch.Tensor:
        return F.dropout(x) * torch.rand_like(x)

    def step(run: Any) -> dict[str, torch.Tensor]:
        torch.manual_seed(test.seed)
        x = start.clone().requires_grad_()
        result = run(block, F.dropout(run(block, x)))
        # This draw shows a recomputation that leaves the generator where its own draws ended.
        between = torch.rand_like(start).cpu()
        gradient = gradient_of(test, x, result)
        return {
            "the gradient's zeros": gradient == 0,
            "the draws before the backward pass": between,
            "the draws after the backward pass": torch.rand_like(start).cpu(),
        }

    plain = step(lambda function, x: function(x))
    for reentrant in (False, True):
        for what, found in step(partial(checkpoint, use_reentrant=reentrant)).items():
            test.expect_equal(found, plain[what], f"use_reentrant={reentrant} keeps {what}")


@recomputed("checkpoint", dtypes=(FLOAT16, BFLOAT16), needs=("autocast", "backward"))
def under_autocast(test: Scenario) -> None:
    """A block that first ran under autocast is recomputed under it, and its gradient is right."""
    dtype, seen = lowered_dtype(test), []
    x, weight = whole_numbers(test, (5, 16), (8, 16))
    right = 2 * (x.cpu().double() @ weight.cpu().double().T).T @ x.cpu().double()

    def block(weight: torch.Tensor) -> torch.Tensor:
        product = F.linear(x, weight)
        seen.append(product.dtype)
        return product * product

    for reentrant in (False, True):
        leaf = weight.clone().requires_grad_()
        seen.clear()
        with lowering(test):
            result = checkpoint(block, leaf, use_reentrant=reentrant)
        gradient = gradient_of(test, leaf, result)
        form = f"with use_reentrant={reentrant}"
        test.expect(seen == [dtype, dtype], f"both passes give {dtype} {form}\nThey gave {seen}.")
        expect_close(test, gradient, right, f"the gradient {form}")
