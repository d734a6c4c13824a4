"""Runs compiled cases in the one graph that they share, and judges each call."""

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
from conformance.judging.tally import EAGER_REFUSES
from conformance.model import Case, Reason
from conformance.numerics.approx import documented
from conformance.samples.sample import Sample

JudgedCall = tuple[Sample, Judge]  # a call, with the judge of its case
# The calls of one run of the graph. A call without a judge only fills its slot.
Round = Sequence[tuple[Sample, Judge | None]]


def run_in_one_graph(cases: Sequence[Case], context: Context) -> list[Judge]:
    """Make every call of the cases, and return a judge for each case.

    An exception from the graph fails them all, unless a known defect of PyTorch may account for it.
    Then they start over, and each call signature that the defect affects gets its own graph. A
    DeviceError escapes only if the host lacks a compiler.
    """
    device = context.device
    isolated: set[Hashable] = set()
    unexplained: DeviceError | None = None
    while True:
        judges, graph = [context.new_judge(case) for case in cases], _SharedGraph(device)
        deferred: dict[Hashable, list[JudgedCall]] = defaultdict(list)
        try:
            graph.run_all(
                rounds(_calls_to_share(judge, context, isolated, deferred) for judge in judges)
            )
        except NewSignatureError as error:
            for judge in judges:
                judge.end(Reason.KIT_FAULT, str(error))
            return judges
        except DeviceError as error:
            if torch_private.missing_tool(error):
                raise
            suspects, unexplained = graph.suspects(error), error
            if suspects and device.is_healthy():
                isolated.update(signature(sample) for sample, _ in suspects)
                continue
            for judge in judges:
                own = next((sample for sample, owner in suspects if owner is judge), None)
                judge.fail(Raised(own, error))
            return judges
        graph.report(judges)
        raised = [_raises_alone(calls, device) for calls in deferred.values()]
        if unexplained and not any(raised):
            for judge in judges:
                judge.end(Reason.WRONG, Raised(None, unexplained).message, unexplained.symptom())
        return judges


def _calls_to_share(
    judge: Judge,
    context: Context,
    isolated: set[Hashable],
    deferred: dict[Hashable, list[JudgedCall]],
) -> Iterator[JudgedCall]:
    """Yield the case's calls for the shared graph, and put the isolated ones in `deferred`."""
    for sample in samples_to_run(judge, context):
        if sample.if_eager_accepts and _is_refused_eagerly(sample, judge, context.device):
            judge.tally.dropped[EAGER_REFUSES] += 1
        elif isolated and signature(sample) in isolated:
            deferred[signature(sample)].append((sample, judge))
        else:
            yield sample, judge


def _is_refused_eagerly(sample: Sample, judge: Judge, device: Device) -> bool:
    """Return whether the device raises in eager mode, or gives other dtypes than the reference."""
    try:
        outputs = Call(sample, device.torch_device).run_eagerly().outputs
    except DeviceError as error:
        return not error.out_of_memory and device.is_healthy()
    with judge.on_the_host():
        expected = documented(sample.expectation())
    return [each.dtype for each in outputs] != [each.dtype.name for each in expected]


def _raises_alone(calls: Sequence[JudgedCall], device: Device) -> bool:
    """Run calls of one signature in their own graph, and return whether any raised."""
    graph, raised = _SharedGraph(device), False
    for sample, judge in sorted(calls, key=lambda call: call[0].step):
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
    """Compiles the first round of calls into one function, and runs every round through it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._graph: Graph | None = None
        self._latest: Round = []
        self._users: dict[int, set[Judge]] = defaultdict(set)  # by the call's index in a round

    def run_all(self, all_rounds: Iterable[Round]) -> None:
        for one in all_rounds:
            self.run(one)

    def run(self, calls: Round) -> None:
        self._latest, samples = calls, [sample for sample, _ in calls]
        for slot, (_, judge) in enumerate(calls):
            if judge:
                self._users[slot].add(judge)
        if self._graph is None:
            self._graph = Graph(samples, self._device, next(iter(self._users[0])).case.mode)
        for (sample, judge), (call, returned) in zip(calls, self._graph.run(samples), strict=True):
            if judge is None or judge.done:
                continue
            with blamed(judge, sample, self._device):
                eager = None
                if sample.needs_eager:
                    eager = Call(sample, self._device.torch_device).run_eagerly()
                judge.compare(sample, call.outcome(returned), eager)

    def suspects(self, error: DeviceError) -> list[JudgedCall]:
        """Return the calls of the latest round for which a known defect would excuse the error."""
        return [
            (sample, judge)
            for slot, (sample, _) in enumerate(self._latest)
            for judge in self._users[slot]
            if judge.attribution.expects(Raised(sample, error))
        ]

    def report(self, judges: Sequence[Judge]) -> None:
        """Record where each call ran, and tell `judges` how often the function was compiled."""
        if (graph := self._graph) is None:
            return
        for slot, routes in enumerate(graph.routes):
            for judge in self._users[slot]:
                judge.tally.places = routes | judge.tally.places
                if graph.eager_fallback:
                    judge.tally.places["eager"] = graph.eager_fallback
        scalars_vary = any(has_dynamic_scalars(sample) for sample, _ in self._latest)
        for judge in judges:
            judge.tally.graphs = graph.count
            case = judge.case
            is_limited = case.mode.has_symbolic_sizes and check_of(case).options.graph_limit
            if is_limited and not scalars_vary and not graph.eager_fallback:
                judge.compare_graph_count(graph.count)
