"""Writes the reproducer of a case that fails by itself, in one of its samples."""

from __future__ import annotations

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conformance.config.script_request import ScriptRequest
from conformance.devices.graph import signature
from conformance.execution.sample_source import source_of
from conformance.judging.rules import Rules
from conformance.model import Case, Diagnosis, Symptom
from conformance.numerics.expected import PerConvention
from conformance.opinfo.oracle import Oracle
from conformance.repro.calls import Statements
from conformance.repro.diagnosis import Diagnoser
from conformance.repro.replay import DevicePoisonedError, Replayer, is_same, on_the_host
from conformance.repro.script import MOST_CHARACTERS, REPLACED, script
from conformance.repro.shrink import Calls, Shrinker, repetitive, targets
from conformance.samples.sample import Sample

_USUAL_CHARACTERS = 50_000
_PERIOD = 16
_SHRUNK = "The input is shrunk from the case's own, and still failed."
_CONFIRMED = "This is the case's own input, which failed again when tried alone."
_AS_IT_WAS = "This is the case's own input, not shrunk or tried alone."

Numbered = list[tuple[int, Sample]]


@dataclass(frozen=True)
class SampleScript:
    """Writes the reproducer of one failing sample. Other kinds of check subclass it."""

    request: ScriptRequest
    rules: Rules

    def transcribe(self) -> str:
        """Write the failing call down as it is. This does not touch the device."""
        *earlier, (_, last) = next(self._sequences())
        calls = [*(repetitive(sample) for _, sample in earlier), last]
        return self._fitted(calls, self.request.symptom, _AS_IT_WAS)

    def shrink(self) -> str:
        """Find the failing call, and make it as simple as the time allows."""
        request = self.request
        replayer = Replayer(self.rules, request.symptom, request.known)
        found, symptom = self._find(replayer)
        calls, deadline = found, time.monotonic() + request.seconds
        if symptom.kind != "spread":  # a root mean square needs all its samples
            with suppress(DevicePoisonedError):
                calls, symptom = _shrunk(calls, symptom, replayer, request.case, deadline)
        return self._fitted(calls, symptom, _CONFIRMED if calls == found else _SHRUNK)

    def diagnose(self) -> Diagnosis | None:
        """Find the failing call, its kernel, and the conditions under which it fails."""
        request = self.request
        (*earlier, last), symptom = self._find(Replayer(self.rules, request.symptom, request.known))
        last = _judged_afresh(last, _general_reference(request.case))
        return Diagnoser([*earlier, last], symptom, self.rules, request).run()

    def as_it_failed(self, sample: Sample) -> Sample:
        """Return the call that failed. Override this if that was derived from the sample."""
        return sample

    def statements(self, sample: Sample, symptom: Symptom) -> Statements:
        """Return the writer of the sample's lines. Override this to make the call another way."""
        return Statements(sample)

    def _sequences(self) -> Iterator[Numbered]:
        """Yield each sequence of calls that may show the symptom.

        An eager sequence is one call. A compiled one has the calls of one signature, which go
        through one function.
        """
        rules, case, failed = self.rules, self.rules.case, self.request.symptom.call
        own = source_of(case).samples(case.plain, rules.device.profile.device_type)
        made = enumerate(itertools.islice(own, None if failed is None else failed + 1))
        samples = ((n, self.as_it_failed(each)) for n, each in made if not rules.lacking(each))
        if not case.mode.is_compiled:
            yield from ([(n, sample)] for n, sample in samples if failed in (n, None))
            return
        runs: dict[Hashable, Numbered] = defaultdict(list)
        for n, sample in samples:
            runs[signature(sample)].append((n, sample))
        yield from (run for run in runs.values() if failed in (run[-1][0], None))

    def _find(self, replayer: Replayer) -> tuple[Calls, Symptom]:
        """Replay the case's calls up to the one that shows the symptom."""
        progress_file = self.request.progress_file or Path(os.devnull)
        for run in self._sequences():
            samples = [sample for _, sample in run]
            symptoms = replayer.symptoms([[sample] for sample in samples])
            for made, (n, _) in enumerate(run, start=1):
                progress_file.write_text(str(n))
                found = next(symptoms, None)  # a call that the CPU refuses too shows nothing
                if found is not None:
                    return samples[:made], found
        progress_file.write_text("")
        raise LookupError("the call did not fail again")

    def _fitted(self, calls: Calls, symptom: Symptom, remark: str) -> str:
        """Write the script, with repeating values in place of inputs that are too long for one."""
        text = self._script(calls, symptom, remark)
        needs_its_values = bool(symptom.spots) and not _is_general(calls[-1], self.request.case)
        is_worth_more = needs_its_values or remark != _AS_IT_WAS
        if len(text) <= (MOST_CHARACTERS if is_worth_more else _USUAL_CHARACTERS):
            return text
        if needs_its_values:
            raise OverflowError("the values that fail are too many for a script")
        worst: Sequence[int] = ()
        if symptom.spots:
            worst, symptom = symptom.spots[0][1], symptom.model_copy(update={"detail": ""})
        calls = [repetitive(sample, _PERIOD, targets(calls[-1]), worst) for sample in calls]
        return self._script(calls, symptom, REPLACED)

    def _script(self, calls: Calls, symptom: Symptom, remark: str) -> str:
        statements = [self.statements(sample, symptom) for sample in calls]
        return script(statements, symptom, self.rules, remark, self.request)


def _shrunk(
    calls: Calls, symptom: Symptom, replayer: Replayer, case: Case, deadline: float
) -> tuple[Calls, Symptom]:
    """Return the simplest calls found by the deadline that still fail, with their symptom."""
    general = _general_reference(case)
    last = _judged_afresh(calls[-1], general)
    follows_inputs = not _is_frozen(last)
    # Where the CPU shares the fault, only the operator's general reference can be relied on.
    sound = {"agrees", on_the_host(last)} if _is_general(last, case) else {"agrees"}
    shown = [symptom]

    def fails(candidate: Calls) -> bool:
        sample = candidate[-1]
        if sample is not last and not (follows_inputs and on_the_host(sample) in sound):
            return False
        found = replayer.last_symptom([[each] for each in candidate])
        if found is None or not is_same(found, symptom):
            return False
        shown.append(found)
        return True

    shrinker = Shrinker([*calls[:-1], last], fails, deadline)
    shrinker.run()
    return shrinker.calls, shown[-1]


def _general_reference(case: Case) -> Callable[..., Any]:
    """Return the operator's own reference, which holds for any input, unlike a check's."""
    return source_of(case).operator(case).reference


def _is_general(sample: Sample, case: Case) -> bool:
    """Return whether the sample's reference holds for any input."""
    reference = sample.op.reference
    return reference is _general_reference(case) or isinstance(reference, Oracle)


def _judged_afresh(sample: Sample, general: Callable[..., Any]) -> Sample:
    """Replace a precomputed expectation by the general reference, which follows shrunk inputs.

    Some checks compute that reference's answer in advance, in order to measure a convention.
    """
    if not _is_frozen(sample):
        return sample
    afresh = sample.judged_by(general)
    expectation = afresh.expectation()
    is_alike = getattr(expectation, "convention", None) is sample.expectation().convention
    return afresh if is_alike else sample


def _is_frozen(sample: Sample) -> bool:
    """Return whether the expectation is precomputed, and so ignores changes to the arguments."""
    first = sample.expectation()
    return isinstance(first, PerConvention) and first.outputs is sample.expectation().outputs
