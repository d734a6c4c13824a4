"""Makes a call on fake tensors, which have a shape, a dtype and strides, but no values."""

from __future__ import annotations

from typing import Any

import torch

from conformance.devices import torch_private
from conformance.devices.call import Call, arguments_of, on_device
from conformance.numerics.nested import leaves


class DeclinedError(Exception):
    """The result depends on the tensors' values, or the operator has no fake kernel."""


def fake_result(call: Call, torch_device: torch.device) -> Any:
    """Return the call's result as the compiler sees it, and trace its backward pass if it has one.

    Raises a DeclinedError if PyTorch declines on purpose, and otherwise a DeviceError.
    """
    mode, declining = torch_private.fake_mode()
    sample = call.sample
    with on_device():
        fakes = {x: mode.from_tensor(tensor) for x, tensor in call.tensors.items()}
        grad_inputs = [fakes[sample.operands[n]].requires_grad_() for n in sample.grad_inputs]
        args, kwargs = arguments_of(sample, fakes, torch_device)
        try:
            with mode:
                result = sample.op.function(*args, **kwargs)
                outputs = [x for x in leaves(result) if getattr(x, "requires_grad", False)]
                if outputs and grad_inputs:
                    ones = [*map(torch.ones_like, outputs)]
                    torch.autograd.grad(outputs, grad_inputs, ones, allow_unused=True)
                return result
        except declining as error:
            reason = f"{type(error).__name__}: {error}"
    raise DeclinedError(reason)
