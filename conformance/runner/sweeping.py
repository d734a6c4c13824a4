"""Makes a unary call for every float32, and has the host judge what the screen picks out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from conformance.devices.call import DeviceError, Outcome
from conformance.devices.screen import Catch, Screen
from conformance.model import Sweep
from conformance.numerics.approx import documented
from conformance.numerics.data import Data
from conformance.numerics.dtypes import FLOAT32, Array
from conformance.numerics.expected import Expected, identical
from conformance.numerics.operand import Operand
from conformance.numerics.trial import Trial
from conformance.runner.judge import finite_figure
from conformance.runner.stage import Stage

_HOST = torch.device("cpu")
_SIGNS_AND_EXPONENTS = 512
_NO_DIGIT_RIGHT = 2.0**FLOAT32.digits  # ULPs


def sweep(stage: Stage, small: Trial) -> None:
    judge = stage.judge
    for screen in _screens(stage, small):
        is_last = screen.bench is _HOST
        try:
            with stage.own_work(), stage.tested(small) as tested:
                catch = screen.sift(tested, stage.eager(small))
        except DeviceError as error:
            if is_last or not error.out_of_memory:
                raise
            continue
        trial = _at(small, catch.inputs)
        expectation = trial.expectation()
        expected = documented(expectation)
        if is_last or all(map(_is_sound, catch.references, expected)):
            break
    trial = trial.judged_by(lambda *_, **__: expectation)
    judge.numbers[trial] = judge.numbers[small]
    judge.sweep = _joined(judge.sweep, _summary(small, catch, expected, not is_last))
    if symptom := judge.weigh(trial, Outcome(catch.outputs, {})):
        remark = f"of {catch.screened:,} inputs, the host judged the worst and a seeded sample"
        spots = symptom.spots[:1]
        bits = int(catch.inputs[spots[0][1]].view(np.uint32)) if spots else None
        judge.pinpoint(remark, at=bits, spots=[(position, (0,)) for position, _ in spots])


def _screens(stage: Stage, trial: Trial) -> Iterator[Screen]:
    """The device's, if it has a real float64, and then the host's."""
    device, case = stage.device, stage.judge.case
    place = _HOST if device.place.type == "cpu" else device.place  # to cpu:0 would be a copy
    screen = Screen(place, place, Data(case.plain).rng, stage.beat)
    lacks_float64 = device.profile.disclaimer(replace(case, dtype="float64"), device.environment)
    if place is not _HOST and not lacks_float64:
        with stage.own_work() as heard:
            works = screen.works_for(stage.eager(trial))
        if works and heard.certain and not heard.notice:
            yield screen
    yield replace(screen, bench=_HOST)


def _is_sound(reference: Array, expected: Expected) -> bool:
    """A float64 kernel that is wrong, or float32 inside, may have hidden a wrong result."""
    rounded = expected.dtype.round(reference)
    if expected.dtype is FLOAT32 and reference.dtype == np.float64:
        has_digits = ~identical(reference, rounded)
        needs_digits = ~identical(expected.value, FLOAT32.round(expected.value))
        if has_digits.sum() < needs_digits.sum() // 16:
            return False
    return not expected.compare(rounded).wrong


def _at(trial: Trial, inputs: Array) -> Trial:
    return replace(trial.replacing({trial.operands[0]: Operand.of(inputs, FLOAT32)}), strides="")


def _summary(small: Trial, catch: Catch, expected: list[Expected], on_device: bool) -> Sweep:
    each = np.array([e.errors(got.values) for e, got in zip(expected, catch.outputs, strict=True)])
    position, worst = np.unravel_index(each.argmax(), each.shape)
    there = documented(_at(small, catch.inputs[worst, None]).expectation())[position]
    by_exponent = np.zeros(_SIGNS_AND_EXPONENTS)
    np.maximum.at(by_exponent, catch.inputs.view(np.uint32) >> 23, each.max(axis=0))
    return Sweep(
        inputs=catch.screened,
        screened_on="device" if on_device else "host",
        confirmed=np.unique(catch.inputs.view(np.uint32)).size,
        worst_error=finite_figure(each[position, worst]),
        worst_input=str(catch.inputs[worst]),
        worst_bound=finite_figure(there.final.bounds()[0]),
        errors=[float(f"{min(error, _NO_DIGIT_RIGHT):.2g}") for error in by_exponent.round(2)],
    )


def _joined(earlier: Sweep | None, latest: Sweep) -> Sweep:
    """An operator with several sets of options is swept once for each."""
    if earlier is None:
        return latest
    both = earlier, latest
    worse = max(both, key=lambda each: np.inf if each.worst_error is None else each.worst_error)
    changes = {
        "screened_on": "device" if any(s.screened_on == "device" for s in both) else "host",
        "confirmed": earlier.confirmed + latest.confirmed,
        "errors": [*map(max, earlier.errors, latest.errors)],
    }
    return worse.model_copy(update=changes)
