"""Gets one true result for each case, whatever becomes of the processes that run them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from conformance.config.defects import NOTHING_KNOWN, Known
from conformance.config.errors import ConfigError
from conformance.model import FAILING, PASSING, Case, Result, Status
from conformance.runner.bench import Bench, BenchLostError, BenchSpentError
from conformance.runner.control import Control, explains, may_be_inherited
from conformance.runner.sharing import Sharing
from conformance.runner.standby import Standby
from conformance.runner.witnesses import Witnesses

Settle = Callable[[Result], Result]

_RETRIES_PER_PROCESS = 200
_MOST_PARTS = 6  # so that two rounds find one among the 32 operators of a graph
_TROUBLED = (*FAILING, Status.ERROR)
_UNSIGNED = ("cpu", "eager")  # fallbacks whose evidence names no call


class DeviceGoneError(Exception):
    """The device worked when the run began, and no new process can use it."""


class Supervisor:
    """`start` gives a new bench, and `settle` attaches what the skip-lists expect of a result."""

    def __init__(
        self,
        first: Bench | None,
        start: Callable[[], Bench] | None,
        settle: Settle,
        standby: Standby | None = None,
        witnesses: Witnesses | None = None,
        control: Control | None = None,
    ) -> None:
        self._witnesses = witnesses
        self._control = control
        self._standby = standby
        self._start = start
        self._settle = settle
        self._benches = {"main": first} if first else {}
        self._retries = 0
        self._one_at_a_time = False
        self.gone: str | None = None

    @property
    def known(self) -> Known:
        return self._witnesses.known if self._witnesses else NOTHING_KNOWN

    def run(self, cases: Sequence[Case]) -> list[Result]:
        """One eager case, or compiled ones that may share a graph."""
        results = self._together(cases, rejoin=True)
        retried = [self._retried(r) if _is_surprise(r) and self._start else r for r in results]
        return [*map(self._controlled, retried)]

    def survey(self, cases: Sequence[Case]) -> list[Result]:
        """As `run`, with no second try at a failure."""
        results = self._placed(cases, self._attempt("main", cases))
        parts = _split(cases)
        if len(parts) > 1 and not any(result.calls for result in results):
            return [result for part in parts for result in self.survey(part)]
        return results

    def call(self, role: str, function: str, subject: Any, seconds: float) -> Any:
        """Run a function in the process of that role. Only a case can find the device gone."""
        gone = self.gone
        try:
            return self._bench(role).call(function, subject, seconds)
        except BenchLostError:
            self._lose(role)
            raise
        finally:
            self.gone = gone

    def prepare(self, case: Case) -> None:
        """Start a worker now, and have it load all that cases like this one need."""
        try:
            self._bench("main").prepare(case)
        except (BenchLostError, DeviceGoneError):  # the next case will report it
            self.discard("main")

    def stop(self) -> None:
        for role in list(self._benches):
            self.discard(role)
        if self._standby:
            self._standby.stop()
        if self._control:
            self._control.stop()

    def discard(self, role: str) -> None:
        if role in self._benches:
            self._benches.pop(role).stop()

    def _lose(self, role: str) -> None:
        """What ended that process may have reset the device under the others."""
        self.discard(role)
        for other, bench in list(self._benches.items()):
            if not bench.is_healthy():
                self.discard(other)

    def _together(self, cases: Sequence[Case], rejoin: bool = False) -> list[Result]:
        """Run the cases in one graph, and narrow any trouble down to those that have it.

        If some of them break the whole graph, `rejoin` gives the others one without them.
        """
        shared = self._attempt("main", cases)
        results = {result.case: result for result in self._placed(cases, shared)}
        # The same kernel alone would fall back again, so that needs no narrowing.
        suspects = [r.case for r in results.values() if _is_surprise(r) and not _fell_back(r)]
        if len(cases) == 1:
            return list(results.values())
        is_general = all(result.status in _TROUBLED for result in results.values())
        parts = _split(cases) if suspects and is_general else [[case] for case in suspects]
        results |= {result.case: result for part in parts for result in self._together(part)}
        sharing = Sharing(cases, partial(self._attempt, "main"))
        results |= {result.case: result for result in sharing.failures(shared, results)}
        sound = [case for case in cases if _is_sound(results[case])]
        if rejoin and is_general and 1 < len(sound) < len(cases) and sound not in parts:
            results |= {result.case: result for result in self._together(sound, rejoin=True)}
        return [results[case] for case in cases]

    def _placed(self, cases: Sequence[Case], results: list[Result]) -> list[Result]:
        """A fallback in a shared graph does not say whose it is, so each kernel gets its own."""
        kernels = _grouped(cases, lambda case: (case.op, case.dtype))
        if len(kernels) == 1 or not any(map(_fell_back, results)):
            return results
        by_op = _by_operators(cases)
        parts = by_op if len(by_op) > 1 else kernels
        placed = {r.case: r for p in parts for r in self._placed(p, self._attempt("main", p))}
        return [placed[case] for case in cases]

    def _retried(self, first: Result) -> Result:
        """Retries share a second process, so that a failure does not cost a start each."""
        if first.retry is not None or self.gone:
            return first
        self._retries += 1
        if self._retries % _RETRIES_PER_PROCESS == 0:
            self.discard("retry")
        try:
            (second,) = self._attempt("retry", [first.case])
        except DeviceGoneError:
            return first
        if second.status in PASSING:  # the first process may be the cause
            self.discard("main")
        if Status.ERROR in (first.status, second.status):  # one says nothing about the device
            return second if first.status is Status.ERROR else first
        return first.retried(second)

    def _controlled(self, result: Result) -> Result:
        """Run a failed case again with the control's wrong answers, if that has any."""
        if self._control is None or self.gone or not may_be_inherited(result):
            return result
        cases = [*map(Case.parse, result.company)] or [result.case]
        with self._control.wrong_answers(cases) as log:
            if log is None:
                return result
            again = self._attempt("retry" if self._start else "main", cases, control_log=log)
        second = again[cases.index(result.case)]
        if second.status is Status.FAIL and explains(second, result):
            return second.model_copy(update={"company": result.company})
        return result

    def _attempt(
        self, role: str, cases: Sequence[Case], limits: int = 0, control_log: Path | None = None
    ) -> list[Result]:
        """Run the cases until their results rest on no defect that its witness refutes."""
        while True:
            known = self.known.model_copy(update={"control_log": control_log})
            results = self._once(role, cases, known, limits)
            if self._witnesses is None:
                return [*map(self._settle, results)]
            if self._witnesses.uphold(results):
                return [self._settle(self._witnesses.attach(result)) for result in results]

    def _once(
        self, role: str, cases: Sequence[Case], known: Known, limits: int, warm_up: bool = True
    ) -> list[Result]:
        bench = self._bench(role)
        if self._standby and cases[0].is_huge:  # which counts on the memory that it finds free
            self._standby.stop()
        try:
            results = bench.run(cases, warm_up, known, limits)
        except BenchSpentError:
            self.discard(role)
            # Warming up might use the new worker's one warning too.
            return self._once(role, cases, known, limits, warm_up=False)
        except BenchLostError as lost:
            self._lose(role)
            results = [Result.of(case, lost.status, str(lost)) for case in cases]
        else:
            if any(result.status in _TROUBLED for result in results) and not bench.is_healthy():
                self._lose(role)
        if self._standby and role == "main" and not (self._one_at_a_time or cases[0].is_huge):
            self._standby.follow(bench, cases[0])
        if bench.has_grown:
            self.discard(role)
        return results

    def _bench(self, role: str) -> Bench:
        if role in self._benches:
            return self._benches[role]
        if self._standby and role == "main" and (successor := self._standby.take()):
            return self._benches.setdefault(role, successor)
        if self._start is None:
            self.gone = "the device is unusable, and in-process no worker can be replaced"
        if self._one_at_a_time:
            self.stop()
        for last_try in (False, True):
            if self.gone or self._start is None:
                break
            try:
                return self._benches.setdefault(role, self._start())
            except ConfigError as error:
                # Some devices admit one process only.
                self._one_at_a_time |= bool(self._benches)
                self.stop()
                if last_try:
                    self.gone = f"the device is gone: {error}"
        raise DeviceGoneError(self.gone)


def _is_surprise(result: Result) -> bool:
    return result.status in _TROUBLED and not result.excused


def _is_sound(result: Result) -> bool:
    """Say whether the case fails at most through known defects, which break no shared graph."""
    return result.status in PASSING or bool(result.excuse and result.excuse.by_defects)


def _fell_back(result: Result) -> bool:
    return any(fallback.to in _UNSIGNED for fallback in result.fallbacks)


def _split(cases: Sequence[Case]) -> list[list[Case]]:
    """By operator, since trouble mostly comes from one; then singly."""
    parts = _by_operators(cases)
    return parts if len(parts) > 1 else [[case] for case in cases]


def _by_operators(cases: Sequence[Case]) -> list[list[Case]]:
    """A few operators each get a part. Many share parts, so that few graphs clear most of them."""
    by_op = _grouped(cases, lambda case: case.op)
    size = math.ceil(len(by_op) / _MOST_PARTS)
    return [[*chain(*by_op[start : start + size])] for start in range(0, len(by_op), size)]


def _grouped(cases: Sequence[Case], key: Callable[[Case], Hashable]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return list(groups.values())
