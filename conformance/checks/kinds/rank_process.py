"""The main loop of one rank's process, which runs the bodies that its worker sends.

Torch is imported late, since the profile must be applied before it loads.
"""

from __future__ import annotations

import faulthandler
import json
import pkgutil
import signal
import traceback
import warnings
from typing import Any

from conformance.config.settings import WorkerSettings
from conformance.devices.launch import launch
from conformance.model import Record
from conformance.system.processes import (
    REPLY,
    requests_until_closed,
    signal_on_parent_death,
    take_over_standard_streams,
)


class Seat(Record):
    """Tells a new process which rank it is."""

    settings: WorkerSettings  # with the index of the rank's device
    backend: str
    folder: str  # of the file through which the ranks meet
    rank: int
    size: int


class Job(Record):
    """Asks a rank to run a body, which is named as `module:function`."""

    body: str
    op: str
    dtype: str
    seed: int
    lacks: list[str]


class Report(Record):
    """What one rank saw of a job."""

    expectations: int = 0
    refusals: int = 0
    notes: list[str] = []
    failures: list[tuple[str, str]] = []  # the kind of symptom, and the message
    is_spent: bool = False  # whether the backend no longer works in this process
    raised: str = ""  # the exception that ended the body, after which the ranks are out of step
    bug: str = ""  # its traceback, if it is the kit's own fault


def main() -> None:
    """Load the backend, say so, and then reply to each job with a report."""
    stream, replies = take_over_standard_streams()
    requests = requests_until_closed(stream)
    faulthandler.enable(all_threads=False)
    signal_on_parent_death(getattr(signal, "SIGKILL", signal.SIGTERM))
    warnings.simplefilter("ignore")

    def send(report: Report) -> None:
        replies.write(f"\n{REPLY}{json.dumps(report.plain())}\n")
        replies.flush()

    session = _Session(Seat.model_validate(next(requests)))
    send(Report())
    for number, request in enumerate(requests):
        send(session.run(Job.model_validate(request), number))


class _Session:
    """Holds a rank's device and process groups from one job to the next."""

    def __init__(self, seat: Seat) -> None:
        profile = seat.settings.profile
        launch(profile, seat.settings.configuration)
        import torch

        from conformance.devices.adapter import Adapter, set_switches

        torch.set_num_threads(1)  # as torchrun does, since the ranks share the host
        set_switches(profile.switches)
        self._adapter = Adapter(profile.device_type)
        index = seat.settings.index or 0
        self._adapter.select(index)
        self._device = torch.device(profile.device_type, index)
        self._seat = seat
        self._store: Any = None
        self._groups: dict[tuple[int, ...], Any] = {}

    def run(self, job: Job, number: int) -> Report:
        import torch
        import torch.distributed as dist

        from conformance.checks.kinds.rank_api import Rank
        from conformance.checks.kinds.scenario_blame import is_bug_in_body
        from conformance.devices.distributed import join_ranks

        body, seat = pkgutil.resolve_name(job.body), self._seat
        test, ending = None, {}
        try:
            if self._store is None:  # within the first job, so that a failure is that case's
                self._store = join_ranks(seat.backend, seat.folder, seat.rank, seat.size)
            store = dist.PrefixStore(f"job {number}", self._store)
            dtype = getattr(torch, job.dtype)
            test = Rank(self._device, dtype, job.seed, job.op, job.lacks, store, self._groups)
            body(test)
            self._adapter.synchronize()
        except Exception as error:
            ending["raised"] = f"{type(error).__name__}: {error}".strip()
            ending["bug"] = traceback.format_exc() if is_bug_in_body(error, body) else ""
        if test is None:
            return Report(**ending)
        return Report(
            expectations=test.expectations,
            refusals=test.refusals,
            notes=test.notes,
            failures=test.failures,
            is_spent=test.is_spent,
            **ending,
        )
