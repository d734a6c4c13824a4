"""Keeps count of a run's cases, and says how far it is and what its workers are doing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta

from conformance.model import Case, Result


class Progress:
    """The state of a run. `now` is always in seconds since its start."""

    def __init__(self) -> None:
        self._total = 0
        self._noun = "cases"
        self._failed = 0
        self._left: Counter[bool] = Counter()  # by whether they are compiled, as are the next two
        self._done: Counter[bool] = Counter()
        self._spent: dict[bool, float] = defaultdict(float)
        self._running: dict[str, tuple[str, float]] = {}  # by worker, with the time of its start
        self._workers: set[str] = set()

    def plan(self, cases: Iterable[Case], tests: int = 0) -> None:
        """Take the cases to run, and the number of other tests, which count as eager cases.

        Every worker reports the same, so only the first call counts.
        """
        if not self._total:
            self._left = Counter(case.mode.is_compiled for case in cases)
            self._left[False] += tests
            self._noun = "cases and tests" if tests else "cases"
            self._total = self._left.total()

    def start(self, worker: str, case: Case | str, now: float) -> None:
        self._workers.add(worker)
        self._running[worker] = case if isinstance(case, str) else case.id, now

    def finish(self, worker: str, result: Result, now: float) -> None:
        _, started = self._running.pop(worker, (None, now))
        is_compiled = result.mode.is_compiled
        self._left[is_compiled] -= 1
        self._done[is_compiled] += 1
        # The first case of a graph takes all its time, but its result has only a share of that.
        self._spent[is_compiled] += (result.seconds or 0) if is_compiled else now - started
        self._failed += result.unexpected

    def finish_test(self, worker: str, has_failed: bool, now: float) -> None:
        _, started = self._running.pop(worker, (None, now))
        self._left[False] -= 1
        self._done[False] += 1
        self._spent[False] += now - started
        self._failed += has_failed

    def headline(self, now: float) -> str:
        """Give the time so far, the cases done, the failures, and the time that is left."""
        if not self._total:
            return f"{_clock(now)} opening the device and listing the cases"
        counts = f"{self._done.total()} of {self._total} {self._noun}, {self._failed} failed"
        return ", ".join(filter(None, [f"{_clock(now)} {counts}", self._time_left()]))

    def activities(self, now: float) -> list[str]:
        """Describe what each worker is running, the longest first."""
        running = sorted(self._running.items(), key=lambda item: item[1][1])
        return [
            f"{worker} {nodeid} for {_clock(now - started)}".strip()
            for worker, (nodeid, started) in running
        ]

    def _time_left(self) -> str:
        """Estimate eager and compiled cases apart, since their times differ by far."""
        kinds = [kind for kind, count in self._left.items() if count > 0]
        timed = [kind for kind in kinds if self._done[kind]]
        if not timed:
            return ""
        work = sum(self._left[kind] * self._spent[kind] / self._done[kind] for kind in timed)
        hedge = "about" if timed == kinds else "at least"
        return f"{hedge} {_clock(work / max(len(self._workers), 1))} left"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
