"""Records which operators are called, with the legacy profiler."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from conformance.devices.torch_private.errors import private_api


@contextmanager
def recorded_operators() -> Iterator[set[str]]:
    """Collect the names of the operators called. The public profiler takes seconds to parse."""
    autograd: Any = torch.autograd
    names: set[str] = set()
    with private_api("record operators"):
        settings, stop = torch._C._profiler._ExperimentalConfig(), autograd._disable_profiler_legacy
        state = autograd.ProfilerState.CPU
        autograd._enable_profiler_legacy(autograd.ProfilerConfig(state, *[False] * 5, settings))
    try:
        yield names
    finally:
        with private_api("record operators"):
            names.update(event.name() for thread in stop() for event in thread)


@contextmanager
def unrecorded() -> Iterator[None]:
    """Hide the block's operators from `recorded_operators`, if this torch supports that."""
    enable = getattr(torch.autograd, "_enable_record_function", lambda on: None)
    enable(False)
    try:
        yield
    finally:
        enable(True)
