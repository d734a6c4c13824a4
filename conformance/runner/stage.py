"""What the drivers of the exhaustive level work with, once a case's small calls have passed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from conformance.devices.call import arguments_of, on_device
from conformance.devices.device import Device
from conformance.devices.graph import Graph
from conformance.devices.listener import Heard
from conformance.judging.judge import Judge
from conformance.numerics.trial import Function, Trial


@dataclass(frozen=True)
class Stage:
    device: Device
    judge: Judge
    listening: Callable[[Iterable[str]], AbstractContextManager[Heard]]  # to calls in those dtypes
    beat: Callable[[], None]  # tells the supervisor that the case is getting on

    @contextmanager
    def own_work(self) -> Iterator[Heard]:
        """Around the kit's own kernels, whose fallbacks are not the case's."""
        with self.listening(()) as heard, on_device():
            yield heard

    def eager(self, trial: Trial) -> Function:
        """The trial's call, for tensors in the place of its operands."""
        place = self.device.place

        def function(*tensors: torch.Tensor) -> Any:
            args, kwargs = arguments_of(
                trial, dict(zip(trial.operands, tensors, strict=True)), place
            )
            return trial.op.function(*args, **kwargs)

        return function

    @contextmanager
    def tested(self, trial: Trial) -> Iterator[Function]:
        """As `eager`, in the case's mode."""
        if self.judge.case.mode == "eager":
            yield self.eager(trial)
            return
        graph = Graph([trial], self.device, self.judge.case.mode)
        yield lambda *tensors: graph(*tensors)[0]
        if graph.escape:
            self.judge.places["eager"] = graph.escape
