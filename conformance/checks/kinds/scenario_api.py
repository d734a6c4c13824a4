"""What the body of a scenario is given.

A reproducer carries a copy of these classes, so that it judges exactly as the suite did. They may
therefore use nothing but torch.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch


class UnmetExpectationError(AssertionError):
    """The device did not do what a scenario expects."""


class Scenario:
    """The argument of a scenario's body: the device, seeded inputs, and `expect`."""

    def __init__(
        self,
        device: torch.device,
        dtype: torch.dtype,
        seed: int,
        op: str = "",
        lacks: Sequence[str] = (),
    ) -> None:
        self.device = device
        self.dtype = dtype
        self.seed = seed
        self.op = op
        self.lacks = lacks  # the capabilities that the device does not claim
        self.expectations = 0
        self.notes: list[str] = []
        self._generator = torch.Generator().manual_seed(seed)

    def random(self, *shape: int) -> torch.Tensor:
        """Return normally distributed values on the device, seeded by the case's id."""
        return torch.randn(shape, generator=self._generator).to(self.dtype).to(self.device)

    def note(self, text: str) -> None:
        """Add a remark to the result, such as that a claim held but could not have failed."""
        if text not in self.notes:
            self.notes.append(text)

    def expect(self, holds: bool, claim: str) -> None:
        """End the case as a failure unless the claim holds."""
        self.expectations += 1
        if not holds:
            raise UnmetExpectationError(f"expected that {claim}")

    def expect_equal(self, actual: torch.Tensor, expected: torch.Tensor, claim: str) -> None:
        """Expect the same dtype, shape and values. A NaN equals a NaN."""
        try:
            torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)
        except AssertionError as difference:
            self.expect(False, f"{claim}\n{difference}")
        self.expect(True, claim)
