"""Checks the ways in which a tensor leaves its process or its owner: save, deepcopy and DLPack."""

from __future__ import annotations

import copy

import torch

from conformance.checks.kinds.scenario import Scenario, scenario
from conformance.checks.runtime.checkpoints import reloaded
from conformance.numerics.dtypes import WITH_COMPLEX

LOAD = "the documentation of torch.load"
VIEWS = "the notes on serialization: saving and loading tensors preserves views"


def tensors_by_layout(test: Scenario) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Return tensors of the case's dtype, each on the device and on the host."""
    count = torch.arange(105).view(3, 5, 7)  # an odd number, so the bytes fill no whole word
    host = count % 3 == 1 if test.dtype is torch.bool else count.to(test.dtype)
    if host.is_floating_point() or host.is_complex():
        host = host / (3 + 1j if host.is_complex() else 3)  # so that every bit is used
    x = host.clone().to(test.device)
    return {
        "a contiguous tensor": (x, host),
        "a transposed tensor": (x.mT, host.mT),
        "a slice with gaps": (x[1:, :, 1::2], host[1:, :, 1::2]),
        "an expanded tensor": (x[1].expand(2, 5, 7), host[1].expand(2, 5, 7)),
        "a scalar": (x[1, 2, 3], host[1, 2, 3]),
        "an empty tensor": (host[:0].clone().to(test.device), host[:0]),
    }


@scenario(["load", "deepcopy"], basis=LOAD, dtypes=WITH_COMPLEX)
def keeps_values(test: Scenario) -> None:
    """A tensor of any layout keeps its dtype, its shape, its values and its device."""
    for name, (x, host) in tensors_by_layout(test).items():
        back = reloaded(x) if test.op == "load" else copy.deepcopy(x)
        test.expect(back.device == x.device, f"{name} does not come back on {back.device}")
        test.expect_equal(back, host, f"{name} comes back as it was")


@scenario("load", basis=LOAD)
def maps_to_the_host(test: Scenario) -> None:
    """Each form of map_location brings a checkpoint from the device to the CPU."""
    forms = {"a string": "cpu", "a device": torch.device("cpu")}
    for form, location in forms.items():
        for name, (x, host) in tensors_by_layout(test).items():
            back = reloaded(x, map_location=location)
            test.expect(back.is_cpu, f"{form} brings {name} to the CPU")
            test.expect_equal(back, host, f"{name} keeps its values")


@scenario("load", basis=LOAD)
def maps_to_the_device(test: Scenario) -> None:
    """Each form of map_location brings a checkpoint from the CPU to the device."""
    device = test.random(1).device
    forms = {"a string": str(device), "a device": device, "a dict": {"cpu": str(device)}}
    for form, location in forms.items():
        for name, (_, host) in tensors_by_layout(test).items():
            back = reloaded(host, map_location=location)
            test.expect(back.device == device, f"{form} brings {name} to the device")
            test.expect_equal(back, host, f"{name} keeps its values")


@scenario("load", basis=VIEWS)
def keeps_shared_storage(test: Scenario) -> None:
    """Tensors that shared their memory when they were saved share it when they are loaded."""
    x = test.random(6, 8)
    expect_shared(test, *reloaded([x, x[2:, ::2]]))


def expect_shared(test: Scenario, base: torch.Tensor, view: torch.Tensor) -> None:
    """Expect that `view` is `base[2:, ::2]`, and no copy of it."""
    expected = base.cpu().clone()
    expected[2:, ::2] = 7
    view.fill_(7)
    test.expect_equal(base, expected, "a write to the view reaches its base")


@scenario(["load", "deepcopy"], basis="the notes on serialization: saving and loading modules")
def restores_a_model(test: Scenario) -> None:
    """A model's copy has its parameters and buffers, on the device, and its weights stay tied."""
    nn = torch.nn
    first, last = nn.Linear(4, 4), nn.Linear(4, 4)
    model = nn.Sequential(first, nn.BatchNorm1d(4), last).to(test.device)
    last.weight = first.weight
    saved = {name: x.cpu().clone() for name, x in model.state_dict().items()}
    if test.op == "load":
        checkpoint, twin = reloaded(model.state_dict()), model
    else:
        checkpoint, twin = None, copy.deepcopy(model)
    for tensor in model.state_dict(keep_vars=True).values():
        with torch.no_grad():
            tensor.fill_(3)
    if checkpoint:
        twin.load_state_dict(checkpoint)
    test.expect(twin[2].weight is twin[0].weight, "the weights stay tied")
    for name, x in twin.state_dict().items():
        test.expect(x.device == first.weight.device, f"{name} is on the device")
        test.expect_equal(x, saved[name], f"{name} has the values that it had")


@scenario(
    "from_dlpack",
    basis="the documentation of torch.from_dlpack",
    dtypes=WITH_COMPLEX,
    needs=["dlpack"],
)
def shares_through_dlpack(test: Scenario) -> None:
    """A tensor that went through DLPack has the same values, in the same memory."""
    tensors = tensors_by_layout(test)
    for name, (x, host) in tensors.items():
        back = torch.from_dlpack(x)
        test.expect(back.device == x.device, f"{name} does not come back on {back.device}")
        test.expect_equal(back, host, f"{name} comes back as it was")
    x, host = tensors["a slice with gaps"]
    torch.from_dlpack(x).zero_()
    test.expect_equal(x, torch.zeros_like(host), "a write to the import reaches the original")
