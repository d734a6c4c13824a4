"""The two requests for a reproducer that a worker answers. The case's check writes the script."""

from __future__ import annotations

import warnings
from collections.abc import Callable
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


def _answer(device: Device, subject: Any, writer_of: Callable[[Check], Writer]) -> dict[str, str]:
    request = ScriptRequest.model_validate(subject)
    rules = Rules(device, request.case, request.known.exact)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return {"script": writer_of(check_of(request.case))(request, rules)}
    except Exception as error:  # a bug here may lose the script, but must not end the worker
        return {"problem": f"{type(error).__name__}: {error}"}
