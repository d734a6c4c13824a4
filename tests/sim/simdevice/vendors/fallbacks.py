"""Sends overloads to the CPU with a warning, in each vendor's words and on its channel."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from simdevice.kernels import replace


def listed(file: str) -> list[str]:
    """Read the overloads that a release runs on the CPU, leaving out any that this torch lacks."""

    def exists(overload: str) -> bool:
        packet, _, name = overload.partition(".")
        return hasattr(getattr(torch.ops.aten, packet, None), name or "default")

    return list(filter(exists, Path(__file__).with_name(file).read_text().split()))


def fall_back(overloads: Iterable[str], warn: Callable[[str], None]) -> None:
    """Warn in each call of the overloads, and of those in SIM_FALLBACKS."""
    further = filter(None, os.environ.get("SIM_FALLBACKS", "").split(","))
    for entry in (*overloads, *further):
        overload, _, dtype = entry.partition("@")

        def kernel(call, overload=overload):
            warn(f"aten::{overload}")
            return call()

        replace(overload, kernel, lambda call, dtype=dtype: not dtype or dtype == _dtype_of(call))


def _dtype_of(call) -> str:
    return str(call.element_type).removeprefix("torch.")


def xpu_warning(op: str) -> None:
    if os.environ.get("PYTORCH_DEBUG_XPU_FALLBACK") == "1":
        text = f"The operator '{op} on the XPU backend is falling back to run on the CPU."
        warnings.warn(text, stacklevel=1)
    else:
        once(warnings.warn, "Aten Op fallback from XPU to CPU happends.")


def mps_warning(op: str) -> None:
    """Warn as TORCH_WARN_ONCE does, which torch.set_warn_always makes repeat itself."""
    text = (
        f"The operator '{op}' is not currently supported on the MPS backend and will fall back to "
        "run on the CPU."
    )
    if torch.is_warn_always_enabled():
        warnings.warn(text, stacklevel=1)
    else:
        once(warnings.warn, text)


def npu_warning(op: str) -> None:
    once(
        _to_stderr,
        f"[W1225 VariableFallbackKernel.cpp:51] Warning: CAUTION: The operator '{op}' is not "
        "currently supported on the NPU backend and will fall back to run on the CPU.\n",
    )


def _to_stderr(text: str) -> None:
    os.write(2, text.encode())


@functools.cache
def once(say, text: str) -> None:
    """Say each text only the first time, as a backend does with its warnings."""
    say(text)
