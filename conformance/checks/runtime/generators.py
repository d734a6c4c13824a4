"""Checks the device's random number generator."""

from __future__ import annotations

import torch

from conformance.checks.kinds.scenario import Scenario, scenario


@scenario("manual_seed", basis="the documentation: torch.manual_seed seeds every device")
def seed_repeats(test: Scenario) -> None:
    """A seed repeats its draws, and another seed or a later call gives others."""

    def draw() -> torch.Tensor:
        return torch.rand(1031, dtype=test.dtype, device=test.device).cpu()

    torch.manual_seed(test.seed)
    first, second = draw(), draw()
    test.expect(not first.equal(second), "a second call draws other numbers")
    torch.manual_seed(test.seed)
    test.expect_equal(draw(), first, "the same seed repeats the first draws")
    test.expect_equal(draw(), second, "the same seed repeats the second draws")
    torch.manual_seed(test.seed + 1)
    test.expect(not draw().equal(first), "another seed draws other numbers")
