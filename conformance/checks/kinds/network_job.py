"""What the body of a check of networks is given.

A reproducer carries a copy of this class, so it may use nothing but torch.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

Batch = tuple[list[torch.Tensor], torch.Tensor]  # a network's inputs, and their target
Tensors = dict[str, torch.Tensor]  # by the words for each in a message


class Job:
    """A network and its data on one device. Both are the same for every device and dtype.

    `architecture` makes a module that also has the methods `batch`, `loss` and `optimizer`.
    """

    def __init__(
        self,
        architecture: Callable[[], Any],
        device: torch.device,
        dtype: torch.dtype,
        autocast: torch.dtype | None = None,
        compiler: Callable[[Any], Any] | None = None,
    ) -> None:
        self.device, self.dtype, self.autocast, self._compiler = device, dtype, autocast, compiler
        with torch.random.fork_rng(devices=[], device_type="cpu"):
            torch.default_generator.manual_seed(0)
            network = architecture()
            # The zeros and ones that norms start with would hide a kernel that ignores them.
            for x in network.state_dict().values():
                if x.ndim == 1:
                    x += (torch.rand_like(x) - 0.5) / 2
            drawn = [network.batch() for _ in range(3)]
        self.network = network.to(dtype).to(device)
        self._batches = [([*map(self._moved, inputs)], self._moved(y)) for inputs, y in drawn]

    def batches(self, count: int) -> list[Batch]:
        return self._batches[:count]

    def prepared(self, function: Callable[..., Any], eager: bool = False) -> Callable[..., Any]:
        """Return the function as the job runs it: perhaps compiled, and perhaps under autocast."""
        called = self._compiler(function) if self._compiler and not eager else function

        def call(*args: Any) -> Any:
            with (
                torch.autocast(self.device.type, self.autocast) if self.autocast else nullcontext()
            ):
                return called(*args)

        return call

    def results(self, found: Tensors) -> Tensors:
        """Download these tensors, and then the network's parameters and buffers, as float64."""
        found = found | {f"the final {name}": x for name, x in self.network.state_dict().items()}
        # All go in one copy, since a lazy device compiles and runs a graph for each copy.
        flat = torch.cat([x.detach().flatten().to(self.dtype) for x in found.values()])
        parts = flat.cpu().double().split([x.numel() for x in found.values()])
        return {name: part.view(found[name].shape) for name, part in zip(found, parts, strict=True)}

    def _moved(self, x: torch.Tensor) -> torch.Tensor:
        return (x.to(self.dtype) if x.is_floating_point() else x).to(self.device)
