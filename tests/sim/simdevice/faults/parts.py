"""What the faulty kernels share."""

from collections.abc import Callable

import torch
from torch import Tensor

from simdevice.kernels import Call
from simdevice.rows import padded


def length(call: Call) -> int:
    """Of the axis `dim`. It is 0 for an empty tensor, so that thresholds leave those alone."""
    return call.x.shape[call.dim] if call.x.dim() and call.x.numel() else 0


def along(call: Call, kernel: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a kernel that is written for the last axis to the axis `dim`."""
    return kernel(call.x.movedim(call.dim, -1)).movedim(-1, call.dim).contiguous()


def blocks(rows: Tensor, size: int, filler: float = 0) -> Tensor:
    return padded(rows, size, filler).unflatten(-1, (-1, size))


def joined(parts: Tensor, n: int) -> Tensor:
    """The inverse of `blocks`, for rows of length n."""
    return parts.flatten(-2)[..., :n]


def in_vectors(stock: Tensor, values: Tensor, width: int) -> Tensor:
    """`values` in the full vectors, and `stock` in the scalar tail."""
    body = torch.arange(stock.numel()).view(stock.shape) < stock.numel() // width * width
    return stock.copy_(torch.where(body, values.to(stock.dtype), stock))


def flushed(x: Tensor) -> Tensor:
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, x * 0, x)


def through_float64(x: Tensor) -> Tensor:
    """The clamp keeps the cast back in range."""
    return x.double().clamp(max=2.0**63 - 1024).to(x.dtype)


def same_memory(a: Tensor, b: object) -> bool:
    return isinstance(b, Tensor) and a.numel() > 0 and a.is_set_to(b)
