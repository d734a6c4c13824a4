"""The kind of check whose calls take sparse tensors, of which devices offer different parts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from conformance.checks.kinds.samples import SampleCheck
from conformance.devices.call import DeviceError
from conformance.execution.context import Context
from conformance.judging.judge import Judge
from conformance.model import Case
from conformance.samples.sample import Sample

_DECLINED = "the device declines a sparse call that PyTorch does not promise"
# A kernel lacks a dtype other than float32, or addmm lacks a combination of layouts.
_DECLINES = re.compile(r"not implemented for '(?!Float')\w+'|computation on \w+ is not implemented")


@dataclass(frozen=True, kw_only=True)
class SparseCheck(SampleCheck):
    """Drops an optional call that the device declines in the words of PyTorch's own devices."""

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        (judge,) = map(context.new_judge, cases)
        # Without this, every reference would be computed before its call is dropped.
        if lack := judge.rules.lacking_capability(["sparse"]):
            judge.tally.drop_for(lack)
            return [judge]
        return super().run(cases, context)

    def judge_call(self, judge: Judge, sample: Sample, torch_device: torch.device) -> None:
        try:
            super().judge_call(judge, sample, torch_device)
        except DeviceError as error:
            if not (sample.may_be_rejected and _DECLINES.search(str(error))):
                raise
            judge.tally.dropped[_DECLINED] += 1
