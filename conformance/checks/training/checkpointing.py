"""What the scenarios of checkpointing share. A reproducer carries a copy, so it uses only torch."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

from conformance.checks.kinds.scenario import Scenario


def gradient_of(test: Scenario, leaf: Any, result: torch.Tensor) -> torch.Tensor:
    """Differentiate the result's sum by `backward`, which the reentrant form requires."""
    result.backward(torch.ones_like(result))
    test.expect(leaf.grad is not None, "the gradient reaches the input")
    return leaf.grad.cpu()


def expect_same_draws(test: Scenario, scaled: Any, reentrant: bool) -> None:
    """Expect that the backward pass of a checkpoint draws what its forward pass drew.

    `scaled` multiplies each element by a random factor. So at 1, its gradient equals its result.
    """
    x = torch.ones(3, 43, 2, 4, dtype=test.dtype).to(test.device).requires_grad_()
    result = checkpoint(scaled, x, use_reentrant=reentrant)
    factors = result.detach().to("cpu", copy=True)
    test.expect(factors.unique().numel() > 1, "the factors are random")
    claim = f"the backward pass draws the same numbers again, with use_reentrant={reentrant}"
    test.expect_equal(gradient_of(test, x, result), factors, claim)
