"""Checks which device a tensor is on, and which device is the current one."""

from __future__ import annotations

from contextlib import suppress

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.devices.runtime import module_of

ACCELERATOR = "the documentation of torch.accelerator"


@scenario("device", basis="the documentation of torch.device, Tensor.to and the factories")
def tensors_know_their_device(test: Scenario) -> None:
    """Each way of asking for the device gives a tensor on it."""
    x = test.random(3, 5)
    test.expect(x.device.type == test.device.type, f"a tensor is not on {x.device}")
    test.expect(x.to(x.device) is x, "a move to its own device returns the tensor itself")
    with torch.device(x.device):
        in_context = torch.ones(3)
    made = {
        "a factory in the device's context": in_context,
        "a factory that is given its name": torch.zeros(3, device=str(x.device)),
        "torch.tensor": torch.tensor([1.0, 2.0], device=x.device),
        "ones_like": torch.ones_like(x),
        "new_zeros": x.new_zeros(3),
        "to(tensor)": torch.ones(3).to(x),
        "a product with a scalar tensor on the CPU": x * torch.tensor(2.0),
    }
    for way, tensor in made.items():
        test.expect(tensor.device == x.device, f"{way} gives {x.device}, and not {tensor.device}")
    test.expect(torch.ones_like(x, device="cpu").is_cpu, "ones_like takes another device")


@scenario("device_count", basis=ACCELERATOR, needs=["accelerator"])
def counts_devices(test: Scenario) -> None:
    """The accelerator is available, and its count includes the device that is in use."""
    accelerator, module = torch.accelerator, module_of(test.device)
    count, index = accelerator.device_count(), test.random(1).device.index or 0
    test.expect(accelerator.is_available(), "the accelerator is available")
    test.expect(index < count, f"the count, {count}, includes device {index}")
    test.expect(0 <= accelerator.current_device_index() < count, "the current device is counted")
    if hasattr(module, "device_count"):
        test.expect(module.device_count() == count, "the device's module gives the same count")


@scenario("device_index", basis=ACCELERATOR, needs=["accelerator"])
def context_restores(test: Scenario) -> None:
    """A device is current within its context, and the earlier one is current again after it."""
    accelerator, (own, other) = torch.accelerator, two_indices(test)
    current = accelerator.current_device_index
    with accelerator.device_index(other):
        test.expect(current() == other, "the context sets the device")
        index = torch.empty(1, device=test.device.type).device.index or 0
        test.expect(index == other, "a tensor with no index goes to the current device")
        with suppress(LookupError), accelerator.device_index(own):
            test.expect(current() == own, "a nested context sets the device")
            raise LookupError
        test.expect(current() == other, "an exception restores the device")
        accelerator.set_device_index(-1)
        test.expect(current() == other, "a negative index changes nothing")
    test.expect(current() == own, "leaving the context restores the device")


@scenario("add", basis="the accelerator guide on device guards", needs=["accelerator"])
def operators_follow_operands(test: Scenario) -> None:
    """An operator runs on its operands' device, and leaves the current device alone."""
    (own, other), host = two_indices(test), torch.arange(1031.0)
    x = host.to(test.device).to(torch.device(test.device.type, other))
    total = x + x
    test.expect((total.device.index or 0) == other, "the result is on the operands' device")
    test.expect_equal(total, 2 * host, "the result is right")
    test.expect(torch.accelerator.current_device_index() == own, "the current device is unchanged")


def two_indices(test: Scenario) -> tuple[int, int]:
    """Return the current device's index and the next one's, which is the same if it is alone."""
    own, count = torch.accelerator.current_device_index(), torch.accelerator.device_count()
    if count == 1:
        test.note("it was tried with one device, and shows little without a second")
    return own, (own + 1) % count
