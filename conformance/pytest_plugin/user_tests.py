"""Runs a vendor's own pytest tests beside the suite. They never affect the verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import pytest

from conformance.config.settings import WorkerSettings
from conformance.devices.launch import prepare
from conformance.model import Status
from conformance.pytest_plugin.collection import CaseItem, Suite
from conformance.pytest_plugin.marks import apply_skiplists
from conformance.pytest_plugin.supervised.items import SupervisedItem


class UserTests:
    """The plugin that applies the profile's environment and the skip-lists to those tests."""

    def __init__(self, suite: Suite, settings: WorkerSettings) -> None:
        self._suite = suite
        self._settings = settings

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_file(self) -> None:
        """Set the profile's environment variables before a test file can import torch."""
        if self._suite.runner is not None:
            prepare(self._settings.profile, local_size=self._settings.local_size)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        runner = self._suite.runner
        for item in items:
            if runner is None or isinstance(item, CaseItem | SupervisedItem):
                continue
            # These tests run in pytest's process, which a crash or a hang would end.
            apply_skiplists(item, runner.skiplists, survivable=[Status.FAIL])


class UserTestTally:
    """The plugin that counts the vendor's own tests, and summarises them separately.

    It calls `before_first` as the first of them starts, since that test may crash the process.
    """

    def __init__(
        self, is_recorded: Callable[[str], bool], before_first: Callable[[], None]
    ) -> None:
        self._is_recorded = is_recorded
        self._before_first = before_first
        self._outcomes: dict[str, str] = {}

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self._is_recorded(nodeid):
            if not self._outcomes:
                self._before_first()
            self._outcomes[nodeid] = "passed"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid in self._outcomes and not report.passed:
            expected = hasattr(report, "wasxfail")
            self._outcomes[report.nodeid] = "xfailed" if expected else report.outcome

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._outcomes:
            counts = sorted(Counter(self._outcomes.values()).items())
            terminalreporter.section("your own tests, which do not touch the verdict")
            terminalreporter.write_line(", ".join(f"{n} {outcome}" for outcome, n in counts))
