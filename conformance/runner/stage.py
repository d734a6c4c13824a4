"""What the drivers of the exhaustive level work with, once a case's small calls have passed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from conformance.devices.call import Call, on_device
from conformance.devices.device import Device
from conformance.devices.graph import Graph
from conformance.devices.listener import Heard
from conformance.numerics.trial import Function, Trial
from conformance.runner.judge import Judge


@dataclass(frozen=True)
class Stage:
    device: Device
    judge: Judge
    listening: Callable[[], AbstractContextManager[Heard]]
    beat: Callable[[], None]  # tells the supervisor that the case is getting on

    @contextmanager
    def own_work(self) -> Iterator[Heard]:
        """Around the kit's own kernels, whose fallbacks are not the case's."""
        with self.listening() as heard, on_device():
            yield heard

    def eager(self, trial: Trial) -> Function:
        """The trial's call, for tensors in the place of its operands."""
        call = Call(trial, self.device.place)

        def function(*tensors: torch.Tensor) -> Any:
            call.tensors = dict(zip(trial.operands, tensors, strict=True))
            try:
                return call.make()
            finally:
                call.tensors = {}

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
