"""Judges compiled cases through the one graph that they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from conformance.devices import torch_private
from conformance.devices.call import Call, DeviceError
from conformance.devices.device import Device
from conformance.devices.graph import Graph, has_dynamic_scalars, signature
from conformance.execution.blame import blamed
from conformance.execution.check import check_of
from conformance.execution.context import Context
from conformance.execution.rounds import NewSignatureError, rounds
from conformance.execution.sample_source import samples_to_run
from conformance.judging.failures import Raised
from conformance.judging.judge import Judge
from conformance.model import Case, Reason
from conformance.samples.sample import Sample

Turn = tuple[Sample, Judge]
Round = Sequence[tuple[Sample, Judge | None]]


def run_in_one_graph(cases: Sequence[Case], context: Context) -> list[Judge]:
    """Make every call of the cases. Raises the DeviceError only if the host lacks a compiler.

    An exception from the graph fails them all, unless a defect of stock PyTorch may account for
    it. Then they start afresh, and each kind of call which that defect reaches gets its own graph.
    """
    device = context.device
    apart: set[Hashable] = set()
    unexplained: DeviceError | None = None
    while True:
        judges, graph = [context.new_judge(case) for case in cases], _SharedGraph(device)
        aside: dict[Hashable, list[Turn]] = defaultdict(list)
        try:
            graph.run_all(rounds(_turns(judge, context, apart, aside) for judge in judges))
        except NewSignatureError as error:
            for judge in judges:
                judge.end(Reason.KIT_FAULT, str(error))
            return judges
        except DeviceError as error:
            if torch_private.missing_tool(error):
                raise
            suspects, unexplained = graph.suspects(error), error
            if suspects and device.is_healthy():
                apart.update(signature(sample) for sample, _ in suspects)
                continue
            for judge in judges:
                own = next((sample for sample, owner in suspects if owner is judge), None)
                judge.fail(Raised(own, error))
            return judges
        graph.report(judges)
        raised = [_raises_alone(turns, device) for turns in aside.values()]
        if unexplained and not any(raised):
            for judge in judges:
                judge.end(Reason.WRONG, Raised(None, unexplained).message, unexplained.symptom())
        return judges


def _turns(
    judge: Judge, context: Context, apart: set[Hashable], aside: dict[Hashable, list[Turn]]
) -> Iterator[Turn]:
    for sample in samples_to_run(judge, context):
        if apart and signature(sample) in apart:
            aside[signature(sample)].append((sample, judge))
        else:
            yield sample, judge


def _raises_alone(turns: Sequence[Turn], device: Device) -> bool:
    """Make calls of one signature through one function, so that an exception has its call."""
    graph, raised = _SharedGraph(device), False
    for sample, judge in sorted(turns, key=lambda turn: turn[0].step):
        if judge.done:
            continue
        with blamed(judge, sample, device):
            try:
                graph.run([(sample, judge)])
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
        self._latest, samples = turns, [sample for sample, _ in turns]
        for place, (_, judge) in enumerate(turns):
            self._users[place].update([judge] if judge else ())
        if self._graph is None:
            self._graph = Graph(samples, self._device, next(iter(self._users[0])).case.mode)
        for (sample, judge), (call, returned) in zip(turns, self._graph.run(samples), strict=True):
            if judge is None or judge.done:
                continue
            with blamed(judge, sample, self._device):
                eager = (
                    Call(sample, self._device.torch_device).run_eagerly()
                    if sample.needs_eager
                    else None
                )
                judge.compare(sample, call.outcome(returned), eager)

    def suspects(self, error: DeviceError) -> list[Turn]:
        """Give the latest calls for which that exception would be excused."""
        return [
            (sample, judge)
            for place, (sample, _) in enumerate(self._latest)
            for judge in self._users[place]
            if judge.attribution.expects(Raised(sample, error))
        ]

    def report(self, judges: Sequence[Judge]) -> None:
        """Tell the judges where their calls went, and those given how many graphs that took."""
        if (graph := self._graph) is None:
            return
        for place, routes in enumerate(graph.routes):
            for judge in self._users[place]:
                judge.tally.places = routes | judge.tally.places
                judge.tally.places |= (
                    {"eager": graph.eager_fallback} if graph.eager_fallback else {}
                )
        scalars_vary = any(has_dynamic_scalars(sample) for sample, _ in self._latest)
        for judge in judges:
            judge.tally.graphs = graph.count
            case = judge.case
            is_limited = case.mode.has_symbolic_sizes and check_of(case).options.graph_limit
            if is_limited and not scalars_vary and not graph.eager_fallback:
                judge.compare_graph_count(graph.count)
