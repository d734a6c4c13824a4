"""Makes a call on fake tensors, which have a shape, a dtype and strides, but no values."""

from __future__ import annotations

from typing import Any

import torch

from conformance.devices import torch_private
from conformance.devices.call import Call, arguments_of, on_device


class DeclinedError(Exception):
    """The result depends on the tensors' values, or the operator has no fake kernel."""


def fake_result(call: Call, torch_device: torch.device) -> Any:
    """Return the call's result as the compiler sees it while tracing.

    Raises a DeclinedError if PyTorch declines on purpose, and a DeviceError for any other exception.
    """
    mode, declining = torch_private.fake_mode()
    with on_device():
        fakes = {x: mode.from_tensor(tensor) for x, tensor in call.tensors.items()}
        args, kwargs = arguments_of(call.sample, fakes, torch_device)
        try:
            with mode:
                return call.sample.op.function(*args, **kwargs)
        except declining as error:
            reason = f"{type(error).__name__}: {error}"
    raise DeclinedError(reason)
