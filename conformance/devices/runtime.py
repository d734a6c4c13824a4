"""Finds the parts of a device's runtime, in its own module or in torch.accelerator.

Reproducers carry copies of these functions, so they use nothing but torch.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import torch


def module_of(device: torch.device) -> Any:
    """Return the device's own module, such as torch.cuda, or None."""
    return getattr(torch, device.type, None)


def is_accelerator(device: torch.device) -> bool:
    """Tell whether torch.accelerator serves the device. It serves one type in a process."""
    accelerator = torch.accelerator.current_accelerator()
    return accelerator is not None and accelerator.type == device.type


def allocators(device: torch.device) -> dict[str, Any]:
    """Return the modules that have the statistics of the device's allocator, by name."""
    own = module_of(device)
    found = {f"torch.{device.type}": own} if hasattr(own, "memory_allocated") else {}
    # The function is new in torch 2.9, and raises for an allocator that keeps no statistics.
    with suppress(AttributeError, RuntimeError):
        if is_accelerator(device) and torch.accelerator.memory_stats():
            found["torch.accelerator"] = torch.accelerator
    return found


def graph_class(device: torch.device) -> Any:
    """Return the class that captures the device's work, such as torch.cuda.CUDAGraph, or None."""
    if own := getattr(module_of(device), f"{device.type.upper()}Graph", None):
        return own
    # The class is new in torch 2.12, and raises for a backend that has not registered one.
    with suppress(AttributeError, RuntimeError):
        if is_accelerator(device):
            return type(torch.accelerator.Graph())
    return None


def rng_state(device: torch.device) -> torch.Tensor:
    """Return the state of the device's default generator."""
    if device.type == "cpu":
        return torch.get_rng_state()
    return module_of(device).get_rng_state(device)


def restore_rng_state(state: torch.Tensor, device: torch.device) -> None:
    """Give the device's default generator a state that `rng_state` returned."""
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        module_of(device).set_rng_state(state, device)
