"""The base class of checks that repeat each small call at a size too large to judge whole."""

from __future__ import annotations

import gc
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from conformance.checks.kinds.samples import SampleCheck
from conformance.devices.call import arguments_of
from conformance.devices.device import Device
from conformance.devices.graph import Graph
from conformance.execution.blame import blamed
from conformance.execution.context import Context
from conformance.execution.sample_source import samples_to_run
from conformance.judging.judge import Judge
from conformance.samples.sample import Function, Sample


class FullSizeCheck(SampleCheck):
    """Runs the small samples as usual, and then each of them at full size.

    The small ones show cheaply that the operator works, and whether it falls back.
    """

    def follow_up(self, judge: Judge, context: Context) -> None:
        for small in samples_to_run(judge, context):
            with blamed(judge, small, context.device, at=0 if small.enlargement else None):
                self.run_at_full_size(small, judge, context)
            gc.collect(1)  # an exception's frames may hold the tensors
            context.device.adapter.release_memory()

    @abstractmethod
    def run_at_full_size(self, small: Sample, judge: Judge, context: Context) -> None:
        """Make the large call that the small one stands for, and hand its outputs to the judge."""


def eager_function(sample: Sample, device: Device) -> Function:
    """Turn a sample into a function of the tensors that take the place of its operands."""

    def function(*tensors: torch.Tensor) -> Any:
        given = dict(zip(sample.operands, tensors, strict=True))
        args, kwargs = arguments_of(sample, given, device.torch_device)
        return sample.op.function(*args, **kwargs)

    return function


@contextmanager
def function_under_test(sample: Sample, judge: Judge, device: Device) -> Iterator[Function]:
    """Yield the sample as a function of tensors, compiled if the judge's case is."""
    if not judge.case.mode.is_compiled:
        yield eager_function(sample, device)
        return
    graph = Graph([sample], device, judge.case.mode)
    yield lambda *tensors: graph(*tensors)[0]
    if graph.eager_fallback:
        judge.tally.places["eager"] = graph.eager_fallback
