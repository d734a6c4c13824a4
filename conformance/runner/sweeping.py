"""Makes a unary call for every float32, and has the host judge what the screen picks out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

from conformance import host_mark
from conformance.devices.call import DeviceError, Outcome
from conformance.devices.screen import Catch, Screen
from conformance.judging.messages import finite_figure
from conformance.model import Sweep
from conformance.numerics.approx import documented
from conformance.numerics.data import Data
from conformance.numerics.dtypes import FLOAT32, Array
from conformance.numerics.expected import Expected, identical
from conformance.numerics.operand import Operand
from conformance.numerics.trial import Trial
from conformance.runner.stage import Stage

_HOST = torch.device("cpu")
_SIGNS_AND_EXPONENTS = 512
_NO_DIGIT_RIGHT = 2.0**FLOAT32.digits  # ULPs


@dataclass(frozen=True)
class Sifted:
    """What a screen has caught, as one call for the host to judge."""

    catch: Catch
    trial: Trial
    on_device: bool

    @property
    def expected(self) -> list[Expected]:
        return documented(self.trial.expectation())


def sweep(stage: Stage, small: Trial) -> None:
    judge = stage.judge
    sifted = _on_the_device(stage, small) or _sifted(stage, small, _screen(stage, _HOST))
    catch = sifted.catch
    judge.numbers[sifted.trial] = judge.numbers[small]
    judge.sweep = _joined(judge.sweep, _summary(small, sifted))
    if symptom := judge.weigh(sifted.trial, Outcome(catch.outputs, {})):
        remark = f"of {catch.screened:,} inputs, the host judged the worst and a seeded sample"
        spots = symptom.spots[:1]
        bits = int(catch.inputs[spots[0][1]].view(np.uint32)) if spots else None
        judge.pinpoint(remark, at=bits, spots=[(position, (0,)) for position, _ in spots])


def _on_the_device(stage: Stage, small: Trial) -> Sifted | None:
    """None unless the device has a real float64 for this call, and the memory."""
    device, in_float64 = stage.device, replace(stage.judge.case, dtype="float64")
    if device.place.type == "cpu" or device.profile.disclaimer(in_float64, device.environment):
        return None
    screen = _screen(stage, device.place)
    with stage.own_work() as heard:
        works = screen.works_for(stage.eager(small))
    if not works or not heard.certain or heard.notice:
        return None
    try:
        sifted = _sifted(stage, small, screen)
    except DeviceError as error:
        if error.out_of_memory:
            return None
        raise
    return sifted if all(map(_is_sound, sifted.catch.references, sifted.expected)) else None


def _screen(stage: Stage, bench: torch.device) -> Screen:
    place = stage.device.place
    place = _HOST if place.type == "cpu" else place  # to cpu:0 would be a copy
    return Screen(place, bench, Data(stage.judge.case.plain).rng, stage.beat)


def _sifted(stage: Stage, small: Trial, screen: Screen) -> Sifted:
    # What the host's screen raises is the kit's error, and no failure of the device.
    own_work = stage.listening(()) if screen.bench is _HOST else stage.own_work()
    with own_work, stage.tested(small) as tested:
        catch = screen.sift(tested, stage.eager(small))
    trial = _at(small, catch.inputs)
    with host_mark.marked():
        expectation = trial.expectation()  # once, since it may take seconds
    return Sifted(catch, trial.judged_by(lambda *_, **__: expectation), screen.bench is not _HOST)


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


def _summary(small: Trial, sifted: Sifted) -> Sweep:
    catch, expected = sifted.catch, sifted.expected
    each = np.array([e.errors(got.values) for e, got in zip(expected, catch.outputs, strict=True)])
    position, worst = np.unravel_index(each.argmax(), each.shape)
    there = documented(_at(small, catch.inputs[worst, None]).expectation())[position]
    by_exponent = np.zeros(_SIGNS_AND_EXPONENTS)
    np.maximum.at(by_exponent, catch.inputs.view(np.uint32) >> 23, each.max(axis=0))
    return Sweep(
        inputs=catch.screened,
        screened_on="device" if sifted.on_device else "host",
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
