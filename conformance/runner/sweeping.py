"""Makes a unary call for every float32, and has the host judge what the screen picks out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from conformance.devices.call import Outcome
from conformance.devices.screen import Catch, Screen
from conformance.model import Sweep
from conformance.numerics.approx import documented
from conformance.numerics.data import Data
from conformance.numerics.dtypes import FLOAT32, Array
from conformance.numerics.expected import Expected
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
        with stage.own_work(), stage.tested(small) as tested:
            catch = screen.sift(tested, stage.eager(small))
        trial = _at(small, catch.inputs)
        expectation = trial.expectation()
        expected = documented(expectation)
        if screen.bench.type == "cpu" or not _was_misled(catch, expected):
            break
    trial = trial.judged_by(lambda *_, **__: expectation)
    judge.numbers[trial] = judge.numbers[small]
    judge.sweep = _joined(judge.sweep, _summary(small, catch, expected, screen.bench is not _HOST))
    if symptom := judge.weigh(trial, Outcome(catch.outputs, {})):
        remark = f"of {catch.screened:,} inputs, the host judged the worst and a seeded sample"
        spots = symptom.spots[:1]
        bits = int(catch.inputs[spots[0][1]].view(np.uint32)) if spots else None
        judge.pinpoint(remark, at=bits, spots=[(position, (0,)) for position, _ in spots])


def _screens(stage: Stage, trial: Trial) -> Iterator[Screen]:
    """The device's, if it has a real float64, and then the host's."""
    device, case = stage.device, stage.judge.case
    screen = Screen(device.place, device.place, Data(case.plain).rng, stage.beat)
    if not device.profile.disclaimer(replace(case, dtype="float64"), device.environment):
        with stage.own_work() as heard:
            works = screen.works_for(stage.eager(trial))
        if works and not heard.notice:
            yield screen
    yield replace(screen, bench=_HOST)


def _was_misled(catch: Catch, expected: list[Expected]) -> bool:
    """A float64 kernel that is wrong may have drawn the screen away from a wrong result."""
    pairs = zip(expected, catch.outputs, catch.references, strict=True)
    found = [(e.compare(got.values), e.compare(e.dtype.round(true))) for e, got, true in pairs]
    return any(true.wrong for _, true in found) and not any(got.wrong for got, _ in found)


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
