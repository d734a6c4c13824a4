"""Asks the dispatcher which kernels an operator has for a device."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch

from conformance.devices.torch_private.errors import private_api

_GENERIC_KEYS = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)


@private_api("look up a kernel")
def is_dispatched(overload: Any) -> bool:
    """Return whether the overload has kernels, unlike TorchScript's built-ins such as `save`."""
    return torch._C._dispatch_has_kernel(overload.name())


@private_api("look up a kernel")
def has_own_kernel(operator: str, device_type: str) -> bool:
    """Return whether this torch has the ATen operator, with a kernel for this type of device."""
    name, key = f"aten::{operator}", torch._C._dispatch_key_for_device(device_type)
    return hasattr(torch.ops.aten, operator) and torch._C._dispatch_has_kernel_for_dispatch_key(
        name, key
    )


@private_api("ask the dispatcher for its sparse kernels")
def lacks_sparse_kernel(layouts: str, operator: str, tensor: torch.Tensor) -> bool:
    """Return whether the tensor's device has no such kernel for `Sparse` or `SparseCsr` layouts."""
    key = layouts + torch._C._dispatch_key_for_device(tensor.device.type)
    kernels = torch._C._dispatch_dump(f"aten::{operator}").splitlines()
    return not any(line.startswith(f"{key}:") for line in kernels)


@private_api("look up a kernel")
def is_generic(overload: str, device_type: str) -> bool:
    """Return whether the device runs this overload through PyTorch's own composite kernel."""
    key = torch._C._dispatch_key_for_device(device_type)

    def has_kernel(key: str) -> bool:
        with suppress(RuntimeError):  # few devices have a key of their own for autograd
            return torch._C._dispatch_has_kernel_for_dispatch_key(overload, key)
        return False

    is_overridden = has_kernel(key) or has_kernel(f"Autograd{key}")
    return any(map(has_kernel, _GENERIC_KEYS)) and not is_overridden


@private_api("look up a kernel")
def composite_kernel(overload: Any, device_type: str) -> Callable[..., Any] | None:
    """Return the kernel that runs the overload as other operators, if the device uses one.

    Autograd usually runs such a kernel before a dispatch mode sees the call. In inference mode it
    does not.
    """
    implicit = torch._C.DispatchKey.CompositeImplicitAutograd
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
    key = torch._C._dispatch_key_for_device(device_type)
    if not is_dispatched(overload) or not has_kernel(implicit) or has_kernel(key):
        return None
    was_autocast = False
    with suppress(RuntimeError):  # not every device has a key for autocast
        was_autocast = has_kernel(f"Autocast{key}")

    def kernel(*args: Any, **kwargs: Any) -> Any:
        # A mode runs with autocast off. The parts need it back, unless it has cast the whole.
        with torch.overrides.enable_reentrant_dispatch(), ExitStack() as stack:
            if was_autocast:
                stack.enter_context(torch._C._DisableAutocast())
            return overload._op_dk(implicit, *args, **kwargs)

    return kernel
