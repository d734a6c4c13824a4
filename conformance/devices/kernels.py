"""Lists the ATen kernels that a call reaches, and moves one of them to the CPU for a trial."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.numerics.nested import leaves

# These only allocate or move data. The smoke level's family `ground` judges them.
_PLUMBING = ("empty", "new_empty", "_to_copy", "_local_scalar_dense", "lift_fresh")


@contextmanager
def reached_kernels(torch_device: torch.device) -> Iterator[list[str]]:
    """Collect the kernels that compute on the device. One that raises is the last."""
    names: list[str] = []

    def record(kernel: Any, args: Any, kwargs: Any) -> Any:
        name = _name(kernel)
        if _is_on(torch_device, args, kwargs) and not (
            kernel.is_view or name.startswith(_PLUMBING)
        ):
            names.append(name)
        return kernel(*args, **kwargs)

    with torch_private.intercepting_kernels(record):
        yield names


@contextmanager
def on_the_cpu(name: str, torch_device: torch.device) -> Iterator[None]:
    """Have the CPU stand in for the device's kernel of that name, and leave all others alone."""

    def run(kernel: Any, args: Any, kwargs: Any) -> Any:
        if _name(kernel) == name and _is_on(torch_device, args, kwargs):
            return _with_copies(kernel, args, kwargs, torch_device)
        return kernel(*args, **kwargs)

    with torch_private.intercepting_kernels(run):
        yield


def _with_copies(kernel: Any, args: Any, kwargs: Any, torch_device: torch.device) -> Any:
    """Call the kernel on copies in the host's memory, and carry its results and writes back."""
    originals: dict[torch.Tensor, torch.Tensor] = {}

    def to_host(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return [*map(to_host, x)]
        if isinstance(x, torch.Tensor) and x.device.type == torch_device.type:
            originals[copy := x.cpu()] = x
            return copy
        return torch.device("cpu") if isinstance(x, torch.device) else x

    def to_device(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return type(x)(map(to_device, x))
        if not isinstance(x, torch.Tensor):
            return x
        return originals[x] if x in originals else x.to(torch_device)

    args, kwargs = to_host(args), {key: to_host(value) for key, value in kwargs.items()}
    before = {copy: copy.clone() for copy in originals}
    result = kernel(*args, **kwargs)
    # Not every write is in a kernel's schema: batch norm's to its running statistics is not.
    for copy, original in originals.items():
        if copy.shape != original.shape:
            original.resize_(copy.shape).copy_(copy)
        elif not copy.isclose(before[copy], 0, 0, equal_nan=True).all():
            original.copy_(copy)
    return to_device(result)


def _name(kernel: Any) -> str:
    """Name a kernel without its overload, and an in-place one like its functional twin."""
    name = str(kernel.overloadpacket.__name__)
    return name if name.endswith("__") else name.removesuffix("_")


def _is_on(torch_device: torch.device, args: Any, kwargs: Any) -> bool:
    given = leaves([args, [*kwargs.values()]])
    return any(isinstance(x, torch.Tensor) and x.device.type == torch_device.type for x in given)
