"""The kinds of check whose calls are invalid, so that the device is to refuse them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import torch

from conformance.checks.kinds.samples import SampleCheck
from conformance.config.script_request import ScriptRequest
from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError, as_argument, on_device
from conformance.devices.device import Device
from conformance.devices.transfer import dtype_name
from conformance.execution.blame import kit_errors
from conformance.execution.check import Check, Explanation
from conformance.execution.context import Context
from conformance.judging import messages
from conformance.judging.failures import CaseFailure, Raised
from conformance.judging.judge import Judge
from conformance.judging.placement import Placement
from conformance.judging.rules import MissingFeature, Rules
from conformance.model import Case, Mode, Symptom
from conformance.numerics.nested import leaves
from conformance.repro import functions
from conformance.repro.assertions import headline_of, watchdog_lines
from conformance.repro.calls import Statements
from conformance.repro.script import header_lines, standalone
from conformance.samples.sample import Sample

if TYPE_CHECKING:
    from conformance.opinfo.database import Entry

ON_THE_CPU = "one operand is on the CPU"

_CALLS_SHOWN = 3
_NO_BOUND = "none: any exception counts, and the device must work afterwards"
_FALLS_BACK = "PyTorch's fallback to the CPU takes operands from any device"
_ASSERTION = re.compile(r"device.side assert|assertion .*fail", re.IGNORECASE)


def refusal_of(call: Callable[[], Any]) -> tuple[Exception | None, bool]:
    """Return the exception that the call gives, if any, and whether it came only afterwards."""
    try:
        result = call()
    except Exception as error:
        return error, False
    if result is NotImplemented:  # which Python turns into a TypeError
        return TypeError(), False
    try:
        for each in result if isinstance(result, (list, tuple)) else [result]:
            if isinstance(each, torch.Tensor):
                each.cpu()
    except Exception as error:
        return error, True
    return None, False


def expect_refusal(call: Callable[[], Any], device: torch.device) -> None:
    error, is_asynchronous = refusal_of(call)
    print("refused with", repr(error))
    assert error is not None, "the invalid call was accepted"
    if not is_asynchronous:
        torch.ones(1).to(device).cpu()


def _judge_refusal(
    judge: Judge, call: Callable[[], Any], mistake: str, sample: Sample | None = None
) -> bool:
    """Make one invalid call, and return whether the device can go on."""
    device = judge.rules.device
    error, is_asynchronous = refusal_of(call)
    if error is None:  # an empty result is read without waiting for the kernel
        error, is_asynchronous = refusal_of(device.adapter.synchronize)[0], True
    is_healthy = device.is_healthy()
    if error is None:
        summary = f"the device accepts an invalid call: {mistake}"
        text = messages.failure(sample, summary) if sample else summary
        judge.fail(CaseFailure(sample, text, Symptom(kind="accepted", detail=mistake)))
    elif is_healthy or is_asynchronous or _ASSERTION.search(str(error)):
        judge.count_own_comparisons(1)
    else:
        judge.fail(Raised(sample, DeviceError(f"{type(error).__name__}: {error}")))
    return is_healthy and not judge.done


def _script(
    definitions: Sequence[str], calls: Sequence[Sequence[str]], request: ScriptRequest, rules: Rules
) -> str:
    symptom = request.symptom
    headline = headline_of(symptom, request.timeout)
    return standalone(
        header_lines(rules, headline, symptom, "Each call here is invalid."),
        [*dict.fromkeys([*definitions, *functions.definitions(expect_refusal)])],
        [watchdog_lines(symptom, request.timeout), *calls],
        rules,
        request,
    )


@dataclass(frozen=True, kw_only=True)
class InvalidCalls(SampleCheck):
    """Expects the device to refuse each sample that has a `mistake`, and judges others as usual."""

    def judge_call(self, judge: Judge, sample: Sample, torch_device: torch.device) -> None:
        if not sample.mistake:
            super().judge_call(judge, sample, torch_device)
        elif sample.mistake == ON_THE_CPU and Placement(judge.rules, {}).allows("cpu"):
            judge.tally.dropped[_FALLS_BACK] += 1
        elif not _judge_refusal(judge, Call(sample, torch_device).make, sample.mistake, sample):
            judge.drop_the_rest()

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        samples = list(self.samples(request.case.plain, rules.device.profile.device_type))
        number = request.symptom.call  # unknown after a crash
        chosen = samples if number is None else [samples[number]]
        calls = [Statements(sample) for sample in chosen if sample.mistake]
        if not calls:
            return super().transcribe(request, rules)
        paragraphs = [
            [*call.inputs(), f"expect_refusal(lambda: {call.expression}, device)"] for call in calls
        ]
        return _script([d for call in calls for d in call.definitions], paragraphs, request, rules)

    def explain(self, case: Case, device_type: str) -> Explanation:
        first = islice(self.samples(case, device_type), _CALLS_SHOWN)
        calls = [messages.failure(sample, sample.mistake or "a valid call") for sample in first]
        return Explanation(self.basis, "the CPU's refusal of the same call", _NO_BOUND, calls)


@dataclass(frozen=True, kw_only=True)
class ErrorInputs(Check):
    """Makes OpInfo's invalid calls. They are built on the device, since some share its memory."""

    entries: dict[str, list[Entry]]

    def cases(self) -> Iterator[Case]:
        return (Case(self.name, op, "float32", Mode.EAGER) for op in self.entries)

    def run(self, cases: Sequence[Case], context: Context) -> list[Judge]:
        (judge,) = map(context.new_judge, cases)
        with kit_errors(judge):
            lacks = self._lacks(judge)
            try:
                for call, text in self._calls(judge.case, context.device):
                    if text in lacks:  # a backend may have put another dtype in its place
                        judge.tally.drop_for(lacks[text])
                    elif not _judge_refusal(judge, call, f"PyTorch says {text!r}"):
                        break
            except DeviceError as error:  # the device could not make an input
                if lacks:
                    judge.tally.drop_for(next(iter(lacks.values())))
                else:
                    judge.fail(Raised(None, error))
        return [judge]

    def _lacks(self, judge: Judge) -> dict[str, MissingFeature]:
        """Map PyTorch's message for each call that needs a disclaimed dtype to that dtype."""
        found = {}
        with judge.on_the_host():
            for args, kwargs, text in self._on_the_cpu(judge.case):
                given = leaves([args, *kwargs.values()])
                dtypes = (dtype_name(x) for x in given if isinstance(x, torch.Tensor | torch.dtype))
                if lack := judge.rules.lacking_dtype(dtypes):
                    found[text] = lack
        return found

    def _on_the_cpu(self, case: Case) -> Iterator[tuple[Any, Any, str]]:
        return (each for entry in self.entries[case.op] for each in entry.info.error_inputs("cpu"))

    def _calls(self, case: Case, device: Device) -> Iterator[tuple[Callable[[], Any], str]]:
        for entry in self.entries[case.op]:
            with on_device():
                for args, kwargs, text in entry.info.error_inputs(_name_of(device)):
                    yield partial(entry.info.op, *args, **kwargs), text

    def transcribe(self, request: ScriptRequest, rules: Rules) -> str:
        name = "'cpu'" if rules.device.torch_device.type == "cpu" else "str(device)"
        loop = "for call in calls:\n    expect_refusal(call, device)"
        entries = self.entries[request.case.op]
        paragraphs = [[entry.info.error_inputs_source(name), loop] for entry in entries]
        return _script([torch_private.IMPORT_OPINFO], paragraphs, request, rules)

    def explain(self, case: Case, device_type: str) -> Explanation:
        calls = [f"a call of which PyTorch says {text!r}" for _, _, text in self._on_the_cpu(case)]
        return Explanation(self.basis, "OpInfo's error inputs", _NO_BOUND, calls[:_CALLS_SHOWN])


def _name_of(device: Device) -> str:
    return str(as_argument(device.torch_device))
