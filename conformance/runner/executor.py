"""Runs cases on the device: eager ones call by call, compiled ones in shared graphs."""

from __future__ import annotations

import gc
import heapq
import itertools
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from conformance.checks.registry import check_of
from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError
from conformance.devices.device import Device
from conformance.devices.graph import Graph, has_varying_scalars, signature, warm_up
from conformance.devices.listener import Heard, Listener
from conformance.model import PASSING, Case, Result, Status
from conformance.numerics.trial import Trial
from conformance.operators import host
from conformance.runner import explain
from conformance.runner.bench import BenchLostError, BenchSpentError
from conformance.runner.judge import Judge
from conformance.runner.settings import Setup
from conformance.runner.stage import Stage
from conformance.runner.stretching import stretch
from conformance.runner.sweeping import sweep
from conformance.runner.whereabouts import located

_LONGEST_EXCEPTION = 1500

Turn = tuple[Trial, Judge]


class Executor:
    def __init__(self, device: Device, setup: Setup, beat: Callable[[], None]) -> None:
        self._beat = beat
        self._device = device
        self._probing = setup.probing
        self._renewable = setup.supervised
        self._listener = Listener(device.profile.fallback_warning)
        self._missing_tool: str | None = None

    def warm_up(self) -> None:
        """Start the compiler, whose first use takes longer than a case should."""
        with self._listening(()), suppress(DeviceError):  # the cases will show what is wrong
            warm_up(self._device)

    def run(self, cases: Sequence[Case]) -> list[Result]:
        """Run one eager case, or compiled ones in one graph. Trouble with the graph fails all."""
        judges = [Judge(case, self._device, self._probing) for case in cases]
        # References meet infinities on purpose.
        with np.errstate(all="ignore"), self._listening(case.dtype for case in cases) as heard:
            if cases[0].mode == "eager":
                self._run_eagerly(*judges)
            else:
                self._run_compiled(judges)
        if self._missing_tool and cases[0].mode != "eager":
            message = f"the compiled cases cannot run: torch.compile needs {self._missing_tool}"
            return [Result.of(case, Status.SKIPPED, message) for case in cases]
        for judge in judges:
            if judge.case.level == "exhaustive" and (heard.certain or not self._renewable):
                self._run_exhaustively(judge)
        results = [self._result(judge, heard) for judge in judges]
        failed = [result for result in results if result.status not in PASSING]
        if failed and not self._device.is_healthy():
            message = f"{failed[0].message}\nafter that, the device was unusable in this process"
            raise BenchLostError(failed[0].status, message)
        if not heard.certain and self._renewable:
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

    def _result(self, judge: Judge, heard: Heard) -> Result:
        places = ({"cpu": heard.notice} if heard.notice else {}) | judge.places
        result = located(judge.result(), places, self._device.profile, self._device.environment)
        if "cpu" in places or (heard.certain and judge.was_watched):
            return result
        return result.model_copy(update={"ran_on": "unobserved"})

    def _run_eagerly(self, judge: Judge) -> None:
        for trial, _ in _turns(judge):
            with _blamed(judge, trial):
                judge.weigh(trial, Call(trial, self._device.place).run_eagerly())

    def _run_exhaustively(self, judge: Judge) -> None:
        """The small calls have shown where the operator runs, and that it runs at all."""
        stage = Stage(self._device, judge, self._listening, self._beat)
        enlarge = sweep if judge.case.is_sweep else stretch
        with np.errstate(all="ignore"):
            for trial, _ in () if judge.done else _turns(judge):
                with _blamed(judge, trial, at=0 if trial.stretch else None):
                    enlarge(stage, trial)
                gc.collect(1)  # an exception's frames may hold the tensors
                self._device.adapter.release_memory()

    def _run_compiled(self, judges: Sequence[Judge]) -> None:
        if self._missing_tool:
            return
        try:
            self._share_graph(judges)
        except DeviceError as error:
            self._missing_tool = torch_private.missing_tool(error)
            for judge in judges:
                judge.end(*_raised(error), error.symptom())

    def _share_graph(self, judges: Sequence[Judge]) -> None:
        """Judge every trial through one compiled function."""
        graph: Graph | None = None
        latest: dict[Hashable, Trial] = {}
        users: dict[Hashable, set[Judge]] = defaultdict(set)
        # Streaming by step keeps one length's data in memory, and recompiles all at one length.
        turns = heapq.merge(*map(_turns, judges), key=lambda turn: turn[0].step)
        for _, step in itertools.groupby(turns, key=lambda turn: turn[0].step):
            queues: dict[Hashable, list[Turn]] = defaultdict(list)
            for trial, judge in step:
                key = signature(trial)
                if graph is None or key in latest:
                    queues[key].append((trial, judge))
                    users[key].add(judge)
                else:
                    judge.end(Status.ERROR, "the check makes a call that its first length did not")
            if graph is None:
                latest = {key: queue[0][0] for key, queue in queues.items()}
                graph = Graph(list(latest.values()), self._device, judges[0].case.mode)
            for one_round in itertools.zip_longest(*(queues[key] for key in latest)):
                self._run_round(graph, latest, one_round)
            gc.collect(1)  # one length's arrays must be gone before the next one's come
        if graph is None:
            return
        for key, places in zip(latest, graph.routes, strict=True):
            for judge in users[key]:
                judge.places = places | judge.places
        scalars_vary = any(map(has_varying_scalars, latest.values()))
        # Above the core level, PyTorch itself picks the kernels of some operators by their sizes.
        is_promised = (judges[0].case.mode, judges[0].case.level) == ("dynamic", "core")
        limited = is_promised and not scalars_vary and not graph.escape
        for judge in judges:
            judge.weigh_graphs(graph.count, limited)
            if graph.escape:
                judge.places["eager"] = graph.escape

    def _run_round(
        self, graph: Graph, latest: dict[Hashable, Trial], turns: Sequence[Turn | None]
    ) -> None:
        """Call the graph once. A signature with nothing new to try repeats its latest trial."""
        latest |= {key: turn[0] for key, turn in zip(latest, turns, strict=True) if turn}
        for turn, (call, returned) in zip(turns, graph.run(list(latest.values())), strict=True):
            if turn is None or turn[1].done:
                continue
            trial, judge = turn
            with _blamed(judge, trial):
                eager = Call(trial, self._device.place).run_eagerly() if trial.needs_eager else None
                judge.weigh(trial, call.outcome(returned), eager)


