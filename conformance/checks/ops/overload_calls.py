"""Reaches kernels that no single public call with plain arguments does.

A reproducer carries a copy of these functions, so they may use nothing but torch and each other.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

Tensors = list[torch.Tensor]


def weight_norm(direction: torch.Tensor, length: torch.Tensor) -> torch.Tensor:
    layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1, 1, device="meta"))
    weight: torch.Tensor = layer.parametrizations.weight[0](length, direction)
    return weight


def ctc_loss_of(
    log_probs: torch.Tensor, targets: torch.Tensor, steps: Any, lengths: Any
) -> Tensors:
    """Return the losses and their gradient. With lists of lengths, the targets are on the CPU.

    Lengths that are tensors reach their own kernels only under a transform, or in a graph.
    """
    targets = targets if torch.is_tensor(lengths) else targets.cpu()
    losses, backward, *_ = torch.func.vjp(
        lambda x: F.ctc_loss(x, targets, steps, lengths, reduction="none"), log_probs
    )
    return [losses, *backward(torch.ones_like(losses))]


def without_cudnn(name: str, x: torch.Tensor, weight: torch.Tensor, **options: Any) -> Tensors:
    """Return a convolution and its gradients, from the kernels that do not need cuDNN."""
    inputs = [each.detach().requires_grad_() for each in (x, weight)]
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        result = getattr(F, name)(*inputs, **options)
        return [result, *torch.autograd.grad(result, inputs, result.detach())]
    finally:
        torch.backends.cudnn.enabled = was_enabled


def pointed_at(x: torch.Tensor) -> Tensors:
    """Point tensors at x, at a part of its storage, at all of it, and at nothing."""
    storage = x.untyped_storage()
    sources: list[tuple[Any, ...]] = [(x,), (storage, 1, (len(x) // 2,), (2,)), (storage,), ()]
    return [x.new_empty(3).set_(*source) for source in sources]


def is_set_to_each(x: torch.Tensor) -> torch.Tensor:
    return x.new_tensor([x.is_set_to(other) for other in (x.view_as(x), x[1:], x.clone())])


def gamma(concentration: torch.Tensor) -> torch.Tensor:
    return torch.distributions.Gamma(concentration, 2.0).rsample()


def beta(concentration: torch.Tensor) -> torch.Tensor:
    return torch.distributions.Beta(concentration, torch.ones_like(concentration)).rsample()


def random_(like: torch.Tensor, below: int) -> torch.Tensor:
    return torch.empty_like(like).random_(below)


def randperm(like: torch.Tensor) -> torch.Tensor:
    """Return the first quarter of a permutation."""
    return torch.randperm(4 * like.numel(), dtype=like.dtype, device=like.device)[: like.numel()]


def draws_and_slopes(concentration: torch.Tensor, law: str) -> Tensors:
    concentration = concentration.detach().requires_grad_()
    draws = (gamma if law == "gamma" else beta)(concentration)
    return [draws, *torch.autograd.grad(draws, concentration, torch.ones_like(draws))]


def slope_errors(result: Tensors, concentration: torch.Tensor, law: str) -> Tensors:
    """each draw's error in the derivative at a fixed quantile, relative to that plus 0.01"""
    x, slopes, a = (each.detach().cpu().double() for each in (*result, concentration))
    if law == "gamma":
        density = torch.distributions.Gamma(a, 2.0).log_prob(x).exp()
        right = (torch.igamma(a - 1e-4, 2 * x) - torch.igamma(a + 1e-4, 2 * x)) / 2e-4 / density
    else:
        right = -x * x.log() / a
    return [(slopes - right) / (right + 0.01)]
