"""The requests about a failure that a worker answers, each through the case's check."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from conformance.config.script_request import ScriptRequest
from conformance.devices.device import Device
from conformance.execution.check import Check, check_of
from conformance.judging.rules import Rules

Writer = Callable[[ScriptRequest, Rules], str]


def transcribe(device: Device, subject: Any) -> dict[str, str]:
    """Write the failure down as it is, without touching the device."""
    return _answer(device, subject, lambda check: check.transcribe)


def shrink(device: Device, subject: Any) -> dict[str, str]:
    """Make the failure as simple as the time allows, by trying it on the device."""
    return _answer(device, subject, lambda check: check.shrink)


def diagnose(device: Device, subject: Any) -> dict[str, Any]:
    """Try the failing call in other ways, and say whether the device still works after that."""
    request, found = ScriptRequest.model_validate(subject), None
    with _quietly(), suppress(Exception):  # the failure then goes by its symptom alone
        rules = Rules(device, request.case, request.known.exact)
        found = check_of(request.case).diagnose(request, rules)
    return {"diagnosis": found and found.plain(), "healthy": device.is_healthy()}


@contextmanager
def _quietly() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _answer(device: Device, subject: Any, writer_of: Callable[[Check], Writer]) -> dict[str, str]:
    request = ScriptRequest.model_validate(subject)
    rules = Rules(device, request.case, request.known.exact)
    try:
        with _quietly():
            return {"script": writer_of(check_of(request.case))(request, rules)}
    except Exception as error:  # a bug here may lose the script, but must not end the worker
        return {"problem": f"{type(error).__name__}: {error}"}
