"""Makes calls on the device just as a script would, and looks for one symptom."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from conformance.config.conventions import DYNAMIC_GRAPHS, GRAPH_LIMITS
from conformance.config.defects import KnownDefects
from conformance.devices.call import Call, DeviceError, Outcome
from conformance.devices.fallback_detector import detector_of
from conformance.devices.graph import Graph
from conformance.judging.attribution import Attribution
from conformance.judging.comparator import Comparator
from conformance.judging.failures import Failure, Raised
from conformance.judging.rules import Rules
from conformance.model import Symptom
from conformance.opinfo import cpu
from conformance.samples.sample import Sample


class DevicePoisonedError(Exception):
    """The device is unusable or out of memory, so every later call would raise too."""


class Replayer:
    """Repeats calls on the device, to see whether they still show the `sought` symptom.

    A failure that the `known` defects account for is ignored, so that shrinking cannot drift from
    the device's bug to one of PyTorch's.
    """

    def __init__(self, rules: Rules, sought: Symptom, known: KnownDefects) -> None:
        self.rules = rules
        self._sought = sought
        self._attribution = Attribution(rules, known)

    def last_symptom(self, rounds: Sequence[Sequence[Sample]], place: int = 0) -> Symptom | None:
        """Return the symptom of the last round, or None if it has none or an earlier one raises."""
        shown = list(self.symptoms(rounds, place, judging_from=len(rounds) - 1))
        return shown[-1] if len(shown) == len(rounds) else None

    def symptoms(
        self, rounds: Sequence[Sequence[Sample]], place: int = 0, judging_from: int = 0
    ) -> Iterator[Symptom | None]:
        """Run each round, and yield the symptom of its call at index `place`, or None.

        An eager round has one call. Compiled rounds all go through one newly compiled function.
        Rounds before `judging_from` are run but not judged. An exception ends the rounds.
        """
        device, case = self.rules.device, self.rules.case
        detector = detector_of(device)
        try:
            graph = Graph(rounds[0], device, case.mode) if case.mode.is_compiled else None
            for number, samples in enumerate(rounds):
                with detector.watching_fallbacks(frozenset([case.dtype])) as evidence:
                    outcome, eager = self._outcomes(samples, place, graph)
                if number < judging_from:
                    yield None
                elif self._sought.kind in ("fallback", "no-fallback"):
                    yield self._route(graph, evidence.notice)
                elif self._sought.kind == "graphs":
                    yield self._sought if graph and graph.count > most_graphs(self.rules) else None
                else:
                    yield self._compare(samples[place], outcome, eager)
        except DeviceError as error:
            if error.out_of_memory or not device.is_healthy():
                raise DevicePoisonedError from error
            last = rounds[-1][place]
            if not (last.may_be_rejected and cpu.refuses(last)):
                yield _symptom(self._attribution.excuse(Raised(last, error)).failure)

    def _outcomes(
        self, samples: Sequence[Sample], place: int, graph: Graph | None
    ) -> tuple[Outcome, Outcome | None]:
        sample, device = samples[place], self.rules.device.torch_device
        if graph is None:
            return Call(sample, device).run_eagerly(), None
        call, returned = graph.run(samples)[place]
        eager = Call(sample, device).run_eagerly() if sample.needs_eager else None
        return call.outcome(returned), eager

    def _compare(self, sample: Sample, outcome: Outcome, eager: Outcome | None) -> Symptom | None:
        rules = self.rules
        comparator = Comparator(
            rules.device.torch_device.type, rules.declared, self._attribution.excuse
        )
        return _symptom(comparator.compare(sample, sample.expectation(), outcome, eager).failure)

    def _route(self, graph: Graph | None, notice: str) -> Symptom | None:
        """Return the sought symptom if the call took a forbidden route or missed a required one."""
        places = {"cpu": notice} | (
            {"eager": graph.eager_fallback, **graph.routes[0]} if graph else {}
        )
        went_there = bool(places.get(self._sought.detail))
        return self._sought if went_there == (self._sought.kind == "fallback") else None


def most_graphs(rules: Rules) -> int:
    """Return how often the profile allows a function with symbolic sizes to be compiled."""
    return max(GRAPH_LIMITS[value] for value in rules.allowed(DYNAMIC_GRAPHS))


def is_same(found: Symptom | None, sought: Symptom) -> bool:
    """Return whether the symptoms are of one kind and, for exceptions, have the same message."""
    if found is None or found.kind != sought.kind:
        return False
    return (
        found.kind != "exception" or found.detail_without_numbers == sought.detail_without_numbers
    )


def on_the_host(sample: Sample) -> str:
    """Return "agrees", "differs" or "refuses", for eager PyTorch on the CPU and the reference.

    The CPU is not taken as the truth. It only confirms that a shrunk call is valid, and that the
    reference still applies, since a reference may rely on how its check built the inputs.
    """
    comparator = Comparator("cpu", lambda convention: list(convention.values))
    try:
        expectation = sample.expectation()
        outputs = Call(sample.for_the_cpu(), torch.device("cpu")).run_eagerly().outputs
    except Exception:
        return "refuses"
    found = comparator.compare(replace(sample, strides=""), expectation, Outcome(outputs, {}))
    return "differs" if found.failure else "agrees"


def _symptom(failure: Failure | None) -> Symptom | None:
    return failure.symptom if failure else None
