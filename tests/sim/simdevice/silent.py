"""Kernels that run on the CPU without a warning, and look to the profiler as real ones do."""

import collections
from collections.abc import Callable

import torch

from simdevice import torch_private
from simdevice.kernels import Call, replace

_counts: collections.Counter[str] = collections.Counter()


def fall_back_silently(overloads: str, when: Callable[[Call], bool] = lambda call: True) -> None:
    """Send the overloads (space-separated) to the CPU, as PyTorch's boxed fallback does."""
    replace(overloads, silent, when)


def copy_to_the_host(overloads: str, when: Callable[[Call], bool] = lambda call: True) -> None:
    """Give the overloads kernels that call `.cpu()` themselves, and copy their results back."""
    replace(overloads, round_trip, when)


def silent(call: Call):
    """Fetch the operands through `aten::_to_cpu`, as `at::native::cpu_fallback` does."""
    torch_private.to_cpu(_on_device(call.arguments.values()))
    return call()


def round_trip(call: Call):
    """Download each operand, and upload each result."""
    operands = _on_device(call.arguments.values())
    for operand in operands:
        operand.cpu()
    result = call()
    for tensor in _tensors([call.x if result is None else result]):
        tensor.to(operands[0].device)
    return result


def counted(call: Call):
    """Leave no trace of the fallback but in the backend's own counter."""
    _counts["fallbacks"] += 1
    return call()


def counts() -> dict[str, int]:
    """Return the backend's own counter, for a profile's `fallback_counter`."""
    return dict(_counts)


def _tensors(values) -> list[torch.Tensor]:
    nested = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [item for items in nested for item in items if isinstance(item, torch.Tensor)]


def _on_device(values) -> list[torch.Tensor]:
    return [torch_private.on_device(tensor) for tensor in _tensors(values)]
