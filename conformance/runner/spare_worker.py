"""Starts the successor of a growing worker on an idle core, so that no case waits for that."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from conformance.config.errors import ConfigError
from conformance.model import Case
from conformance.runner.process import WorkerProcess
from conformance.worker.protocol import Worker


class SpareWorker:
    """`start` gives a worker that starts in the background.

    Trouble with it is no case's fault. It is never reported, and ends the use of standbys.
    """

    def __init__(self, start: Callable[[], WorkerProcess]) -> None:
        self._start = start
        self._worker: WorkerProcess | None = None
        self._is_wanted = self._has_failed = False

    def follow(self, worker: Worker, case: Case) -> None:
        """After a case. Where one worker has grown, so will its successors."""
        self._is_wanted |= worker.is_growing
        if self._is_wanted and not self._has_failed:
            try:
                self._worker = self._worker or self._start()
            except (OSError, RuntimeError):  # the host gives no further process or thread
                self._has_failed = True
            else:
                self._worker.load(case)

    def take(self) -> Worker | None:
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
