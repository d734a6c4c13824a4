"""Runs device-generic files in pytest's own process, for --pdb and --trace."""

from __future__ import annotations

import pytest

from conformance.config.supervised_files import is_device_generic
from conformance.pytest_plugin.collection import Suite


class GenericTestsHere:
    """The plugin that has those files generate their tests for the device. None is recorded."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._has_taken_over = False

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        runner = self._suite.runner
        is_module = isinstance(collector, pytest.Module)
        if runner and is_module and not self._has_taken_over and is_device_generic(collector.path):
            device = runner.hand_over()
            from conformance.pytest_worker.generic import GenericTests  # it imports torch

            GenericTests(device)
            self._has_taken_over = True
