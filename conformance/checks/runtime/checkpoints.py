"""Checks that a model on the device can be saved, loaded and copied at all."""

from __future__ import annotations

import copy
import io
from typing import Any

import torch

from conformance.checks.kinds.scenario import Scenario, scenario


def reloaded(value: Any, **options: Any) -> Any:
    """Save the value, and return what torch.load makes of it with these options."""
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


@scenario("load", basis="the documentation of torch.load")
def round_trip(test: Scenario) -> None:
    """A saved tensor comes back with its values, on its device or on the one asked for."""
    x = test.random(5, 7)
    back, on_host = reloaded(x), reloaded(x, map_location="cpu")
    test.expect(back.device == x.device, f"it is loaded to {x.device}, and not to {back.device}")
    test.expect_equal(back, x, "it keeps its values")
    test.expect(on_host.is_cpu, f"map_location='cpu' does not load it to {on_host.device}")
    test.expect_equal(on_host, x, "it keeps its values on the CPU")


@scenario("deepcopy", basis="the documentation of copy.deepcopy, which tensors implement")
def deep_copy(test: Scenario) -> None:
    """A deep copy has the values and the device of its original, and none of its memory."""
    host = test.random(5, 7).cpu()
    x = host.clone().to(test.device)
    twin = copy.deepcopy(x)
    test.expect(twin.device == x.device, f"the copy is on {x.device}, and not on {twin.device}")
    test.expect_equal(twin, host, "the copy has the original's values")
    twin.zero_()
    test.expect_equal(x, host, "a write to the copy leaves the original alone")
