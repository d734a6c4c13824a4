"""Runs a known defect's witness, the few lines of PyTorch that show it, inside a worker."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any
from unittest import mock

import torch

from conformance.config.defects import defects, quote
from conformance.devices import torch_private
from conformance.devices.call import DeviceError, as_argument, on_device
from conformance.devices.device import Device
from conformance.model import Answer
from conformance.numerics.nested import leaves

_LONGEST_EXCEPTION = 300


def run_witness(device: Device, subject: tuple[str, bool]) -> dict[str, Any]:
    """Run the witness that `subject` names, on the CPU if its flag is set or else on the device.

    The reply has the witness's `answer` and whether the device is still `healthy`. If the witness
    could not be run, it has only `trouble`, which says why.
    """
    name, on_host = subject
    defect = defects()[name]
    try:
        answer = Answer(values=_values(defect.witness, device, on_host))
    except DeviceError as error:
        if tool := torch_private.missing_tool(error):
            return {"trouble": f"it needs {tool}"}
        if error.out_of_memory:
            return {"trouble": "it ran out of memory"}
        answer = Answer(raised=quote(str(error), defect.raises) or str(error)[:_LONGEST_EXCEPTION])
    finally:
        device.adapter.release_memory()
    return {"answer": answer.plain(), "healthy": device.is_healthy()}


def _values(source: str, device: Device, on_host: bool) -> list[str]:
    settings = device.profile.compile
    arguments = (
        {"backend": settings.backend, "options": settings.options or None} if settings else {}
    )
    names = {"torch": torch, "F": torch.nn.functional, "__name__": "__main__"}
    code = compile(source, "<witness>", "exec")
    with (
        warnings.catch_warnings(),
        mock.patch.object(torch, "compile", partial(torch.compile, **arguments)),
        torch.device("cpu") if on_host else as_argument(device.torch_device),
        on_device(),
    ):
        warnings.simplefilter("ignore")
        if "torch.compile" in source:
            torch.compiler.reset()
        exec(code, names)
        return [str(value) for each in leaves(names["answer"]) for value in _flat(each)]


def _flat(answer: Any) -> list[Any]:
    return answer.detach().cpu().flatten().tolist() if torch.is_tensor(answer) else [answer]
