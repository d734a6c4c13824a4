"""Finds the capabilities that PyTorch itself does not offer on a type of device.

Nothing here runs a kernel. A broken kernel must not be mistaken for a missing capability, and a
backend may warn of a CPU fallback only once, which a case needs to see.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

from conformance.config.capabilities import CAPABILITIES, FLOAT8_NAMES
from conformance.config.profile import Profile
from conformance.devices import torch_private
from conformance.devices.adapter import attempt


def capabilities(profile: Profile, tensor: torch.Tensor) -> dict[str, bool]:
    """Return whether the device claims each capability. `tensor` is a float32 tensor on it."""

    def is_refused(name: str) -> bool:
        # If the query raises, the capability stays claimed.
        return name in _REFUSALS and bool(attempt(lambda: _REFUSALS[name](tensor)))

    disclaimed = profile.unsupported_capabilities
    return {name: name not in disclaimed and not is_refused(name) for name in CAPABILITIES}


def _refuses_autocast(tensor: torch.Tensor) -> bool:
    kind = tensor.device.type
    if kind == torch.device("privateuseone").type:
        return not hasattr(getattr(torch, kind, None), "get_amp_supported_dtype")
    return not torch.amp.is_autocast_available(kind)


def _is_no_accelerator(tensor: torch.Tensor) -> bool:
    """Tell whether the device is outside torch.accelerator, which serves one type in a process."""
    accelerator = torch.accelerator.current_accelerator()
    return accelerator is None or accelerator.type != tensor.device.type


def _has_no_class(name: str, tensor: torch.Tensor) -> bool:
    module = getattr(torch, tensor.device.type, None)
    return not hasattr(module, name) and _is_no_accelerator(tensor)


def _has_no_dtype(name: str, _: torch.Tensor) -> bool:
    return not hasattr(torch, name)


_REFUSALS: dict[str, Callable[[torch.Tensor], bool]] = {
    "fused_optimizers": torch_private.refuses_fused_optimizers,
    "streams": partial(_has_no_class, "Stream"),
    "events": partial(_has_no_class, "Event"),
    "pinned_memory": _is_no_accelerator,
    "autocast": _refuses_autocast,
    **{name: partial(_has_no_dtype, name) for name in FLOAT8_NAMES},
}
