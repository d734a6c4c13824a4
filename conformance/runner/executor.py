"""Runs cases on the device: eager ones call by call, compiled ones in shared graphs."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from conformance.config.defects import Known
from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError
from conformance.devices.device import Device
from conformance.devices.graph import warm_up
from conformance.devices.listener import Heard, Listener
from conformance.judging.judge import Judge
from conformance.model import FAILING, Case, Result, Status
from conformance.runner.bench import BenchLostError, BenchSpentError
from conformance.runner.blame import blamed, trials_of
from conformance.runner.graphs import judge_compiled
from conformance.runner.settings import Setup
from conformance.runner.stage import Stage
from conformance.runner.stretching import stretch
from conformance.runner.sweeping import sweep


class Executor:
    def __init__(self, device: Device, setup: Setup, beat: Callable[[], None]) -> None:
        self._beat = beat
        self._device = device
        self._probing = setup.probing
        self._renewable = setup.supervised
        self._listener = Listener(device)
        self._no_compiler: tuple[Status, str] | None = None  # how every compiled case then ends

    def warm_up(self) -> None:
        """Start the compiler, whose first use takes longer than a case should."""
        # The cases will show what is wrong.
        with self._listening(()), suppress(DeviceError, torch_private.PrivateApiError):
            warm_up(self._device)

    def run(self, cases: Sequence[Case], known: Known) -> list[Result]:
        """Run one eager case, or compiled ones in one graph. Trouble with the graph fails all."""

        def new_judges() -> list[Judge]:
            return [Judge(case, self._device, known, self._probing) for case in cases]

        torch_private.keep_pytest_out_of_the_trace_log()
        is_eager = cases[0].mode == "eager"
        # References meet infinities on purpose.
        with np.errstate(all="ignore"), self._listening(case.dtype for case in cases) as heard:
            judges = self._run_eagerly(new_judges()) if is_eager else self._compile(new_judges)
        if not judges:
            assert self._no_compiler is not None
            return [Result.of(case, *self._no_compiler) for case in cases]
        for judge in judges:
            if judge.case.level == "exhaustive" and (heard.certain or not self._renewable):
                self._run_exhaustively(judge)
            judge.places = ({"cpu": heard.notice} if heard.notice else {}) | judge.places
            judge.was_watched &= heard.certain
        results = [judge.result() for judge in judges]
        failed = [result for result in results if result.status in (*FAILING, Status.ERROR)]
        if failed and not self._device.is_healthy():
            return _after_spoiling(results, failed[0])
        is_blamed_on_hearsay = heard.recalled and any(map(_has_undeclared_fallback, results))
        if self._renewable and (is_blamed_on_hearsay or not heard.certain):
            raise BenchSpentError
        return results

    @contextmanager
    def _listening(self, dtypes: Iterable[str]) -> Iterator[Heard]:
        """Either way warnings stop here, since a user's -W error must not fail a device."""
        if self._device.place.type == "cpu":
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield Heard()
        else:
            with self._listener.listening(frozenset(dtypes)) as heard:
                yield heard

    def _run_eagerly(self, judges: list[Judge]) -> list[Judge]:
        (judge,) = judges
        for trial in trials_of(judge):
            with blamed(judge, trial, self._device):
                judge.weigh(trial, Call(trial, self._device.place).run_eagerly())
        return judges

    def _compile(self, new_judges: Callable[[], list[Judge]]) -> list[Judge]:
        """Gives no judge if the host lacks a compiler, or the kit cannot watch this one."""
        try:
            return [] if self._no_compiler else judge_compiled(new_judges, self._device)
        except DeviceError as error:
            needs = f"torch.compile needs {torch_private.missing_tool(error)}"
            self._no_compiler = Status.SKIPPED, f"the compiled cases cannot run: {needs}"
        except torch_private.PrivateApiError as error:
            self._no_compiler = Status.ERROR, str(error)
        return []

    def _run_exhaustively(self, judge: Judge) -> None:
        """The small calls have shown where the operator runs, and that it runs at all."""
        stage = Stage(self._device, judge, self._listening, self._beat)
        enlarge = sweep if judge.case.is_sweep else stretch
        judge.attribution.is_huge = judge.case.is_huge
        with np.errstate(all="ignore"):
            for trial in trials_of(judge):
                with blamed(judge, trial, self._device, at=0 if trial.stretch else None):
                    enlarge(stage, trial)
                gc.collect(1)  # an exception's frames may hold the tensors
                self._device.adapter.release_memory()


def _has_undeclared_fallback(result: Result) -> bool:
    return any(each.to == "cpu" and each.reason is None for each in result.fallbacks)


def _after_spoiling(results: list[Result], cause: Result) -> list[Result]:
    """A case that is alone keeps its result. In a graph, the others' results count for nothing."""
    message = f"{cause.message}\nafter that, the device was unusable in this process"
    if len(results) > 1:
        raise BenchLostError(cause.status, message)
    return [cause.model_copy(update={"message": message})]
