"""Hands pytest the result of one case at a time, though compiled cases run many at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from conformance.config.settings import RunSettings
from conformance.config.skiplist import SkipLists
from conformance.model import FAILING, Case, Reason, Result
from conformance.runner.capacity import has_room_for_spares
from conformance.runner.cpu_control import CpuControl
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
    """Raises a ConfigError if the device is not there."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        setup, timeout = settings.setup, settings.timeout
        first: Worker = (
            WorkerProcess(setup, timeout) if setup.supervised else InProcessWorker(setup)
        )
        self.info = first.info
        self._local = first.device if isinstance(first, InProcessWorker) else None
        self.skiplists = SkipLists(settings.entries, self.info.environment)
        self.reproducers = Reproducers(settings)
        self._beside_local: WorkerPool | None = None
        self._supervisors = {"": self._new_supervisor("", first)}
        self._ready = {r.case: r for r in self.skiplists.carry_over(settings.earlier)}
        self._earlier = {case for case, result in self._ready.items() if not result.provisional}
        self._groups: dict[str, list[Case]] = defaultdict(list)
        self._partial: set[str] = set()  # the groups of which some cases are not selected

    @property
    def gone(self) -> str | None:
        """Why no more cases can run, if so."""
        return next((each.pool.gone for each in self._supervisors.values() if each.pool.gone), None)

    def has(self, case: Case) -> bool:
        """Whether an earlier part of the run has dealt with the case."""
        return case in self._earlier

    def plan(self, cases: Iterable[Case]) -> None:
        """Say which cases are selected, so that only they share graphs."""
        for case in cases:
            withheld = case not in self._ready and self._withheld(case)
            if withheld:
                self._ready[case] = withheld
            # A case that is only replayed still takes its place in the graph of one that runs.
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
                del self._ready[case]  # it was provisional, and can now be settled

    def result(self, case: Case) -> Result:
        if case not in self._ready:
            self._run_with_its_group(case)
        result = self._ready.pop(case)
        if result.status in FAILING and case not in self._earlier:
            return self.reproducers.attach(result, self._supervisor(case))
        return result

    def restart(self, case: Case) -> None:
        """Replace the workers after that case was interrupted, and wait for the new one.

        Left to the next case, the start would count against that one's pytest-timeout.
        """
        self.stop()
        self._supervisor(case).pool.prepare(case)

    def stop(self) -> None:
        for supervisor in self._supervisors.values():
            supervisor.stop()
        if self._beside_local:
            self._beside_local.stop()

    def hand_over(self) -> torch.device:
        """Open the device in this process. The workers go first, since it may admit only one."""
        if self._local is None:
            self.stop()
            self._local = start_device(self._settings.setup)
        return self._local.torch_device

    def _run_with_its_group(self, case: Case) -> None:
        group = self.info.groups[case.id]
        company = self._groups.pop(group, [])
        # After an interruption, the rest of the group runs case by case.
        is_partial = group in self._partial or case not in company
        for result in self._supervisor(case).run(company if case in company else [case]):
            if self._settings.exact:
                result = self.skiplists.attach_expectation(result.held_to_the_documentation())
            if case.mode.is_compiled and is_partial:
                result = result.model_copy(update={"partial_graph": True})
            if result.case not in self._earlier:
                self._ready[result.case] = result

    def _supervisor(self, case: Case) -> Supervisor:
        """Each configuration has processes of its own, and only one has any at a time."""
        name = case.configuration
        if name not in self._supervisors:
            self._supervisors[name] = self._new_supervisor(name)
        for other, supervisor in self._supervisors.items():
            if other != name and (other or self._settings.setup.supervised):
                supervisor.stop()
        return self._supervisors[name]

    def _new_supervisor(self, configuration: str, first: Worker | None = None) -> Supervisor:
        settings, attach_expectation = self._settings, self.skiplists.attach_expectation
        ask = partial(self._ask_witness, configuration)
        witnesses = Witnesses(settings, self.info.environment, ask)
        inherits = settings.waivers and settings.setup.profile.device_type != "cpu"
        control = CpuControl(settings) if inherits else None
        start = partial(self._restart, configuration)
        if isinstance(first, InProcessWorker):
            self._beside_local = WorkerPool(None, start)
            return Supervisor(WorkerPool(first, None), attach_expectation, witnesses, control)
        may = has_room_for_spares(settings.setup, self.info)
        spare = SpareWorker(partial(start, background=True)) if may else None
        return Supervisor(WorkerPool(first, start, spare), attach_expectation, witnesses, control)

    def _ask_witness(self, configuration: str, subject: tuple[str, bool]) -> Any:
        """Run a witness in a worker that can be replaced, also where the cases run in-process."""
        pool = (not configuration and self._beside_local) or self._supervisors[configuration].pool
        seconds = max(self._settings.timeout, _LEAST_WITNESS_TIME)
        # A new process costs seconds, and is needed only to spare a backend's one warning.
        role = Role.MAIN if self.info.environment.device_type in ("cpu", "cuda") else Role.ASIDE
        try:
            reply = pool.call(role, "conformance.worker.witness:testify", subject, seconds)
        except DeviceGoneError as gone:
            return {"trouble": str(gone)}
        if not reply.get("healthy"):
            pool.discard(role)
        return reply

    def _withheld(self, case: Case) -> Result | None:
        disclaimer = self._settings.setup.profile.disclaimer(case, self.info.environment)
        if disclaimer:
            return Result.because(case, Reason.DISCLAIMED, disclaimer)
        excuse = self.skiplists.skip(case)
        return (
            Result.because(case, Reason.SKIP_LISTED, excuse.reason, excuse=excuse)
            if excuse
            else None
        )

    def _restart(self, configuration: str, background: bool = False) -> WorkerProcess:
        # The cases are known by now, and listing those of a higher level takes seconds.
        changes = {"configuration": configuration, "supervised": True, "level": "core"}
        setup, timeout = self._settings.setup.model_copy(update=changes), self._settings.timeout
        return WorkerProcess(setup, timeout, max(timeout, _LEAST_RESTART_TIME), background)
