"""The kind of check that compares a call on fake tensors with the same call on real ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch

from conformance.checks.kinds.samples import SampleCheck
from conformance.config.script_request import ScriptRequest
from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError
from conformance.devices.fake import DeclinedError, fake_result
from conformance.execution.check import Explanation
from conformance.judging import messages
from conformance.judging.failures import CaseFailure, Failure
from conformance.judging.judge import Judge
from conformance.judging.rules import Rules
from conformance.model import Case, Symptom
from conformance.repro import functions
from conformance.repro.calls import Statements
from conformance.repro.script import header_lines, standalone
from conformance.samples.sample import Sample

_CALLS_SHOWN = 3
_DECLINED = "PyTorch declines to make it on fake tensors"
_FAKE = "the fake kernel"  # begins the detail of each symptom that only this kind of check gives


def forms(result: Any) -> Iterator[dict[str, Any]]:
    """Yield what a compiler relies on in each tensor. A stride that is never used counts as 0."""
    if isinstance(result, (list, tuple)):
        for item in result:
            yield from forms(item)
    elif isinstance(result, torch.Tensor):
        axes = zip(result.shape, result.stride(), strict=True)
        yield {
            "shape": list(result.shape),
            "dtype": result.dtype,
            "device": result.device.type,
            "strides": [step if n > 1 and result.numel() else 0 for n, step in axes],
        }


@dataclass(frozen=True, kw_only=True)
class FakeKernels(SampleCheck):
    """Makes each call on the device and on fake tensors, and judges the results' forms alone."""

    def judge_call(self, judge: Judge, sample: Sample, torch_device: torch.device) -> None:
        try:
            failure = _disagreement(sample, torch_device)
        except DeclinedError:
            judge.tally.dropped[_DECLINED] += 1
            return
        if failure:
            judge.fail(failure)
        else:
            judge.count_own_comparisons(1)

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        symptom = request.symptom
        if not symptom.detail.startswith(_FAKE):  # the real call failed
            return super().transcribe(request, rules)
        samples = self.samples(request.case.plain, rules.device.profile.device_type)
        sample = next(islice(samples, symptom.call, None))
        call = Statements(replace(sample, op=replace(sample.op, canonical_form=None)))
        on_fakes = sample.source(call.function, lambda x: f"mode.from_tensor({call.name(x)})")
        comparison = [
            f"with {torch_private.FAKE_MODE} as mode:",
            f"    fake = list(forms({on_fakes}))",
            f"real = list(forms({call.expression}))",
            "print('fake:', fake, 'real:', real, sep='\\n')",
            "assert fake == real",
        ]
        headline = "gives another form on fake tensors than on real ones"
        header = header_lines(rules, headline, symptom, "This is the case's own input.")
        definitions = [*call.definitions, *functions.definitions(forms)]
        return standalone(header, definitions, [[*call.inputs()], comparison], rules, request)

    def explain(self, case: Case, device_type: str) -> Explanation:
        first = islice(self.samples(case, device_type), _CALLS_SHOWN)
        return Explanation(
            self.basis,
            reference="the same call on the device, with real tensors",
            bound="none: shapes, dtypes, devices and the strides in use must be equal",
            calls=[messages.failure(sample, f"Call {n}") for n, sample in enumerate(first, 1)],
        )


def _disagreement(sample: Sample, torch_device: torch.device) -> Failure | None:
    """Return the first difference between the fake and the real result, if there is one.

    Raises a DeviceError if the real call raises, and a DeclinedError if the fake one is declined.
    """
    real = list(forms(Call(sample, torch_device).make()))
    forward = replace(sample, grad_inputs=())
    try:  # on new tensors, since the real call may have resized its own
        fake = list(forms(fake_result(Call(forward, torch_device), torch_device)))
    except DeviceError as error:
        return _failure(sample, "form", f"raises {error.symptom().detail}")
    if len(fake) != len(real):
        return _failure(sample, "form", f"gives {len(fake)} tensors, and the device {len(real)}")
    for what in ("shape", "dtype", "device", "strides"):
        for position, (ours, theirs) in enumerate(zip(fake, real, strict=True)):
            if ours[what] != theirs[what]:
                text = f"gives output {position} the {what} {ours[what]}"
                kind = "strides" if what == "strides" else "form"
                return _failure(sample, kind, f"{text}, and the device {theirs[what]}")
    return None


def _failure(sample: Sample, kind: str, text: str) -> Failure:
    summary = f"{_FAKE} {text}"
    return CaseFailure(
        sample, messages.failure(sample, summary), Symptom(kind=kind, detail=summary)
    )
