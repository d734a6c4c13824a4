"""What a worker does for `conformance trace` and for a file of signatures.

Each function takes the device and plain data, and returns plain data.
"""

from __future__ import annotations

from typing import Any

import torch

from conformance.config.defects import KnownDefects
from conformance.config.script_request import ScriptRequest
from conformance.devices.call import Call, DeviceError, as_argument
from conformance.devices.device import Device
from conformance.devices.fallback_detector import detector_of
from conformance.model import Status
from conformance.tracing.culprit import traced
from conformance.tracing.journal import Judgement, gravity
from conformance.tracing.judge import CallJudge
from conformance.tracing.kernels import Kernel, kernel_named, tensors_in
from conformance.tracing.made_up import TooLargeError, arguments_for
from conformance.tracing.portable import make_call
from conformance.tracing.reproducer import reproduce, reproduce_crash
from conformance.tracing.saved import SavedCall
from conformance.tracing.signatures import Signature

_CPU = torch.device("cpu")


def write_script(device: Device, subject: dict[str, Any]) -> str | None:
    """Write the reproducer of a saved call, or of a signature whose call crashed."""
    request = ScriptRequest.model_validate(subject["request"])
    if subject["saved"]:
        return reproduce(device, SavedCall.load(subject["saved"]), request)
    return reproduce_crash(device, Signature.model_validate_json(subject["signature"]), request)


def find_fallback(device: Device, text: str) -> str:
    """Make a call of that signature, and return the evidence that it ran on the CPU, or ""."""
    signature = Signature.model_validate_json(text)
    kernel = kernel_named(signature.op)
    assert kernel is not None
    judge = CallJudge(device, KnownDefects(), kernel, signature, {})
    sample = judge.sample(arguments_for(kernel, signature, _CPU))
    dtypes = frozenset(x.dtype.name for x in sample.operands)
    with detector_of(device).watching_fallbacks(dtypes) as evidence:
        try:
            Call(sample, device.torch_device).make()
        except DeviceError:
            return ""
    return evidence.notice


def replay(device: Device, subject: dict[str, Any]) -> dict[str, Any]:
    """Make a recorded call with made-up values, and judge the kernels that it reaches."""
    signature = Signature.model_validate_json(subject["signature"])
    known = KnownDefects.model_validate(subject["known"])
    kernel = kernel_named(signature.op)
    if kernel is None:
        return _skipped(f"torch {torch.__version__} has no such operator")
    # This also keeps a file from naming an operator that reads or writes files.
    if reason := kernel.not_judged or _why_invalid(kernel, signature):
        return _skipped(reason)
    raised: list[Exception] = []

    def run() -> None:
        try:
            make_call(kernel, arguments)
        except Exception as error:
            raised.append(error)

    try:
        arguments = arguments_for(kernel, signature, as_argument(device.torch_device))
    except (TooLargeError, torch.OutOfMemoryError) as error:
        return _skipped(str(error).partition("\n")[0])
    with traced(run, device, known, compiled=False) as recording:
        worst = max(recording.judgements, key=gravity, default=None)
        if worst is None or (raised and worst.status is not Status.FAIL):
            return _skipped(f"it raised {raised[0]!r:.200}" if raised else "no call was judged")
        if worst.case and worst.symptom and worst.saved and not worst.defects:
            request = ScriptRequest(
                case=worst.case, symptom=worst.symptom, known=known, **subject["limits"]
            )
            script = reproduce(device, SavedCall.load(worst.saved), request)
            worst = worst.model_copy(update={"script": script or ""})
    return worst.plain()


def _why_invalid(kernel: Kernel, signature: Signature) -> str:
    """Try the arguments on the CPU first. A device may be lost to an index that is out of range."""
    if unknown := signature.arguments.keys() - set(kernel.parameters):
        return f"in torch {torch.__version__} it has no argument {min(unknown)}"
    try:
        arguments = arguments_for(kernel, signature, _CPU)
        if not all(x.is_floating_point() for x in tensors_in(arguments)):
            make_call(kernel, arguments)
    except TooLargeError as error:
        return str(error)
    except Exception as error:
        return f"the CPU refuses it with made-up values: {error!r:.200}"
    return ""


def _skipped(reason: str) -> dict[str, Any]:
    return Judgement(status=Status.SKIPPED, message=reason).plain()
