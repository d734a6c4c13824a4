"""The functions that a program's source calls. A reproducer gets a copy of those that it needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

__all__ = [
    *("whole_numbers", "with_special_values", "permutation", "gradients", "shares_memory"),
    *("cond", "while_loop", "scan", "graph_break"),
]


def whole_numbers(low: int, high: int, shape: Sequence[int], seed: int) -> torch.Tensor:
    return torch.randint(low, high + 1, shape, generator=torch.Generator().manual_seed(seed))


def with_special_values(x: torch.Tensor) -> torch.Tensor:
    """Turn each 2 into NaN, and each 4 and -4 into an infinity."""
    return torch.where(x.abs() == 4, x * torch.inf, x).masked_fill(x == 2, torch.nan)


def permutation(length: int, seed: int) -> torch.Tensor:
    return torch.randperm(length, generator=torch.Generator().manual_seed(seed))


def gradients(results: Sequence[Any], inputs: Sequence[Any], seeds: Sequence[int]) -> Any:
    """Give each result a gradient of its own, from its seed, and return the inputs' gradients."""
    pairs = [(t, seed) for t, seed in zip(results, seeds, strict=True) if t.requires_grad]
    weights = [whole_numbers(1, 3, t.shape, seed).to(t.dtype).to(t.device) for t, seed in pairs]
    return torch.autograd.grad([t for t, _ in pairs], inputs, weights, materialize_grads=True)


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Find whether a write to `a` shows in `b`. This overwrites both."""
    b.detach().fill_(0)
    a.detach().fill_(1)
    return b.detach().cpu().ne(0).any()


# What torch's control flow operators are documented to do. The reference runs these.


def cond(predicate: torch.Tensor, if_true: Any, if_false: Any, operands: Sequence[Any] = ()) -> Any:
    return (if_true if predicate else if_false)(*operands)


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], carried: Any) -> Any:
    while condition(*carried):
        carried = body(*carried)
    return carried


def scan(combine: Callable[..., Any], carry: torch.Tensor, rows: torch.Tensor) -> Any:
    outputs = []
    for row in rows:
        carry, output = combine(carry, row)
        outputs.append(output)
    return carry, torch.stack(outputs)


def graph_break() -> None:
    """Do nothing, as a graph break does outside torch.compile."""
