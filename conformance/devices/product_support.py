"""Tells which quantised products and attention kernels PyTorch does not offer on a device.

PyTorch refuses these on purpose, by its release, the type of the device and the chip. Nothing here
runs a kernel.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from packaging.version import Version

from conformance.devices.torch_private import has_own_kernel
from conformance.devices.torch_version import torch_is_at_least

# The first release whose flex_attention takes each type of device.
_FLEX_SINCE = {"cpu": (2, 8), "cuda": (2, 8), "hpu": (2, 8), "xpu": (2, 9), "mps": (2, 13)}
_FLEX_ANYWHERE_SINCE = (2, 16)
_CPU_ROW_SCALES_SINCE = (2, 13)
_CUDA_FOR_BLOCK_SCALES = Version("12.9")


def _nvidia_generation(device: torch.device) -> tuple[int, int] | None:
    """Return the compute capability, or None if the device is not an NVIDIA GPU."""
    is_nvidia = device.type == "cuda" and not torch.version.hip
    return torch.cuda.get_device_capability(device) if is_nvidia else None


def _amd_architecture(device: torch.device) -> str:
    is_amd = device.type == "cuda" and torch.version.hip
    return torch.cuda.get_device_properties(device).gcnArchName if is_amd else ""


def _has_kernel(operator: str, device: torch.device, since: tuple[int, int] = (0, 0)) -> bool:
    """Tell whether the device has the kernel, and is no NVIDIA GPU older than `since`."""
    return has_own_kernel(operator, device.type) and (_nvidia_generation(device) or since) >= since


def _has_int4_weights(device: torch.device) -> bool:
    if device.type == "cpu":
        return True
    is_too_old = not (_amd_architecture(device) or "gfx9").startswith("gfx9")
    return _has_kernel("_weight_int4pack_mm", device, since=(8, 0)) and not is_too_old


def _has_float8_products(device: torch.device) -> bool:
    if architecture := _amd_architecture(device):
        return architecture.startswith(("gfx95", "gfx12"))
    return _has_kernel("_scaled_mm", device, since=(8, 9))


def _has_fnuz_products(device: torch.device) -> bool:
    if device.type in ("cuda", "xpu", "mps"):
        return _amd_architecture(device).startswith("gfx942")
    return _has_kernel("_scaled_mm", device)


def _has_row_scales(device: torch.device) -> bool:
    if device.type == "cpu":
        return torch_is_at_least(*_CPU_ROW_SCALES_SINCE)
    return _has_float8_products(device) or _has_fnuz_products(device)


def _has_block_scales(device: torch.device) -> bool:
    if generation := _nvidia_generation(device):
        is_new = Version(torch.version.cuda or "0") >= _CUDA_FOR_BLOCK_SCALES
        return generation[0] == 9 and is_new and torch_is_at_least(2, 9)
    return device.type not in ("cpu", "cuda") and _has_float8_products(device)


def _has_swizzled_scales(device: torch.device) -> bool:
    if generation := _nvidia_generation(device):
        return generation[0] >= 10 and torch_is_at_least(2, 10)
    return device.type not in ("cpu", "cuda") and _has_float8_products(device)


def _has_flex_attention(device: torch.device) -> bool:
    if device.type == "cpu" and not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False  # Inductor's template needs AVX2
    return torch_is_at_least(*_FLEX_SINCE.get(device.type, _FLEX_ANYWHERE_SINCE))


def _has_fused_attention(backend: str, device: torch.device) -> bool:
    if device.type == "cpu":
        return backend == "flash"
    if device.type != "cuda":
        return has_own_kernel(f"_scaled_dot_product_{backend}_attention", device.type)
    x = torch.empty(1, 2, 128, 64, dtype=torch.float16, device=device)
    ordinary_call = torch.backends.cuda.SDPAParams(x, x, x, None, 0.0, False, False)
    return getattr(torch.backends.cuda, f"can_use_{backend}_attention")(ordinary_call)


IS_OFFERED: dict[str, Callable[[torch.device], bool]] = {
    "int_mm": partial(_has_kernel, "_int_mm", since=(8, 0)),
    "int8_weights": partial(_has_kernel, "_weight_int8pack_mm"),
    "int4_weights": _has_int4_weights,
    "grouped_mm": lambda _: hasattr(torch.nn.functional, "grouped_mm"),
    "float8_products": _has_float8_products,
    "fnuz_products": _has_fnuz_products,
    "scaling_recipes": partial(_has_kernel, "_scaled_mm_v2", since=(8, 9)),
    "row_scales": _has_row_scales,
    "block_scales": _has_block_scales,
    "mx_scales": _has_swizzled_scales,
    "nvfp4_scales": _has_swizzled_scales,
    "flex_attention": _has_flex_attention,
    "flex_attention_backward": lambda d: d.type not in ("cpu", "mps") and _has_flex_attention(d),
    "flash_attention": partial(_has_fused_attention, "flash"),
    "efficient_attention": partial(_has_fused_attention, "efficient"),
    "cudnn_attention": partial(_has_fused_attention, "cudnn"),
    "overrideable_attention": lambda device: has_own_kernel(
        "_scaled_dot_product_fused_attention_overrideable", device.type
    ),
}
