"""The kind of check whose calls PyTorch may decline to differentiate or to batch on a device."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from conformance.checks.kinds.samples import SampleCheck
from conformance.devices.call import Call, DeviceError
from conformance.execution.blame import blamed
from conformance.execution.context import Context
from conformance.execution.sample_source import samples_to_run
from conformance.judging.judge import Judge
from conformance.model import Case

_DECLINED = "PyTorch has no such derivative or batching rule for the device's kernel"
_DECLINES = re.compile(
    r"use forward AD with \S+ that does not support it|derivative for \S+ is not implemented"
    r"|Batching rule not implemented for"
)


@dataclass(frozen=True, kw_only=True)
class Transformed(SampleCheck):
    """Drops a call if the device picks a fused kernel that PyTorch cannot transform."""

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        (judge,) = map(context.new_judge, cases)
        for sample in samples_to_run(judge, context):
            with blamed(judge, sample, context.device):
                try:
                    judge.compare(sample, Call(sample, context.device.torch_device).run_eagerly())
                except DeviceError as error:
                    is_first_gradient = sample.grad_output is not None
                    if is_first_gradient or not _DECLINES.search(str(error)):
                        raise
                    judge.tally.dropped[_DECLINED] += 1
        judge.tally.was_traced = True
        return [judge]
