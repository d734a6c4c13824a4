"""Has pytest print one failure for each cause, in place of a block for each failed case."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Protocol

import pytest


class Cause(Protocol):
    """The node ids of the cases or the tests that failed alike, and that of the one to show."""

    @property
    def ids(self) -> Sequence[str]: ...

    @property
    def example(self) -> str: ...


class FailureBlocks:
    """The plugin that thins out pytest's list of failures. JUnit and -v still have them all."""

    def __init__(self, causes: Callable[[], Sequence[Cause]]) -> None:
        self._causes = causes

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        failed = terminalreporter.stats.get("failed")
        if terminalreporter.config.option.tbstyle not in ("no", "line"):
            _keep_summary_lines_short(failed or ())
        if not failed or terminalreporter.config.get_verbosity() > 0:
            return (yield)
        by_id = {report.nodeid: report for report in failed}
        examples = []
        for cause in self._causes():
            own = {case_id: by_id.pop(case_id) for case_id in cause.ids if case_id in by_id}
            examples += [own[cause.example]] if cause.example in own else [*own.values()][:1]
        shown = [*examples, *(report for report in failed if report.nodeid in by_id)]
        terminalreporter.stats["failed"] = shown
        try:
            yield
        finally:
            terminalreporter.stats["failed"] = failed
        if hidden := len(failed) - len(shown):
            terminalreporter.write_line(f"{hidden} more failed for the same causes; -v shows each.")
        return None


def _keep_summary_lines_short(reports: Iterable[pytest.TestReport]) -> None:
    """Cut each case's message to one line. In CI, pytest's summary would repeat its whole block."""
    for report in reports:
        crash = getattr(report.longrepr, "reprcrash", None)
        if crash and (hasattr(report, "conformance") or hasattr(report, "conformance_test")):
            crash.message = crash.message.partition("\n")[0]
