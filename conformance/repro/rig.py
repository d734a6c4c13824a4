"""Makes calls on the device just as a script would, and looks for one symptom."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import torch

from conformance.config.conventions import DYNAMIC_GRAPHS, GRAPH_LIMITS
from conformance.devices.call import Call, DeviceError, Outcome
from conformance.devices.graph import Graph
from conformance.devices.listener import Listener
from conformance.model import Symptom
from conformance.numerics.trial import Trial
from conformance.operators import host
from conformance.repro.symptoms import Rules, answers, wrong_outputs

_listener = cache(Listener)  # it remembers what a backend says only once in a process


class DeviceSpoiltError(Exception):
    """Every later call would raise, whatever its input."""


class Rig:
    def __init__(self, rules: Rules, sought: Symptom) -> None:
        self.rules = rules
        self._sought = sought

    def last_symptom(self, trials: Sequence[Trial]) -> Symptom | None:
        """What the last call shows, if the others go through."""
        shown = list(self.symptoms(trials, judging_from=len(trials) - 1))
        return shown[-1] if len(shown) == len(trials) else None

    def symptoms(self, trials: Sequence[Trial], judging_from: int = 0) -> Iterator[Symptom | None]:
        """Call by call, and through one new function if compiled. An exception ends them."""
        device, case = self.rules.device, self.rules.case
        listener = _listener(device.profile.fallback_warning)
        try:
            graph = None if case.mode == "eager" else Graph(trials[:1], device, case.mode)
            for number, trial in enumerate(trials):
                with listener.listening(frozenset([case.dtype])) as heard:
                    outcome, eager = self._outcomes(trial, graph)
                if number < judging_from:
                    yield None
                elif self._sought.kind in ("fallback", "no-fallback"):
                    yield self._route(graph, heard.notice)
                elif self._sought.kind == "graphs":
                    yield self._sought if graph and graph.count > most_graphs(self.rules) else None
                else:
                    yield self.rules.symptom(trial, outcome, eager)
        except DeviceError as error:
            if error.out_of_memory or not device.is_healthy():
                raise DeviceSpoiltError from error
            if not (trials[-1].tentative and host.refuses(trials[-1])):
                yield error.symptom()

    def _outcomes(self, trial: Trial, graph: Graph | None) -> tuple[Outcome, Outcome | None]:
        place = self.rules.device.place
        if graph is None:
            return Call(trial, place).run_eagerly(), None
        ((call, returned),) = graph.run([trial])
        eager = Call(trial, place).run_eagerly() if trial.needs_eager else None
        return call.outcome(returned), eager

    def _route(self, graph: Graph | None, notice: str) -> Symptom | None:
        places = {"cpu": notice} | ({"eager": graph.escape, **graph.routes[0]} if graph else {})
        went_there = bool(places.get(self._sought.detail))
        return self._sought if went_there == (self._sought.kind == "fallback") else None


def most_graphs(rules: Rules) -> int:
    return max(GRAPH_LIMITS[value] for value in rules.allowed(DYNAMIC_GRAPHS))


def is_same(found: Symptom | None, sought: Symptom) -> bool:
    if found is None or found.kind != sought.kind:
        return False
    return found.kind != "exception" or found.gist == sought.gist


def on_the_host(trial: Trial) -> str:
    """Whether eager PyTorch on the CPU `agrees` with the reference, `differs` or `refuses`.

    The CPU is not the truth. It only vouches that a shrunk call is valid, and that the
    reference, which may count on how its check made the data, still fits it.
    """
    try:
        right = answers(trial, lambda convention: list(convention.values))
        outcome = Call(trial, torch.device("cpu")).run_eagerly()
    except Exception:
        return "refuses"
    return "differs" if wrong_outputs(right, outcome.outputs, "cpu") else "agrees"
