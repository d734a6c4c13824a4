"""Starts a growing worker's replacement in the background, so that no case waits for it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from conformance.config.errors import ConfigError
from conformance.model import Case
from conformance.runner.process import WorkerProcess
from conformance.worker.protocol import Worker


class SpareWorker:
    """Holds at most one worker in reserve. `start` must return without waiting for it.

    If a spare fails, no case is to blame. The failure is not reported, and no further spare is
    started.
    """

    def __init__(self, start: Callable[[], WorkerProcess]) -> None:
        self._start = start
        self._worker: WorkerProcess | None = None
        self._is_wanted = self._has_failed = False

    def follow(self, worker: Worker, case: Case) -> None:
        """Start a spare if the worker that just ran this case is nearing its memory limit.

        Once one worker has come that near, its replacements will too, so a spare is kept from then
        on.
        """
        self._is_wanted |= worker.is_growing
        if self._is_wanted and not self._has_failed:
            try:
                self._worker = self._worker or self._start()
            except (OSError, RuntimeError):  # the host gives no further process or thread
                self._has_failed = True
            else:
                self._worker.load(case)

    def take(self) -> Worker | None:
        """Hand over the spare, or return None if there is no working one."""
        worker, self._worker = self._worker, None
        if worker is None:
            return None
        with suppress(ConfigError):  # a GPU may be set to admit one process only
            worker.join()
            if worker.is_healthy():
                return worker
        worker.stop()
        self._has_failed = True
        return None

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None
