"""Shrinks a traced call that failed, in a worker, and writes its standalone script."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import torch

from conformance.config.script_request import ScriptRequest
from conformance.devices.adapter import set_switches
from conformance.devices.device import Device
from conformance.judging.rules import Rules
from conformance.model import Symptom
from conformance.repro.assertions import headline_of, waiting_line, watchdog_lines
from conformance.repro.calls import Statements
from conformance.repro.replay import DevicePoisonedError, Replayer, is_same, on_the_host
from conformance.repro.script import MOST_CHARACTERS, REPLACED, header_lines, script, standalone
from conformance.repro.shrink import Shrinker, repetitive
from conformance.samples.sample import Sample
from conformance.tracing.accuracy import RECURRENT, under_settings
from conformance.tracing.judge import CallJudge
from conformance.tracing.kernels import kernel_named
from conformance.tracing.made_up import arguments_for
from conformance.tracing.parts import parts_of
from conformance.tracing.references.reference import NoReferenceError
from conformance.tracing.saved import SavedCall
from conformance.tracing.signatures import Signature

_PART_SIZES = (2**6, 2**11, 2**16)
_LARGEST_TO_SHRINK = 2**20  # elements; a larger call only gets simpler values
_LARGEST = 2**26
_PERIOD = 16
# Their inputs must stay as their forward kernel made them.
_PAIRED = rf"(_scaled_dot_product|\w*max_pool|_embedding_bag|\w*batch_norm)\w*_backward|{RECURRENT}"
_MOST_CHARACTERS_IF_PAIRED = 8 * MOST_CHARACTERS
_SHRUNK = "The input is shrunk from the traced script's own, and still failed."
_CONFIRMED = "This is the traced script's own input, or a part of it, which failed again alone."
_MADE_UP = "The traced script's input was lost. Random values stand in, which may not fail."


def reproduce(device: Device, saved: SavedCall, request: ScriptRequest) -> str | None:
    """Return a script that shows the failure, or None if the call does not fail again alone."""
    with _switched(device, saved) as switched:
        judge = CallJudge(
            switched, request.known, saved.call.kernel, saved.signature, saved.settings
        )
        return _Search(judge, Rules(switched, request.case), request).script(saved)


def reproduce_crash(device: Device, signature: Signature, request: ScriptRequest) -> str | None:
    """Write a call of that signature down, without making it."""
    kernel = kernel_named(signature.op)
    assert kernel is not None
    arguments = arguments_for(kernel, signature, torch.device("cpu"))
    sample = CallJudge(device, request.known, kernel, signature, {}).sample(arguments)
    call, rules = Statements(repetitive(sample, _PERIOD)), Rules(device, request.case)
    symptom, timeout = request.symptom, request.timeout
    header = header_lines(rules, headline_of(symptom, timeout), symptom, _MADE_UP)
    lines = [*call.inputs(), call.expression, waiting_line()]
    return standalone(header, [], [watchdog_lines(symptom, timeout), lines], rules, request)


@contextmanager
def _switched(device: Device, saved: SavedCall) -> Iterator[Device]:
    switched = under_settings(device, saved.settings)
    set_switches(switched.profile.switches)
    try:
        yield switched
    finally:
        set_switches(device.profile.switches)


@dataclass(frozen=True)
class _Search:
    judge: CallJudge
    rules: Rules
    request: ScriptRequest

    def script(self, saved: SavedCall) -> str | None:
        is_paired = saved.call.kernel.is_one_of(_PAIRED)
        for sample in self._candidates(saved, is_paired):
            with suppress(DevicePoisonedError):
                if symptom := self._symptom(sample):
                    return self._fitted(sample, symptom, is_paired)
        return None

    def _candidates(self, saved: SavedCall, is_paired: bool) -> Iterator[Sample]:
        """Yield ever larger parts of the call, and then the whole."""
        for size in (size for size in _PART_SIZES if size < saved.call.size):
            for part in parts_of(saved.call, size, np.random.default_rng(0), saved.spot):
                if part.kept and part.call.size <= _LARGEST_TO_SHRINK:
                    yield self.judge.sample(part.call.arguments)
        if saved.call.size <= _LARGEST:
            whole = self.judge.sample(saved.call.arguments)
            if saved.call.size > _LARGEST_TO_SHRINK and not is_paired:
                yield repetitive(whole, _PERIOD)
            yield whole

    def _symptom(self, sample: Sample) -> Symptom | None:
        sought = self.request.symptom
        try:
            with np.errstate(all="ignore"):
                sample.expectation()  # the device must not get a call that the CPU refuses
                found = Replayer(self.rules, sought, self.request.known).last_symptom([[sample]])
        except NoReferenceError:
            return None
        return found if is_same(found, sought) else None

    def _fitted(self, sample: Sample, symptom: Symptom, is_paired: bool) -> str | None:
        is_small = max((x.values.size for x in sample.operands), default=0) <= _LARGEST_TO_SHRINK
        shrunk, symptom = (
            self._shrunk(sample, symptom) if is_small and not is_paired else (sample, symptom)
        )
        text = self._text(shrunk, symptom, _CONFIRMED if shrunk is sample else _SHRUNK)
        if len(text) <= (_MOST_CHARACTERS_IF_PAIRED if is_paired else MOST_CHARACTERS):
            return text
        if is_paired:
            return None
        plain = repetitive(shrunk, _PERIOD, around=symptom.spots[0][1] if symptom.spots else ())
        again = self._symptom(plain)
        return self._text(plain, again or symptom, _SHRUNK if again else REPLACED)

    def _shrunk(self, sample: Sample, symptom: Symptom) -> tuple[Sample, Symptom]:
        sound, shown = {"agrees", on_the_host(sample)}, [symptom]

        def fails(calls: list[Sample]) -> bool:
            found = self._symptom(calls[-1]) if on_the_host(calls[-1]) in sound else None
            shown.extend(filter(None, [found]))
            return found is not None

        shrinker = Shrinker([sample], fails, time.monotonic() + self.request.seconds)
        with suppress(DevicePoisonedError):
            shrinker.run()
        return shrinker.calls[-1], shown[-1]

    def _text(self, sample: Sample, symptom: Symptom, remark: str) -> str:
        with np.errstate(all="ignore"):
            return script([Statements(sample)], symptom, self.rules, remark, self.request)
