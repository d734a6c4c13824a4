"""The ways in which a worker writes a script: with the device's help, or without."""

from __future__ import annotations

import itertools
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np

from conformance.checks.registry import check_of
from conformance.devices.device import Device
from conformance.devices.graph import signature
from conformance.judging.rules import Rules
from conformance.model import Case, Symptom
from conformance.numerics.expected import Under
from conformance.numerics.trial import Trial
from conformance.operators.oracle import Oracle
from conformance.repro.calls import Statements
from conformance.repro.exhaustive import pinpointed, statements
from conformance.repro.order import Order
from conformance.repro.rig import DeviceSpoiltError, Rig, is_same, on_the_host
from conformance.repro.script import script
from conformance.repro.shared import Program
from conformance.repro.shrink import Calls, Shrinker, repetitive, targets

_USUAL_CHARACTERS = 50_000
_MOST_CHARACTERS = 1_000_000  # where no shorter script would do
_PERIOD = 16
_SHRUNK = "The input is shrunk from the case's own, and still failed."
_CONFIRMED = "This is the case's own input, which failed again when tried alone."
_AS_IT_WAS = "This is the case's own input, not shrunk or tried alone."
_SHARED = "Each call is right alone. These are the fewest that still failed in one graph."
_SHARED_AS_IT_WAS = "Each case is right alone. This is the graph of the fewest that fail together."
_REPLACED = "The case's input is too long to include. Other values stand in, which may not fail."

Numbered = list[tuple[int, Trial]]


def _job(write: Callable[[Order, Rules], str]) -> Callable[[Device, Any], dict[str, str]]:
    """A mistake here must cost no more than the script."""

    @wraps(write)
    def answer(device: Device, subject: Any) -> dict[str, str]:
        order = Order.model_validate(subject)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return {"script": write(order, Rules(device, order.case, order.known.exact))}
        except Exception as error:
            return {"problem": f"{type(error).__name__}: {error}"}

    return answer


@_job
def transcribe(order: Order, rules: Rules) -> str:
    """Write the failing call down as it is. This does not touch the device."""
    *earlier, (_, last) = next(_sequences(rules, order.symptom))
    calls = [*(repetitive(trial) for _, trial in earlier), last]
    return _fitted(calls, order.symptom, order, rules, _AS_IT_WAS)


@_job
def shrink(order: Order, rules: Rules) -> str:
    """Find the failing call, and make it as simple as the time allows."""
    rig = Rig(rules, order.symptom, order.known)
    found, symptom = _find(order, rig)
    calls, deadline = found, time.monotonic() + order.seconds
    if symptom.kind != "spread":  # a root mean square needs all its samples
        with suppress(DeviceSpoiltError):
            calls, symptom = _shrunk(calls, symptom, rig, order.case, deadline)
    return _fitted(calls, symptom, order, rules, _CONFIRMED if calls == found else _SHRUNK)


@_job
def transcribe_shared(order: Order, rules: Rules) -> str:
    """Write down the graph of several cases as it is. This does not touch the device."""
    return _shared_script(Program.of(order, rules), order.symptom, order, rules, _SHARED_AS_IT_WAS)


@_job
def shrink_shared(order: Order, rules: Rules) -> str:
    """Narrow the graph of several cases down to the fewest calls that fail together."""
    rig = Rig(rules, order.symptom, order.known)
    program, symptom = Program.of(order, rules).shrunk(rig, order.symptom)
    return _shared_script(program, symptom, order, rules, _SHARED)


def _shared_script(
    program: Program, symptom: Symptom, order: Order, rules: Rules, remark: str
) -> str:
    text = script(program.statements(), symptom, rules, remark, order.index, order.timeout)
    if len(text) <= _MOST_CHARACTERS:
        return text
    calls = program.with_short_values(symptom).statements()
    return script(calls, symptom, rules, f"{remark} {_REPLACED}", order.index, order.timeout)


