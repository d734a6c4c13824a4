"""Turns attempts at a case into its final result.

It bisects a shared graph that fails, retries unexpected failures in a second process, confirms
known defects by their witnesses, and checks whether stock PyTorch on the CPU fails alike.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from conformance.config.defects import NOTHING_KNOWN, KnownDefects
from conformance.config.families import CUSTOM, family_of
from conformance.model import PASSING, Case, Result, Status
from conformance.runner import bisection
from conformance.runner.cpu_control import CpuControl, explains, may_be_inherited
from conformance.runner.pool import DeviceGoneError, Role, WorkerPool
from conformance.runner.witnesses import Witnesses

_RETRIES_PER_PROCESS = 200
_FOR_CUSTOM_CASES = {Role.MAIN: Role.CUSTOM, Role.RETRY: Role.ASIDE}


class Supervisor:
    """Runs cases in a pool of workers.

    `attach_expectation` adds to a result what the skip-lists expect of it.
    """

    def __init__(
        self,
        pool: WorkerPool,
        attach_expectation: Callable[[Result], Result] = lambda result: result,
        witnesses: Witnesses | None = None,
        control: CpuControl | None = None,
    ) -> None:
        self.pool = pool
        self._attach_expectation = attach_expectation
        self._witnesses = witnesses
        self._control = control
        self._retries = 0

    @property
    def known(self) -> KnownDefects:
        """The known defects that no witness has ruled out so far."""
        return self._witnesses.known if self._witnesses else NOTHING_KNOWN

    def run(self, cases: Sequence[Case]) -> list[Result]:
        """Run one eager case, or compiled ones that may share a graph."""
        results = bisection.run_and_bisect(cases, partial(self._attempt, Role.MAIN))
        if self.pool.can_start:
            results = [
                self._retried(r) if bisection.is_unexpected_failure(r) else r for r in results
            ]
        return [*map(self._controlled, results)]

    def survey(self, cases: Sequence[Case]) -> list[Result]:
        """Run cases for `conformance probe`, which needs no retry of a failure."""
        return bisection.survey(cases, partial(self._attempt, Role.MAIN))

    def stop(self) -> None:
        self.pool.stop()
        if self._control:
            self._control.stop()

    def _retried(self, first: Result) -> Result:
        """Retry a failed case. All retries share one second process, to save start-up time."""
        if first.retry is not None or self.pool.gone:
            return first
        self._retries += 1
        if self._retries % _RETRIES_PER_PROCESS == 0:
            self.pool.discard(Role.RETRY)
        try:
            (second,) = self._attempt(Role.RETRY, [first.case])
        except DeviceGoneError:
            return first
        if second.status in PASSING:  # the first process may be the cause
            self.pool.discard(self._role_for(first.case, Role.MAIN))
        if Status.ERROR in (first.status, second.status):  # an error says nothing of the device
            return second if first.status is Status.ERROR else first
        return first.retried(second)

    def _controlled(self, result: Result) -> Result:
        """If the CPU also gets the case wrong, rerun it to see whether both fail alike."""
        if self._control is None or self.pool.gone or not may_be_inherited(result):
            return result
        cases = [*map(Case.parse, result.graph_cases)] or [result.case]
        with self._control.wrong_answers(cases) as log:
            if log is None:
                return result
            again = self._attempt(
                Role.RETRY if self.pool.can_start else Role.MAIN, cases, control_log=log
            )
        second = again[cases.index(result.case)]
        if second.status is Status.FAIL and explains(second, result):
            return second.model_copy(update={"graph_cases": result.graph_cases})
        return result

    def _role_for(self, case: Case, usual: Role) -> Role:
        """Keep the cases that do not count towards the verdict out of the workers of the rest."""
        family = family_of(case)
        if not self.pool.can_start:
            return usual
        if family is CUSTOM:
            return _FOR_CUSTOM_CASES[usual]
        return usual if family.is_binding else Role.UNBINDING

    def _attempt(
        self,
        role: Role,
        cases: Sequence[Case],
        timeout_factor: int = 0,
        control_log: Path | None = None,
    ) -> list[Result]:
        """Run the cases, and rerun them whenever a witness rules out a defect that they met."""
        is_binding = family_of(cases[0]).is_binding
        role = self._role_for(cases[0], role)
        while True:
            known = self.known.model_copy(update={"control_log": control_log})
            results = self.pool.run(role, cases, known, timeout_factor)
            if not is_binding:
                results = [result.only_recorded() for result in results]
            if self._witnesses is None:
                return [*map(self._attach_expectation, results)]
            if self._witnesses.uphold(results):
                return [
                    self._attach_expectation(self._witnesses.attach(result)) for result in results
                ]
