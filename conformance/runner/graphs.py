"""Judges compiled cases through the one graph that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError
from conformance.devices.device import Device
from conformance.devices.graph import Graph, has_varying_scalars, signature
from conformance.judging.failures import Raised
from conformance.judging.judge import Judge
from conformance.judging.rounds import NewSignatureError, rounds
from conformance.model import Status
from conformance.numerics.trial import Trial
from conformance.runner.blame import blamed, trials_of

Turn = tuple[Trial, Judge]
Round = Sequence[tuple[Trial, Judge | None]]


def judge_compiled(new_judges: Callable[[], list[Judge]], device: Device) -> list[Judge]:
    """Make every call of the cases. Raises the DeviceError only if the host lacks a compiler.

    An exception from the graph fails them all, unless a defect of stock PyTorch may account for
    it. Then they start afresh, and each kind of call which that defect reaches gets its own graph.
    """
    apart: set[Hashable] = set()
    unexplained: DeviceError | None = None
    while True:
        judges, graph = new_judges(), _SharedGraph(device)
        aside: dict[Hashable, list[Turn]] = defaultdict(list)
        try:
            graph.run_all(rounds(_turns(judge, apart, aside) for judge in judges))
        except NewSignatureError as error:
            for judge in judges:
                judge.end(Status.ERROR, str(error))
            return judges
        except DeviceError as error:
            if torch_private.missing_tool(error):
                raise
            suspects, unexplained = graph.suspects(error), error
            if suspects and device.is_healthy():
                apart.update(signature(trial) for trial, _ in suspects)
                continue
            for judge in judges:
                own = next((trial for trial, owner in suspects if owner is judge), None)
                judge.fail(Raised(own, error))
            return judges
        graph.report(judges)
        raised = [_raises_alone(turns, device) for turns in aside.values()]
        for judge in judges if unexplained and not any(raised) else ():
            assert unexplained is not None
            judge.end(Status.FAIL, Raised(None, unexplained).message, unexplained.symptom())
        return judges


def _turns(judge: Judge, apart: set[Hashable], aside: dict[Hashable, list[Turn]]) -> Iterator[Turn]:
    for trial in trials_of(judge):
        if apart and signature(trial) in apart:
            aside[signature(trial)].append((trial, judge))
        else:
            yield trial, judge


def _raises_alone(turns: Sequence[Turn], device: Device) -> bool:
    """Make calls of one signature through one function, so that an exception has its call."""
    graph, raised = _SharedGraph(device), False
    for trial, judge in sorted(turns, key=lambda turn: turn[0].step):
        if judge.done:
            continue
        with blamed(judge, trial, device):
            try:
                graph.run([(trial, judge)])
            except DeviceError:
                graph, raised = _SharedGraph(device), True
                raise
    graph.report([])
    return raised


class _SharedGraph:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._graph: Graph | None = None
        self._latest: Round = []
        self._users: dict[int, set[Judge]] = defaultdict(set)  # by the call's place in the graph

    def run_all(self, all_rounds: Iterable[Round]) -> None:
        for one in all_rounds:
            self.run(one)

    def run(self, turns: Round) -> None:
        self._latest, trials = turns, [trial for trial, _ in turns]
        for place, (_, judge) in enumerate(turns):
            self._users[place].update([judge] if judge else ())
        if self._graph is None:
            self._graph = Graph(trials, self._device, next(iter(self._users[0])).case.mode)
        for (trial, judge), (call, returned) in zip(turns, self._graph.run(trials), strict=True):
            if judge is None or judge.done:
                continue
            with blamed(judge, trial, self._device):
                eager = Call(trial, self._device.place).run_eagerly() if trial.needs_eager else None
                judge.weigh(trial, call.outcome(returned), eager)

    def suspects(self, error: DeviceError) -> list[Turn]:
        """Give the latest calls for which that exception would be excused."""
        return [
            (trial, judge)
            for place, (trial, _) in enumerate(self._latest)
            for judge in self._users[place]
            if judge.attribution.expects(Raised(trial, error))
        ]

    def report(self, judges: Sequence[Judge]) -> None:
        """Tell the judges where their calls went, and those given how many graphs that took."""
        if (graph := self._graph) is None:
            return
        for place, routes in enumerate(graph.routes):
            for judge in self._users[place]:
                judge.places = routes | judge.places
                judge.places |= {"eager": graph.escape} if graph.escape else {}
        scalars_vary = any(has_varying_scalars(trial) for trial, _ in self._latest)
        for judge in judges:
            judge.graphs = graph.count
            # Above the core level, PyTorch itself picks some operators' kernels by their sizes.
            is_promised = (judge.case.mode, judge.case.level) == ("dynamic", "core")
            if is_promised and not scalars_vary and not graph.escape:
                judge.weigh_graphs(graph.count)
