"""Pinned memory, which here is the host's ordinary memory with a mark on its storage."""

import torch


def install() -> None:
    """Replace the tensor's methods, since a device in Python cannot give torch a host allocator."""
    torch.Tensor.pin_memory = _pin_memory
    torch.Tensor.is_pinned = _is_pinned


def _pin_memory(x: torch.Tensor, device=None) -> torch.Tensor:
    if _is_pinned(x):
        return x
    pinned = x.clone()
    pinned.untyped_storage().is_page_locked = True
    return pinned


def _is_pinned(x: torch.Tensor, device=None) -> bool:
    return x.layout is torch.strided and hasattr(x.untyped_storage(), "is_page_locked")
