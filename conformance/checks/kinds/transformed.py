"""The kind of check whose calls PyTorch may decline to differentiate or to batch on a device."""

from __future__ import annotations

import re
from dataclasses import dataclass

import torch

from conformance.checks.kinds.samples import SampleCheck
from conformance.devices.call import DeviceError
from conformance.judging.judge import Judge
from conformance.samples.sample import Sample

_DECLINED = "PyTorch has no such derivative or batching rule for the device's kernel"
_DECLINES = re.compile(
    r"use forward AD with \S+ that does not support it|derivative for \S+ is not implemented"
    r"|Batching rule not implemented for"
)


@dataclass(frozen=True, kw_only=True)
class Transformed(SampleCheck):
    """Drops a call if the device picks a fused kernel that PyTorch cannot transform."""

    def judge_call(self, judge: Judge, sample: Sample, torch_device: torch.device) -> None:
        try:
            super().judge_call(judge, sample, torch_device)
        except DeviceError as error:
            is_first_gradient = sample.grad_output is not None
            if is_first_gradient or not _DECLINES.search(str(error)):
                raise
            judge.tally.dropped[_DECLINED] += 1
