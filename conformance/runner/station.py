"""Hands pytest the result of one case at a time, though compiled cases run many at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from conformance.config.skiplist import SkipLists
from conformance.model import Case, Result, Status
from conformance.runner.bench import Bench, LocalBench
from conformance.runner.process import WorkerProcess
from conformance.runner.settings import Settings
from conformance.runner.supervisor import Supervisor

_LEAST_RESTART_TIME = 60.0


class Station:
    """Raises a ConfigError if the device is not there."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        setup, timeout = settings.setup, settings.timeout
        first: Bench = LocalBench(setup) if settings.in_process else WorkerProcess(setup, timeout)
        self.facts = first.facts
        self._skiplists = SkipLists(settings.entries, self.facts.environment)
        restart = None if settings.in_process else self._restart
        self._supervisor = Supervisor(first, restart, self._skiplists.settle)
        self._ready = {r.case: r for r in self._skiplists.carry_over(settings.earlier)}
        self._groups: dict[str, list[Case]] = defaultdict(list)

    @property
    def gone(self) -> str | None:
        """Why no more cases can run, if so."""
        return self._supervisor.gone

    def is_settled(self, case: Case) -> bool:
        """Whether an earlier part of the run has dealt with the case, and met no surprise."""
        return case in self._ready and not self._ready[case].unexpected

    def plan(self, cases: Iterable[Case]) -> None:
        """Say which cases are selected, so that only they share graphs."""
        for case in cases:
            withheld = case not in self._ready and self._withheld(case)
            if withheld:
                self._ready[case] = withheld
            elif case not in self._ready and case.mode != "eager":
                self._groups[self.facts.groups[case.id]].append(case)

    def result(self, case: Case) -> Result:
        if case not in self._ready:
            company = self._groups.pop(self.facts.groups[case.id], [])
            for result in self._supervisor.run(company if case in company else [case]):
                if self._settings.exact:
                    result = self._skiplists.settle(result.held_to_the_documentation())
                self._ready[result.case] = result
        return self._ready.pop(case)

    def stop(self) -> None:
        self._supervisor.stop()

    def _withheld(self, case: Case) -> Result | None:
        disclaimer = self._settings.setup.profile.disclaimer(case, self.facts.environment)
        if disclaimer:
            return Result.of(case, Status.UNSUPPORTED, disclaimer)
        excuse = self._skiplists.skip(case)
        return excuse and Result.of(case, Status.SKIPPED, excuse.reason, excuse=excuse)

    def _restart(self) -> Bench:
        timeout = self._settings.timeout
        return WorkerProcess(self._settings.setup, timeout, max(timeout, _LEAST_RESTART_TIME))
