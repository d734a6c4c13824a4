"""Keeps one worker for each role, and replaces any that dies, loses the device or grows large."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any

from conformance.config.defects import KnownDefects
from conformance.config.errors import ConfigError
from conformance.config.families import family_of
from conformance.model import FAILING, Area, Case, Result, Status
from conformance.runner.spare_worker import SpareWorker
from conformance.worker.protocol import NeedsFreshWorkerError, Worker, WorkerLostError

TROUBLED = (*FAILING, Status.ERROR)


class Role(Enum):
    """Says what a worker is used for."""

    MAIN = auto()  # runs the cases
    RETRY = auto()  # gives a failed case its second try
    ASIDE = auto()  # does what must not disturb the cases, such as shrinking
    # Runs the cases that decide nothing. Their calls may be invalid, and so damage the process.
    UNBINDING = auto()
    CUSTOM = auto()  # runs a vendor's own checks, where a faulty kernel can harm no other case


class DeviceGoneError(Exception):
    """The device worked when the run began, and no new process can use it."""


class WorkerPool:
    """Starts each role's worker when it is first needed.

    `first` is the main worker, if one is already running. If `start` is None, as when the cases run
    in-process, no worker can be started or replaced.
    """

    def __init__(
        self,
        first: Worker | None,
        start: Callable[[], Worker] | None,
        spare: SpareWorker | None = None,
    ) -> None:
        self._workers = {Role.MAIN: first} if first else {}
        self._start = start
        self._spare = spare
        self._one_at_a_time = False  # whether the device turned out to allow only one process
        self.gone: str | None = None  # why no more cases can run

    @property
    def can_start(self) -> bool:
        return self._start is not None

    def run(
        self,
        role: Role,
        cases: Sequence[Case],
        known: KnownDefects,
        timeout_factor: int,
        warm_up: bool = True,
    ) -> list[Result]:
        """Run the cases once. If the worker crashes or hangs, that is the result of them all.

        `timeout_factor` multiplies the time limit of one case; 0 is the default.
        """
        worker = self._worker(role)
        family = family_of(cases[0])
        fills_device = family.fills_device
        if fills_device:  # the case needs the device memory that these workers hold
            self.discard(Role.UNBINDING)
            self.discard(Role.CUSTOM)
            if self._spare:
                self._spare.stop()
        try:
            results = worker.run(cases, warm_up, known, timeout_factor)
        except NeedsFreshWorkerError:
            self.discard(role)
            # Warming up could use up the new worker's only fallback warning too.
            return self.run(role, cases, known, timeout_factor, warm_up=False)
        except WorkerLostError as lost:
            self._lose(role)
            results = [
                Result.because(case, lost.reason, str(lost), symptom=lost.symptom) for case in cases
            ]
        else:
            # A device may refuse a call by an assertion in its kernel, which leaves it unusable.
            is_in_doubt = family.area is Area.ERRORS or any(r.status in TROUBLED for r in results)
            if is_in_doubt and not worker.is_healthy():
                self._lose(role)
        if self._spare and role is Role.MAIN and not (self._one_at_a_time or fills_device):
            self._spare.follow(worker, cases[0])
        if worker.has_grown:
            self.discard(role)
        return results

    def call(self, role: Role, function: str, subject: Any, seconds: float) -> Any:
        """Call `module:function(device, subject)` in that role's worker.

        A worker that fails to start here does not mark the device as gone. Only a case does that.
        """
        gone = self.gone
        try:
            return self._worker(role).call(function, subject, seconds)
        except WorkerLostError:
            self._lose(role)
            raise
        finally:
            self.gone = gone

    def prepare(self, case: Case) -> None:
        """Start a worker now, and have it load all that cases like this one need."""
        try:
            self._worker(Role.MAIN).prepare(case)
        except (WorkerLostError, DeviceGoneError):  # the next case will report it
            self.discard(Role.MAIN)

    def stop(self) -> None:
        for role in list(self._workers):
            self.discard(role)
        if self._spare:
            self._spare.stop()

    def discard(self, role: Role) -> None:
        """Stop that role's worker, if it has one. The next request starts another."""
        if role in self._workers:
            self._workers.pop(role).stop()

    def has(self, role: Role) -> bool:
        return role in self._workers

    def take(self, role: Role) -> Worker | None:
        """Hand over that role's worker, if it has one."""
        return self._workers.pop(role, None)

    def promote(self, role: Role) -> None:
        """Stop the main worker, and put that role's in its place."""
        self.discard(Role.MAIN)
        if worker := self.take(role):
            self._workers[Role.MAIN] = worker

    def discard_unless_healthy(self, role: Role) -> None:
        if role in self._workers and not self._workers[role].is_healthy():
            self._lose(role)

    def _lose(self, role: Role) -> None:
        """Discard a lost worker, and any other whose device was reset along with it."""
        self.discard(role)
        for other, worker in list(self._workers.items()):
            if not worker.is_healthy():
                self.discard(other)

    def _worker(self, role: Role) -> Worker:
        if role in self._workers:
            return self._workers[role]
        if self._spare and role is Role.MAIN and (successor := self._spare.take()):
            return self._workers.setdefault(role, successor)
        if self._start is None:
            self.gone = "the device is unusable, and a run in-process cannot restart its worker"
        if self._one_at_a_time:
            self.stop()
        for last_try in (False, True):
            if self.gone or self._start is None:
                break
            try:
                return self._workers.setdefault(role, self._start())
            except ConfigError as error:
                # Some devices allow only one process, so stop the others and try again.
                self._one_at_a_time |= bool(self._workers)
                self.stop()
                if last_try:
                    self.gone = f"the device is gone: {error}"
        raise DeviceGoneError(self.gone)