def _sequences(rules: Rules, symptom: Symptom) -> Iterator[Numbered]:
    """The runs of calls that may show the symptom. Compiled ones go through one function."""
    case = rules.case
    own = check_of(case).trials(case.plain, rules.device.profile.device_type)
    made = enumerate(itertools.islice(own, None if symptom.call is None else symptom.call + 1))
    trials = ((n, pinpointed(each, case, symptom)) for n, each in made if not rules.lacking(each))
    if case.mode == "eager":
        yield from ([(n, trial)] for n, trial in trials if symptom.call in (n, None))
        return
    runs: dict[Hashable, Numbered] = defaultdict(list)
    for n, trial in trials:
        runs[signature(trial)].append((n, trial))
    yield from (run for run in runs.values() if symptom.call in (run[-1][0], None))


def _find(order: Order, rig: Rig) -> tuple[Calls, Symptom]:
    assert order.trail is not None
    for run in _sequences(rig.rules, order.symptom):
        trials = [trial for _, trial in run]
        symptoms = rig.symptoms([[trial] for trial in trials])
        for made, (n, _) in enumerate(run, start=1):
            order.trail.write_text(str(n))
            found = next(symptoms, None)  # a call that the CPU refuses too shows nothing
            if found is not None:
                return trials[:made], found
    order.trail.write_text("")
    raise LookupError("the call did not fail again")


def _shrunk(
    calls: Calls, symptom: Symptom, rig: Rig, case: Case, deadline: float
) -> tuple[Calls, Symptom]:
    general = _general_reference(case)
    last = _judged_afresh(calls[-1], general)
    follows_inputs = not _is_frozen(last)
    # Where the CPU shares the fault, only the operator's general reference can be relied on.
    sound = {"agrees", on_the_host(last)} if _is_general(last, case) else {"agrees"}
    shown = [symptom]

    def fails(candidate: Calls) -> bool:
        trial = candidate[-1]
        if trial is not last and not (follows_inputs and on_the_host(trial) in sound):
            return False
        found = rig.last_symptom([[each] for each in candidate])
        if found is None or not is_same(found, symptom):
            return False
        shown.append(found)
        return True

    shrinker = Shrinker([*calls[:-1], last], fails, deadline)
    shrinker.run()
    return shrinker.calls, shown[-1]


def _general_reference(case: Case) -> Callable[..., Any]:
    """The operator's own, which fits any input. A check's may count on the check's data."""
    return next(op.reference for op in check_of(case).ops if op.name == case.op)


def _is_general(trial: Trial, case: Case) -> bool:
    reference = trial.op.reference
    return reference is _general_reference(case) or isinstance(reference, Oracle)


def _judged_afresh(trial: Trial, general: Callable[..., Any]) -> Trial:
    """Some checks work out the general reference's answer ahead, in order to measure more."""
    if not _is_frozen(trial):
        return trial
    afresh = trial.judged_by(general)
    expectation = afresh.expectation()
    is_alike = getattr(expectation, "convention", None) is trial.expectation().convention
    return afresh if is_alike else trial


def _is_frozen(trial: Trial) -> bool:
    """Whether the reference gives the same outputs whatever the arguments."""
    first = trial.expectation()
    return isinstance(first, Under) and first.outputs is trial.expectation().outputs


def _fitted(calls: Calls, symptom: Symptom, order: Order, rules: Rules, remark: str) -> str:
    text = script(_statements(calls, symptom), symptom, rules, remark, order.index, order.timeout)
    needs_its_values = bool(symptom.spots) and not _is_general(calls[-1], order.case)
    is_worth_more = needs_its_values or remark != _AS_IT_WAS
    if len(text) <= (_MOST_CHARACTERS if is_worth_more else _USUAL_CHARACTERS):
        return text
    if needs_its_values:
        raise OverflowError("the values that fail are too many for a script")
    worst: Sequence[int] = ()
    if symptom.spots:
        worst, symptom = symptom.spots[0][1], symptom.model_copy(update={"detail": ""})
    calls = [repetitive(trial, _PERIOD, targets(calls[-1]), worst) for trial in calls]
    shorter = _statements(calls, symptom)
    return script(shorter, symptom, rules, _REPLACED, order.index, order.timeout)


def _statements(calls: Calls, symptom: Symptom) -> list[Statements]:
    return [statements(trial, symptom) for trial in calls]
