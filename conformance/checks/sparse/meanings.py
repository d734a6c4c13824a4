"""What the functions that take only sparse tensors compute, written for dense ones.

Where it matters which elements are stored, the calls store no zero.
"""

from __future__ import annotations

import torch
from torch import Tensor


def unchanged(x: Tensor, *args: object, **kwargs: object) -> Tensor:
    return x


def masked(x: Tensor, mask: Tensor) -> Tensor:
    return x * (mask != 0)


def sampled_addmm(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    return masked(alpha * (a @ b) + beta * x, x)


def softmax(x: Tensor, dim: int) -> Tensor:
    return masked(_stored_or_lowest(x).softmax(dim), x)


def log_softmax(x: Tensor, dim: int) -> Tensor:
    return masked(_stored_or_lowest(x).log_softmax(dim), x)


def _stored_or_lowest(x: Tensor) -> Tensor:
    """Give the other elements a value whose exponential is 0. -inf would make an empty row NaN."""
    return torch.where(x != 0, x, -1e4)
