"""Starts the processes of a group of ranks, keeps them from case to case, and ends them.

Nothing here limits a job's time. A hung rank leaves the worker waiting, and when the runner ends
that worker, its keeper kills the ranks too.
"""

from __future__ import annotations

import atexit
import json
import os
import queue
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO

from conformance.checks.kinds.rank_process import Job, Report, Seat
from conformance.config.settings import WorkerSettings
from conformance.devices.device import Device
from conformance.devices.distributed import backend_of
from conformance.model import Record
from conformance.system.processes import REPLY, SECONDS_TO_DIE, cause_of_death, last_output, spawn

_SECONDS_TO_START = 300.0
_SECONDS_TO_FOLLOW = 5.0  # for the other ranks to report, once one has raised
_IDLE_SECONDS = 30.0  # after which ranks give back their devices and their memory


@dataclass
class Outcome:
    """Holds the ranks' reports in the order of their arrival, and the death of one, if any."""

    reports: dict[int, Report] = field(default_factory=dict)
    death: str = ""
    last_output: str = ""

    @property
    def can_go_on(self) -> bool:
        """Whether the ranks can take another job."""
        return not (
            self.death or any(each.raised or each.is_spent for each in self.reports.values())
        )


class RankGroup:
    """The processes of one group of ranks. `indices` has the device of each."""

    def __init__(self, device: Device, indices: Sequence[int], configuration: str) -> None:
        self.indices = list(indices)
        self._folder = tempfile.TemporaryDirectory(prefix="conformance-ranks-")
        self._replies: queue.SimpleQueue[tuple[int, Report | None]] = queue.SimpleQueue()
        self._logs = [tempfile.TemporaryFile("a+b") for _ in indices]  # noqa: SIM115
        self._processes = [
            spawn("conformance.checks.kinds.rank_process", "-u", stdout=subprocess.PIPE, stderr=log)
            for log in self._logs
        ]
        backend, profile = backend_of(device.profile), device.profile
        for rank, (index, process) in enumerate(zip(indices, self._processes, strict=True)):
            threading.Thread(target=self._read, args=(rank, process.stdout), daemon=True).start()
            settings = WorkerSettings(profile=profile, index=index, configuration=configuration)
            place = {"folder": self._folder.name, "rank": rank, "size": len(indices)}
            self._send(rank, Seat(settings=settings, backend=backend, **place))

    def await_start(self, heartbeat: Callable[[], None]) -> Outcome:
        """Wait until each rank has loaded the backend. No case pays for that time."""
        deadline = time.monotonic() + _SECONDS_TO_START
        return self._collect(lambda: heartbeat() if time.monotonic() < deadline else None)

    def run(self, job: Job) -> Outcome:
        for rank in range(len(self.indices)):
            self._send(rank, job)
        return self._collect(lambda: None)

    def stop(self) -> None:
        for process in self._processes:
            process.kill()
        for process, log in zip(self._processes, self._logs, strict=True):
            assert process.stdin is not None
            with suppress(subprocess.TimeoutExpired, OSError):
                process.wait(SECONDS_TO_DIE)
                process.stdin.close()
            log.close()
        self._folder.cleanup()

    def _collect(self, while_waiting: Callable[[], None]) -> Outcome:
        """Wait until all ranks have reported, one has died, or the rest are stuck without one."""
        outcome, deadline = Outcome(), float("inf")
        logged = [os.fstat(log.fileno()).st_size for log in self._logs]
        while len(outcome.reports) < len(self.indices) and time.monotonic() < deadline:
            while_waiting()
            try:
                rank, report = self._replies.get(timeout=0.5)
            except queue.Empty:
                continue
            if report is None:
                outcome.death = cause_of_death(self._processes[rank].wait(), f"rank {rank}")
                outcome.last_output = last_output(self._logs[rank], logged[rank])
                break
            outcome.reports[rank] = report
            if report.raised:
                deadline = min(deadline, time.monotonic() + _SECONDS_TO_FOLLOW)
        return outcome

    def _send(self, rank: int, request: Record) -> None:
        stdin = self._processes[rank].stdin
        assert stdin is not None
        with suppress(OSError):  # `_collect` reports the rank's death
            stdin.write(f"{json.dumps(request.plain())}\n".encode())
            stdin.flush()

    def _read(self, rank: int, stdout: IO[bytes]) -> None:
        with stdout:
            for line in stdout:
                if line.startswith(REPLY.encode()) and line.endswith(b"\n"):
                    self._replies.put((rank, Report.model_validate(json.loads(line[len(REPLY) :]))))
        self._replies.put((rank, None))


class _KeptGroup:
    """Keeps the latest group of ranks for the next case, since starting one takes seconds."""

    def __init__(self) -> None:
        self._group: RankGroup | None = None
        self._timer: threading.Timer | None = None

    def run(
        self,
        job: Job,
        device: Device,
        indices: list[int],
        configuration: str = "",
        heartbeat: Callable[[], None] = lambda: None,
    ) -> Outcome:
        """Run the job on a rank for each of the device indices."""
        self._cancel_timer()
        if self._group and self._group.indices != indices:
            self.stop()
        outcome = Outcome()
        try:
            if self._group is None:
                self._group = RankGroup(device, indices, configuration)
                outcome = self._group.await_start(heartbeat)
            if outcome.can_go_on:
                outcome = self._group.run(job)
        except BaseException:
            self.stop()
            raise
        if outcome.can_go_on:
            self._timer = threading.Timer(_IDLE_SECONDS, self.stop)
            self._timer.daemon = True
            self._timer.start()
        else:
            self.stop()
        return outcome

    def stop(self) -> None:
        group, self._group = self._group, None
        if group:
            group.stop()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()  # it may be stopping the group just now


kept_ranks = _KeptGroup()
atexit.register(kept_ranks.stop)
