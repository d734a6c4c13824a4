"""Tries a failing call in other ways, to find its kernel and the conditions that it needs."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from conformance.config.script_request import ScriptRequest
from conformance.devices import kernels
from conformance.devices.call import Call, DeviceError
from conformance.execution.sample_source import source_of
from conformance.judging.rules import Rules
from conformance.model import Condition, Diagnosis, Mode, Symptom
from conformance.repro import simplifications
from conformance.repro.replay import Replayer, is_same, on_the_host
from conformance.repro.shrink import Calls, Shrinker
from conformance.repro.simplifications import Simplification
from conformance.samples.sample import Sample

_SHORT = 8  # an axis that must be longer than this makes a condition
# The kinds of symptom that one fault gives by turns, as the input changes.
_WRONG_VALUES = {"value", "spread", "parity"}


class Diagnoser:
    """Holds the plainest calls so far that fail, and the conditions that could not be dropped."""

    def __init__(
        self, calls: Calls, symptom: Symptom, rules: Rules, request: ScriptRequest
    ) -> None:
        self._calls = calls
        self._symptom = symptom
        self._device = rules.device
        self._request = request
        self._replayer = Replayer(rules, symptom, request.known)
        self._op = source_of(request.case).operator(request.case)
        self._conditions: list[str] = []
        self._deadline = time.monotonic() + request.seconds
        # Where the CPU shares the fault, its answer to a plainer call may differ too.
        self._sound = {"agrees", on_the_host(calls[-1])} - {"refuses"}

    def run(self) -> Diagnosis | None:
        """Return what the tries show, or None if the time was up before the last of them."""
        self._drop_the_compiler()
        if Condition.EARLIER_CALLS in self._conditions:  # a plainer last call needs another kernel
            return Diagnosis(conditions=self._conditions)
        self._keep_if_it_fails(self._latest().judged_by(self._op.reference))
        self._drop(simplifications.of_the_form(self._latest, self._op))
        self._drop_the_values()
        self._drop_the_lengths()
        if time.monotonic() > self._deadline:
            return None  # with conditions left out, it would seem to explain other failures too
        is_eager = not self._replayer.rules.case.mode.is_compiled
        return Diagnosis(kernel=self._kernel() if is_eager else "", conditions=self._conditions)

    def _latest(self) -> Sample:
        return self._calls[-1]

    def _drop_the_compiler(self) -> None:
        mode = self._request.case.mode
        eager = replace(self._latest(), strides="", against_eager=False, keeps_views=False)
        if not mode.is_compiled or self._fails_in(Mode.EAGER, eager):
            return
        if mode is Mode.COMPILED or self._fails_in(Mode.COMPILED, _static(self._latest())):
            self._conditions.append(Condition.COMPILED)
        else:
            self._conditions.append(Condition.SYMBOLIC)
        if self._calls[1:] and self._fails(self._calls[-1:]):
            self._calls = self._calls[-1:]
        elif self._calls[1:]:
            self._conditions.append(Condition.EARLIER_CALLS)

    def _fails_in(self, mode: Mode, sample: Sample) -> bool:
        """Return whether the call fails in that mode too. If it does, go on in that mode."""
        request, before = self._request, self._replayer
        rules = Rules(self._device, replace(request.case, mode=mode), request.known.exact)
        self._replayer = Replayer(rules, self._symptom, request.known)
        if self._fails([sample]):
            self._calls = [sample]
            return True
        self._replayer = before
        return False

    def _drop(self, plainer: Iterable[Simplification]) -> None:
        for condition, sample in plainer:
            if self._keep_if_it_fails(sample) is False:
                self._conditions.append(condition)

    def _drop_the_values(self) -> None:
        fails_anyway = self._keep_if_it_fails(simplifications.with_ordinary_values(self._latest()))
        if not fails_anyway:
            before = len(self._conditions)
            self._drop(simplifications.of_special_values(self._latest))
            if fails_anyway is False and len(self._conditions) == before:
                self._conditions.append(Condition.VALUES)

    def _drop_the_lengths(self) -> None:
        outcomes = []

        def fails(calls: Calls) -> bool:
            outcomes.append(self._keep_if_it_fails(calls[-1]))
            return bool(outcomes[-1])

        Shrinker(self._calls[-1:], fails, self._deadline).shorten()
        longest = max((n for x in self._latest().operands for n in x.shape), default=0)
        if longest > _SHORT and False in outcomes:
            self._conditions.append(Condition.LONG)

    def _keep_if_it_fails(self, sample: Sample) -> bool | None:
        """Return whether a plainer call fails too, or None if it is invalid or the time is up."""
        if time.monotonic() > self._deadline or on_the_host(sample) not in self._sound:
            return None
        fails = self._fails([sample])
        self._calls = [sample] if fails else self._calls
        return fails

    def _fails(self, calls: Calls) -> bool:
        found = self._replayer.last_symptom([[sample] for sample in calls])
        are_wrong_values = found is not None and {found.kind, self._symptom.kind} <= _WRONG_VALUES
        return are_wrong_values or is_same(found, self._symptom)

    def _kernel(self) -> str:
        """Name the only kernel, the one that raises, or the one that the CPU's twin cures."""
        torch_device = self._device.torch_device
        call = Call(self._latest(), torch_device)
        with suppress(DeviceError), kernels.reached_kernels(torch_device) as reached:
            call.make()
        if len(set(reached)) < 2 or self._symptom.kind == "exception":
            return "".join(reached[-1:])
        if torch_device.type == "cpu" or not self._fails_while_intercepted():
            return ""
        return next((name for name in dict.fromkeys(reached) if self._is_cured_by(name)), "")

    def _fails_while_intercepted(self) -> bool:
        """Run the control: PyTorch takes other paths while its kernels are intercepted."""
        with kernels.reached_kernels(self._device.torch_device):
            return self._fails(self._calls)

    def _is_cured_by(self, kernel: str) -> bool:
        with kernels.on_the_cpu(kernel, self._device.torch_device):
            return list(self._replayer.symptoms([self._calls])) == [None]


def _static(sample: Sample) -> Sample:
    return sample.replacing({x: replace(x, shape=x.values.shape) for x in sample.operands})
