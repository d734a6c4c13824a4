"""Keeps every worker busy with new programs, until the time is up."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from conformance.config.settings import RunSettings
from conformance.model import Environment, Result
from conformance.programs.plan import further_graphs
from conformance.runner.case_runner import CaseRunner

Judged = list[tuple[Result, str | None]]  # each result of a graph, with its reproducer's text

_SECONDS_BETWEEN_REPORTS = 1.0


class Campaign:
    """Runs the seed's programs in their order, with one thread to supervise each worker."""

    def __init__(self, settings: RunSettings, workers: int, seed: int, seconds: float) -> None:
        self.environment: Environment | None = None  # known once a worker has opened the device
        self._settings = settings
        self._workers = workers
        self._seconds = seconds
        self._graphs = further_graphs(seed)
        self._lock = threading.Lock()
        self._start: float | None = None
        # A thread's last event is None, after the exception that ended it if there was one.
        self._events: queue.SimpleQueue[Judged | Exception | None] = queue.SimpleQueue()

    @property
    def elapsed(self) -> float:
        """The seconds since the first program began."""
        return 0 if self._start is None else time.monotonic() - self._start

    def run(self) -> Iterator[Judged]:
        """Yield the results of each graph as it ends, and an empty list each second without one.

        A graph that has begun is finished. If a worker cannot go on, so are the others' graphs,
        and then its ConfigError or DeviceGoneError is raised.
        """
        for rank in range(self._workers):
            # After Ctrl-C nothing waits for a daemon, and its worker dies with this process.
            threading.Thread(target=self._supervise, args=(rank,), daemon=True).start()
        running, errors = self._workers, []
        while running:
            event: Judged | Exception | None = []
            with suppress(queue.Empty):
                event = self._events.get(timeout=_SECONDS_BETWEEN_REPORTS)
            if event is None:
                running -= 1
            elif isinstance(event, Exception):
                errors.append(event)
                self._seconds = -1
            else:
                yield event
        if errors:
            raise errors[0]

    def _supervise(self, rank: int) -> None:
        place = {"local_rank": rank, "local_size": self._workers}
        worker = self._settings.worker.model_copy(update=place)
        runner = None
        try:
            runner = CaseRunner(self._settings.model_copy(update={"worker": worker}))
            self.environment = runner.info.environment
            while self.elapsed <= self._seconds:
                with self._lock:
                    self._start = self._start or time.monotonic()
                    cases = next(self._graphs)
                results = runner.run_unlisted(cases)
                self._events.put([(each, runner.reproducers.script(each)) for each in results])
        except Exception as error:
            self._events.put(error)
        finally:
            if runner:
                runner.stop()
            self._events.put(None)
