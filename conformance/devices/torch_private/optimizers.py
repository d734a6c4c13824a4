"""Asks torch.optim on which devices it refuses its fused optimizers."""

from __future__ import annotations

import torch

from conformance.devices.torch_private.errors import private_api


@private_api("ask the guard of the fused optimizers")
def refuses_fused_optimizers(tensor: torch.Tensor) -> bool:
    """Return whether torch.optim refuses `fused=True` for the tensor's device.

    This calls the private check, since a public optimizer would load Dynamo and run the kernel.
    """
    from torch.optim.optimizer import _device_dtype_check_for_fused

    try:
        _device_dtype_check_for_fused(tensor)
    except RuntimeError:
        return True
    return False


def require_fused_guard() -> None:
    """Raise a PrivateApiError if the kit cannot tell whether PyTorch refuses fused optimizers."""
    refuses_fused_optimizers(torch.empty(0))
