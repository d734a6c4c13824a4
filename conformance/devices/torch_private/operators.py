"""Calls the operators and the methods of tensors that have only a private name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from conformance.devices.torch_private.errors import private_api


def _operator(name: str) -> Callable[..., Any]:
    """Return a private operator. If it is gone, only the cases that call it are lost."""

    def missing(*args: Any, **kwargs: Any) -> Any:
        with private_api(f"call torch.{name}"):
            raise AttributeError(f"module 'torch' has no attribute {name!r}")

    return getattr(torch, name, missing)


foreach_lerp = _operator("_foreach_lerp")
foreach_lerp_ = _operator("_foreach_lerp_")
int_mm = _operator("_int_mm")
scaled_mm = _operator("_scaled_mm")
weight_int8pack_mm = _operator("_weight_int8pack_mm")
softmax_backward_data = torch.ops.aten._softmax_backward_data
log_softmax_backward_data = torch.ops.aten._log_softmax_backward_data


def weight_int4pack_mm(
    x: torch.Tensor, pairs: torch.Tensor, group: int, scales: torch.Tensor, inner_k_tiles: int
) -> torch.Tensor:
    """Multiply by 4-bit weights, two to a byte, after the device's own packer has laid them out."""
    if x.is_cpu:
        codes = torch.stack([pairs >> 4, pairs & 15], dim=-1).flatten(1).int()
        packed = torch._convert_weight_to_int4pack_for_cpu(codes, inner_k_tiles)
        return torch._weight_int4pack_mm_for_cpu(x, packed, group, scales)
    if x.is_xpu:  # its packer takes the first weight of a byte from the low half
        pairs = pairs >> 4 | pairs << 4
    packed = torch._convert_weight_to_int4pack(pairs, inner_k_tiles)
    return torch._weight_int4pack_mm(x, packed, group, scales)


def coo_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Return a COO tensor's indices and values, without coalescing it."""
    return [tensor._indices(), tensor._values()]


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()
