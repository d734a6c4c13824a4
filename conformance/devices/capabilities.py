"""Finds the capabilities that PyTorch itself does not offer on a type of device.

Nothing here runs a kernel. A broken kernel must not be mistaken for a missing capability, and a
backend may warn of a CPU fallback only once, which a case needs to see.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch

from conformance.config.capabilities import CAPABILITIES
from conformance.config.profile import Profile
from conformance.devices import torch_private
from conformance.devices.adapter import attempt
from conformance.devices.distributed import absent_capabilities
from conformance.devices.product_support import IS_OFFERED
from conformance.devices.runtime import allocators, graph_class, is_accelerator, module_of
from conformance.devices.torch_version import torch_is_at_least
from conformance.model import OPTIONAL_DTYPE_NAMES


def capabilities(profile: Profile, tensor: torch.Tensor) -> dict[str, bool]:
    """Return whether the device claims each capability. `tensor` is a float32 tensor on it."""

    def is_refused(name: str) -> bool:
        # If the query raises, the capability stays claimed.
        return name in _REFUSALS and bool(attempt(lambda: _REFUSALS[name](tensor)))

    disclaimed = {*profile.unsupported_capabilities, *absent_capabilities(profile)}
    return {name: name not in disclaimed and not is_refused(name) for name in CAPABILITIES}


def _refuses_autocast(tensor: torch.Tensor) -> bool:
    kind = tensor.device.type
    if kind == torch.device("privateuseone").type:
        return not hasattr(getattr(torch, kind, None), "get_amp_supported_dtype")
    return not torch.amp.is_autocast_available(kind)


def _is_no_accelerator(tensor: torch.Tensor) -> bool:
    return not is_accelerator(tensor.device)


def _has_no_class(name: str, tensor: torch.Tensor) -> bool:
    """Tell whether there is no Stream or Event, in the device's module or in torch itself."""
    device = tensor.device
    if device.type == "cpu":  # its classes do nothing, and exist for device-agnostic code
        return True
    if hasattr(module_of(device), name):
        return False
    if not is_accelerator(device):
        return True
    # For a backend without streams, torch raises or gives the same one every time.
    return not attempt(lambda: torch.Stream(device) != torch.Stream(device))


def _has_no_rng_state(tensor: torch.Tensor) -> bool:
    return not (tensor.is_cpu or hasattr(module_of(tensor.device), "get_rng_state"))


def _has_no_dtype(name: str, _: torch.Tensor) -> bool:
    return not hasattr(torch, name)


def _has_no_sparse_layout(layouts: str, operator: str, tensor: torch.Tensor) -> bool:
    # Earlier releases of torch-xpu-ops store sparse tensors, but lack some of their products.
    is_partial = tensor.device.type == "xpu" and not torch_is_at_least(2, 13)
    return is_partial or torch_private.lacks_sparse_kernel(layouts, operator, tensor)


def _is_not_offered(name: str, tensor: torch.Tensor) -> bool:
    return not IS_OFFERED[name](tensor.device)


_REFUSALS: dict[str, Callable[[torch.Tensor], bool]] = {
    **{name: partial(_is_not_offered, name) for name in IS_OFFERED},
    "fused_optimizers": torch_private.refuses_fused_optimizers,
    "accelerator": _is_no_accelerator,
    "streams": partial(_has_no_class, "Stream"),
    "events": partial(_has_no_class, "Event"),
    "event_timing": partial(_has_no_class, "Event"),
    "pinned_memory": _is_no_accelerator,
    "memory_statistics": lambda x: not allocators(x.device),
    "graph_capture": lambda x: graph_class(x.device) is None,
    "rng_state": _has_no_rng_state,
    "generators": lambda x: attempt(lambda: torch.Generator(x.device)) is None,
    "dlpack": lambda x: attempt(x.__dlpack_device__) is None,
    "sparse": partial(_has_no_sparse_layout, "Sparse", "_values"),
    "sparse_compressed": partial(_has_no_sparse_layout, "SparseCsr", "crow_indices"),
    "autocast": _refuses_autocast,
    **{name: partial(_has_no_dtype, name) for name in OPTIONAL_DTYPE_NAMES},
}
