"""The two ways to a device's streams and events: its own module, and torch's generic classes.

They share little code, so a backend can have one right and the other wrong. Reproducers carry
copies of these classes, without decorators or base classes.
"""

from __future__ import annotations

from typing import Any

import torch

from conformance.checks.kinds.scenario import Scenario
from conformance.devices.runtime import module_of


class OwnInterface:
    """Streams and events as the device's module has them, such as torch.cuda.Stream."""

    def __init__(self, device: torch.device) -> None:
        self.name = f"torch.{device.type}"
        self.module = module_of(device)

    def new_stream(self) -> Any:
        return self.module.Stream()

    def new_event(self, **options: bool) -> Any:
        return self.module.Event(**options)

    def on(self, stream: Any) -> Any:
        """Return a context in which the stream is the current one."""
        return self.module.stream(stream)


class GenericInterface:
    """Streams and events as every accelerator has them: torch.Stream and torch.Event."""

    def __init__(self, device: torch.device) -> None:
        self.name = "torch.accelerator"
        self.module: Any = torch.accelerator
        self._device = device

    def new_stream(self) -> Any:
        return torch.Stream(self._device)

    def new_event(self, **options: bool) -> Any:
        return torch.Event(self._device, **options)

    def on(self, stream: Any) -> Any:
        """Return a context in which the stream is the current one."""
        return stream


Interface = OwnInterface | GenericInterface


def interfaces(test: Scenario) -> list[Interface]:
    """List the interfaces of a device that has streams or events, its own one first."""
    has_own = hasattr(module_of(test.device), "Event" if "streams" in test.lacks else "Stream")
    if not has_own:
        return [GenericInterface(test.device)]
    if "accelerator" in test.lacks or "streams" in test.lacks:
        return [OwnInterface(test.device)]
    return [OwnInterface(test.device), GenericInterface(test.device)]
