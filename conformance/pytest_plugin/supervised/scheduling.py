"""Decides which supervised tests go to which pytest-xdist worker.

A worker that changes to another file has to import it, so it keeps to its file while that lasts.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence

_MOST_TESTS_IN_A_UNIT = 20
_LEAST_UNITS_FOR_A_WORKER = 25  # so that all finish at about the same time
_SECONDS_TO_IMPORT = 10.0


class FileQueues:
    """Splits each file's tests into units, and hands them out."""

    def __init__(self) -> None:
        self._files: set[str] = set()
        self._units: dict[str, deque[str]] = defaultdict(deque)  # by file, those still to hand out
        self._file_of_worker: dict[Hashable, str] = {}
        self._seconds: dict[str, float] = defaultdict(float)
        self._done: Counter[str] = Counter()
        self._size = 1

    def add_worker(self, worker: Hashable, files: Iterable[str], open_file: str | None) -> None:
        self._files.update(files)
        if open_file:
            self._file_of_worker[worker] = open_file

    def remove_worker(self, worker: Hashable, unfinished: Iterable[str]) -> None:
        """Forget a worker that has ended, and queue again the units that it did not finish."""
        self._file_of_worker.pop(worker, None)
        for unit in unfinished:
            self._units[_file(unit)].appendleft(unit)

    def split(self, nodeids: Sequence[str], workers: int) -> dict[str, str]:
        """Put the supervised ones among all the items into units, and return the unit of each."""
        ours = [nodeid for nodeid in nodeids if _file(nodeid) in self._files]
        size = len(ours) // (workers * _LEAST_UNITS_FOR_A_WORKER)
        self._size = max(1, min(size, _MOST_TESTS_IN_A_UNIT))
        seen: Counter[str] = Counter()
        unit_of = {}
        for nodeid in ours:
            file = _file(nodeid)
            if seen[file] % self._size == 0:
                self._units[file].append(nodeid)  # a unit is named after its first test
            seen[file] += 1
            unit_of[nodeid] = self._units[file][-1]
        return unit_of

    def note(self, nodeid: str, seconds: float) -> None:
        """Take note of how long a test took. The first on a worker may include an import."""
        self._seconds[_file(nodeid)] += min(seconds, _SECONDS_TO_IMPORT / 2)
        self._done[_file(nodeid)] += 1

    def next_unit(self, worker: Hashable) -> str | None:
        """Choose the worker's next unit, or None if the others will be done before it can help."""
        file = self._file_of_worker.pop(worker, "")
        if not self._units[file]:
            workers = Counter(self._file_of_worker.values())
            waits = {f: self._wait(f, workers[f]) for f, units in self._units.items() if units}
            if not waits or max(waits.values())[0] < _SECONDS_TO_IMPORT:
                return None
            file = max(waits, key=waits.__getitem__)
        self._file_of_worker[worker] = file
        return self._units[file].popleft()

    def _wait(self, file: str, workers: int) -> tuple[float, float]:
        """Estimate the seconds that a file's workers still need, and the tests for each of them."""
        tests = len(self._units[file]) * self._size
        if not (workers and self._done[file]):
            return float("inf"), tests / (workers or 1e-6)
        return tests * self._seconds[file] / self._done[file] / workers, tests / workers


def _file(nodeid: str) -> str:
    return nodeid.partition("::")[0]
