"""Fixtures that give a vendor's own tests the device under test."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from conformance.pytest_plugin.collection import Suite

if TYPE_CHECKING:
    import torch

SUITE = pytest.StashKey[Suite]()


@pytest.fixture(scope="session")
def conformance_device(pytestconfig: pytest.Config) -> torch.device:
    """The device under test, with the profile's imports, set-up and switches applied."""
    runner = pytestconfig.stash[SUITE].runner
    assert runner is not None
    return runner.hand_over()


@pytest.fixture(scope="session")
def device(conformance_device: torch.device) -> torch.device:
    """An alias of `conformance_device`, for projects without a `device` fixture of their own."""
    return conformance_device
