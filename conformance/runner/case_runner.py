"""Gives pytest one result at a time, though compiled cases run together in one graph."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from conformance.config.settings import RunSettings
from conformance.config.skiplist import SkipLists
from conformance.model import FAILING, FIXED_LEVELS, Case, Reason, Result
from conformance.runner.capacity import has_room_for_spares
from conformance.runner.cpu_control import CpuControl
from conformance.runner.diagnoses import Diagnoses
from conformance.runner.pool import DeviceGoneError, Role, WorkerPool
from conformance.runner.process import WorkerProcess
from conformance.runner.reproducers import Reproducers
from conformance.runner.spare_worker import SpareWorker
from conformance.runner.supervisor import Supervisor
from conformance.runner.witnesses import Witnesses
from conformance.worker.in_process import InProcessWorker, start_device
from conformance.worker.protocol import Worker

if TYPE_CHECKING:
    import torch

_LEAST_RESTART_TIME = 60.0
_LEAST_WITNESS_TIME = 300.0  # it may be the first to start a compiler


class CaseRunner:
    """Runs the cases of one pytest process, and keeps each result until pytest asks for it.

    The constructor opens the device, and raises a ConfigError if it is not available.
    """

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        worker_settings, timeout = settings.worker, settings.timeout
        first: Worker = (
            WorkerProcess(worker_settings, timeout)
            if worker_settings.supervised
            else InProcessWorker(worker_settings)
        )
        self.info = first.info
        self._device_in_process = first.device if isinstance(first, InProcessWorker) else None
        self.skiplists = SkipLists(settings.entries, self.info.environment)
        self.reproducers = Reproducers(settings)
        self._diagnoses = Diagnoses(settings)
        # Only used if the cases run in-process, since a witness may crash.
        self._witness_pool: WorkerPool | None = None
        self._supervisors = {"": self._new_supervisor("", first)}
        self._ready = {r.case: r for r in self.skiplists.carry_over(settings.earlier)}
        self._earlier = {case for case, result in self._ready.items() if not result.provisional}
        self._groups: dict[str, list[Case]] = defaultdict(list)
        self._partial: set[str] = set()  # the groups of which some cases are not selected

    @property
    def gone(self) -> str | None:
        """The reason why no more cases can run, or None while they can."""
        return next((each.pool.gone for each in self._supervisors.values() if each.pool.gone), None)

    def has(self, case: Case) -> bool:
        """Return whether the case's result comes from before a resume."""
        return case in self._earlier

    def plan(self, cases: Iterable[Case]) -> None:
        """Record which cases are selected, so that only they are compiled into shared graphs."""
        for case in cases:
            withheld = case not in self._ready and self._withheld(case)
            if withheld:
                self._ready[case] = withheld
            # A case with a result from before a resume still joins its group's graph.
            elif case.mode.is_compiled and not (case in self._ready and self._withheld(case)):
                self._groups[self.info.groups[case.id]].append(case)
        selected = set(chain.from_iterable(self._groups.values()))
        for case in self.info.cases:
            group = self.info.groups[case.id]
            is_open = group in self._groups and group not in self._partial
            if is_open and case not in selected and not self._withheld(case):
                self._partial.add(group)
        for case in selected & self._ready.keys() - self._earlier:
            if self.info.groups[case.id] in self._partial:
                self._earlier.add(case)
            else:
                del self._ready[case]  # a provisional result; its whole group now runs

    def result(self, case: Case) -> Result:
        """Return the case's result, running it if need be. A failure gets a reproducer."""
        if case not in self._ready:
            self._run_with_its_group(case)
        result = self._ready.pop(case)
        if result.status in FAILING and case not in self._earlier:
            result = self._diagnoses.attach(result, self._supervisor(case))
            return self.reproducers.attach(result, self._supervisor(case))
        return result

    def run_unlisted(self, cases: Sequence[Case]) -> list[Result]:
        """Run compiled cases that no level lists, in one graph. A failure gets a reproducer."""
        withheld = {case: self._withheld(case) for case in cases}
        supervisor, to_run = self._supervisor(cases[0]), [c for c in cases if not withheld[c]]
        results = [*filter(None, withheld.values()), *(supervisor.run(to_run) if to_run else ())]
        return [
            self.reproducers.attach(r, supervisor) if r.status in FAILING else r for r in results
        ]

    def restart(self, case: Case) -> None:
        """Replace the workers after that case was interrupted, and wait for the new one.

        Otherwise the start-up time would count against the next case's pytest-timeout.
        """
        self.stop()
        self._supervisor(case).pool.prepare(case)

    def stop(self) -> None:
        for supervisor in self._supervisors.values():
            supervisor.stop()
        if self._witness_pool:
            self._witness_pool.stop()

    def give_way(self) -> WorkerProcess | None:
        """Stop the workers before any case has run, since the device may allow only one process.

        If no case is to run, return the first worker instead, unless it has loaded OpInfo.
        """
        worker, first = self._settings.worker, None
        if worker.supervised and worker.level in FIXED_LEVELS and not self._settings.runs_suite:
            first = self._supervisors[""].pool.take(Role.MAIN)
        self.stop()
        return first if isinstance(first, WorkerProcess) else None

    def hand_over(self) -> torch.device:
        """Open the device in this process, for a vendor's own tests.

        The workers are stopped first, since the device may allow only one process.
        """
        if self._device_in_process is None:
            self.stop()
            self._device_in_process = start_device(self._settings.worker)
        return self._device_in_process.torch_device

    def _run_with_its_group(self, case: Case) -> None:
        group = self.info.groups[case.id]
        members = self._groups.pop(group, [])
        # After an interruption, the rest of the group runs case by case.
        is_partial = group in self._partial or case not in members
        start = time.monotonic()
        results = self._supervisor(case).run(members if case in members else [case])
        seconds = round((time.monotonic() - start) / len(results), 3)
        for result in (each.model_copy(update={"seconds": seconds}) for each in results):
            if self._settings.exact:
                result = self.skiplists.attach_expectation(result.held_to_the_documentation())
            if case.mode.is_compiled and is_partial:
                result = result.model_copy(update={"partial_graph": True})
            if result.case not in self._earlier:
                self._ready[result.case] = result

    def _supervisor(self, case: Case) -> Supervisor:
        """Return the supervisor of the case's configuration, and stop the others' workers."""
        name = case.configuration
        if name not in self._supervisors:
            self._supervisors[name] = self._new_supervisor(name)
        for other, supervisor in self._supervisors.items():
            if other != name and (other or self._settings.worker.supervised):
                supervisor.stop()
        return self._supervisors[name]

    def _new_supervisor(self, configuration: str, first: Worker | None = None) -> Supervisor:
        settings, attach_expectation = self._settings, self.skiplists.attach_expectation
        ask = partial(self._ask_witness, configuration)
        witnesses = Witnesses(settings, self.info.environment, ask)
        inherits = settings.waivers and settings.worker.profile.device_type != "cpu"
        control = CpuControl(settings) if inherits else None
        start = partial(self._start_worker, configuration)
        if isinstance(first, InProcessWorker):
            self._witness_pool = WorkerPool(None, start)
            return Supervisor(WorkerPool(first, None), attach_expectation, witnesses, control)
        has_room = has_room_for_spares(settings.worker, self.info)
        spare = SpareWorker(partial(start, background=True)) if has_room else None
        return Supervisor(WorkerPool(first, start, spare), attach_expectation, witnesses, control)

    def _ask_witness(self, configuration: str, subject: tuple[str, bool]) -> Any:
        """Run a known defect's witness in a worker process, even if the cases run in-process."""
        pool = (not configuration and self._witness_pool) or self._supervisors[configuration].pool
        seconds = max(self._settings.timeout, _LEAST_WITNESS_TIME)
        # A separate process costs seconds. It is needed only for a backend that may warn of a
        # fallback once per process, since the witness could use up that warning.
        role = Role.MAIN if self.info.environment.device_type in ("cpu", "cuda") else Role.ASIDE
        try:
            reply = pool.call(role, "conformance.worker.witness:run_witness", subject, seconds)
        except DeviceGoneError as gone:
            return {"trouble": str(gone)}
        if not reply.get("healthy"):
            pool.discard(role)
        return reply

    def _withheld(self, case: Case) -> Result | None:
        """Return the result of a case that the profile disclaims or a skip-list skips."""
        why_unsupported = self._settings.worker.profile.unsupported_reason(
            case, self.info.environment
        )
        if why_unsupported:
            return Result.because(case, Reason.DISCLAIMED, why_unsupported)
        excuse = self.skiplists.skip(case)
        if excuse:
            return Result.because(case, Reason.SKIP_LISTED, excuse.reason, excuse=excuse)
        return None

    def _start_worker(self, configuration: str, background: bool = False) -> WorkerProcess:
        # The cases are known by now, and listing those of a higher level takes seconds.
        changes = {"configuration": configuration, "supervised": True, "level": "core"}
        worker_settings, timeout = (
            self._settings.worker.model_copy(update=changes),
            self._settings.timeout,
        )
        return WorkerProcess(
            worker_settings, timeout, max(timeout, _LEAST_RESTART_TIME), background
        )