def _turns(judge: Judge) -> Iterator[Turn]:
    """The case's trials, until it has failed."""
    try:
        case = judge.case.plain
        trials = itertools.islice(check_of(case).trials(case, judge.device_type), judge.most_trials)
        for number, trial in enumerate(trials):
            if not judge.admits(trial):
                continue
            judge.numbers[trial] = number
            yield trial, judge
            if judge.done:
                return
    except Exception:
        judge.end(Status.ERROR, traceback.format_exc())


@contextmanager
def _blamed(judge: Judge, trial: Trial, at: int | None = None) -> Iterator[None]:
    """An exception fails the device if it came from there; any other is the kit's error."""
    try:
        yield
    except DeviceError as error:
        if trial.tentative and host.refuses(trial):
            return
        status, summary = _raised(error)
        symptom = error.symptom(judge.numbers[trial]).model_copy(update={"at": at})
        judge.end(status, explain.failure(trial, summary), symptom)
    except Exception:
        judge.end(Status.ERROR, traceback.format_exc())


def _raised(error: DeviceError) -> tuple[Status, str]:
    text = str(error)[:_LONGEST_EXCEPTION]
    if error.out_of_memory:
        return Status.ERROR, f"out of memory, so the result is unknown; try fewer workers: {text}"
    return Status.FAIL, f"the call raised {text}"
