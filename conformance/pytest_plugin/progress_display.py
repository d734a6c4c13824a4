"""Shows a run's progress: in place on a terminal, and as a line at intervals anywhere else."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import Any

import pytest
from rich.console import Console
from rich.live import Live
from rich.text import Text

from conformance.certificate.text import short_list
from conformance.model import Case
from conformance.pytest_plugin.progress import Progress
from conformance.pytest_plugin.recorder import result_of

_SECONDS_BETWEEN_FRAMES = 0.5
_MOST_ACTIVITIES_IN_A_LINE = 4


class ProgressDisplay:
    """The plugin that shows progress from a thread, so that it goes on during a long case."""

    def __init__(self, config: pytest.Config, interval: float) -> None:
        self._interval = interval
        self._progress = Progress()
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._start = time.monotonic()
        # pytest captures the standard output while a case runs, so this needs its own copy.
        self._stream = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
        is_interactive = self._stream.isatty() and os.environ.get("TERM") != "dumb"
        # With -v, -s or a debugger, pytest's own output would run into the display.
        is_alone = config.get_verbosity() <= 0 and config.getoption("capture") != "no"
        is_alone &= not (config.getoption("usepdb", False) or config.getoption("trace", False))
        self._is_live = is_interactive and is_alone
        self._thread = threading.Thread(target=self._show, daemon=True)
        config.add_cleanup(self._stream.close)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._plan(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._plan(ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        self._thread.start()
        try:
            return (yield)
        finally:
            self._stopped.set()
            self._thread.join()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        worker = getattr(report, "worker_id", "")
        with self._lock:
            if report.when == "setup" and (report.passed or Case.from_id(report.nodeid)):
                self._progress.start(worker, report.nodeid, self._now)
            elif Case.from_id(report.nodeid) is None:
                if report.when != "teardown" and not hasattr(report, "context"):  # of a subtest
                    self._progress.finish_test(worker, report.failed, self._now)
            elif result := result_of(report):
                self._progress.finish(worker, result, self._now)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, Any]:
        """Leave out pytest's letter for each case, which the live display replaces."""
        status = yield
        return (status[0], "", "") if self._is_live and not self._stopped.is_set() else status

    @property
    def _now(self) -> float:
        return time.monotonic() - self._start

    def _plan(self, nodeids: Iterable[str]) -> None:
        cases = [*map(Case.from_id, nodeids)]
        with self._lock:
            self._progress.plan(filter(None, cases), tests=sum(case is None for case in cases))

    def _lines(self) -> list[str]:
        with self._lock:
            return [self._progress.headline(self._now), *self._progress.activities(self._now)]

    def _show(self) -> None:
        with suppress(OSError):  # such as a pipe that was closed; the run goes on without this
            if self._is_live:
                self._show_in_place()
            else:
                self._show_at_intervals()

    def _show_in_place(self) -> None:
        console = Console(file=self._stream)
        console.line()
        options = dict.fromkeys(("auto_refresh", "redirect_stdout", "redirect_stderr"), False)
        with Live(console=console, transient=True, **options) as live:  # type: ignore[arg-type]
            while not self._stopped.wait(_SECONDS_BETWEEN_FRAMES):
                text = Text("\n  ".join(self._lines()), no_wrap=True, overflow="ellipsis")
                live.update(text, refresh=True)

    def _show_at_intervals(self) -> None:
        while not self._stopped.wait(self._interval):
            headline, *activities = self._lines()
            running = (
                activities and f"; running {short_list(activities, _MOST_ACTIVITIES_IN_A_LINE)}"
            )
            print(f"\nProgress: {headline}{running or ''}", file=self._stream, flush=True)
