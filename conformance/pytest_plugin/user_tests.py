"""A vendor's ordinary tests, run beside the suite. They never touch the verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import pytest

from conformance.config.settings import WorkerSettings
from conformance.devices.launch import prepare
from conformance.model import Case, Status
from conformance.pytest_plugin.collection import CaseItem, Suite


class UserTests:
    """Gives them the environment and the skip-lists, in the process that runs them."""

    def __init__(self, suite: Suite, setup: WorkerSettings) -> None:
        self._suite = suite
        self._setup = setup

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_file(self) -> None:
        """A test file imports torch, which has to find the profile's environment set."""
        if self._suite.runner is not None:
            prepare(self._setup.profile, local_size=self._setup.local_size)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        runner = self._suite.runner
        for item in items:
            if runner is None or isinstance(item, CaseItem):
                continue
            excuse = runner.skiplists.for_test(item.nodeid)
            if excuse and excuse.expects is Status.FAIL:
                item.add_marker(pytest.mark.xfail(reason=excuse.reason, strict=True))
            elif excuse:  # these tests are not supervised, so a crash or a hang must not happen
                item.add_marker(pytest.mark.skip(reason=excuse.reason))


class UserTestTally:
    """Reports them apart. `before_first` runs as the first one starts, since it may crash."""

    def __init__(self, before_first: Callable[[], None]) -> None:
        self._before_first = before_first
        self._outcomes: dict[str, str] = {}

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if Case.from_id(nodeid) is None:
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
