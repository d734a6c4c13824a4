"""What is wrong with one call, narrowed down to what a script can check in a line."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conformance.config.conventions import EAGER_PARITY, Convention
from conformance.devices.call import Outcome, Output, misplaced
from conformance.devices.device import Device
from conformance.model import DTYPE_NAMES, Case, Symptom
from conformance.numerics.approx import documented, outputs_of
from conformance.numerics.dtypes import Array, DType
from conformance.numerics.expected import Expected, RootMeanSquare, Under, identical
from conformance.numerics.trial import Trial, leaves
from conformance.operators import host

Allowed = Callable[[Convention], Sequence[str]]
Answers = dict[str, list[Expected]]
Spot = tuple[int, tuple[int, ...]]


@dataclass(frozen=True)
class Rules:
    """What a device may do in one case."""

    device: Device
    case: Case
    exact: bool = False

    def allowed(self, convention: Convention) -> list[str]:
        declared = self.device.profile.declared(convention, self.case, self.device.environment)
        return convention.allowed([] if self.exact and convention.exact else declared)

    def lacking(self, trial: Trial) -> set[str]:
        """The disclaimed dtypes that a call needs. A float32 one may well return float64."""
        if not self._disclaimed:
            return set()
        used = {x.dtype.name for x in trial.operands}
        used |= {
            x.name for x in leaves([trial.args, *trial.kwargs.values()]) if isinstance(x, DType)
        }
        if trial.op.digest is None:
            used |= {expected.dtype.name for expected in documented(trial.expectation())}
        return used & self._disclaimed

    @cached_property
    def _disclaimed(self) -> set[str]:
        if self.case.level == "core":
            return set()
        profile, environment = self.device.profile, self.device.environment
        names = {
            name
            for name in DTYPE_NAMES
            if profile.disclaimer(replace(self.case, dtype=name), environment)
        }
        return names | ({"complex32"} if "complex64" in names else set())

    def symptom(self, trial: Trial, outcome: Outcome, eager: Outcome | None) -> Symptom | None:
        promised = "within-bounds" not in self.allowed(EAGER_PARITY)
        found = (
            wrong_outputs(answers(trial, self.allowed), outcome.outputs, self.device.place.type)
            or _damage(trial, outcome)
            or _view(trial, outcome)
            or _strides(trial, outcome, eager)
            or (_disparity(outcome, eager) if eager and promised and trial.against_eager else None)
        )
        return found and found.model_copy(update={"manner": _manner(trial)})


def answers(trial: Trial, allowed: Allowed) -> Answers:
    """The outputs that are right: one list, or one for each allowed value of a convention."""
    expectation = trial.expectation()
    if not isinstance(expectation, Under):
        return {"": [expected.final for expected in outputs_of(expectation)]}
    convention = expectation.convention
    return {
        f"{convention.name}: {value}": outputs_of(expectation.outputs(value))
        for value in allowed(convention)
    }


def wrong_outputs(right: Answers, outputs: Sequence[Output], device_type: str) -> Symptom | None:
    documented = next(iter(right.values()))
    forms = [(e.dtype.name, e.value.shape, device_type) for e in documented]
    if forms != [(o.dtype, o.values.shape, o.device_type) for o in outputs]:
        return Symptom(kind="form")
    actual = [output.values for output in outputs]
    worst = [next(_worst_spots(answer, actual), None) for answer in right.values()]
    spots = [spot for spot in worst if spot is not None]
    if len(spots) < len(right):
        return None
    if isinstance(documented[spots[0][0]], RootMeanSquare):
        return Symptom(kind="spread", spots=spots[:1])
    spots = _wrong_in_every_answer(right, actual, spots) or list(dict.fromkeys(spots))
    return Symptom(kind="value", detail=_shown(actual[spots[0][0]][spots[0][1]]), spots=spots)


def _worst_spots(answer: Sequence[Expected], actual: Sequence[Array]) -> Iterator[Spot]:
    for position, (expected, values) in enumerate(zip(answer, actual, strict=True)):
        comparison = expected.compare(values)
        if comparison.wrong:
            yield position, comparison.index


def _wrong_in_every_answer(
    right: Answers, actual: Sequence[Array], preferred: Sequence[Spot]
) -> list[Spot]:
    """One element, unless the device follows one convention here and another there."""
    wrong = [
        ~np.any([answer[position].accepts(values) for answer in right.values()], axis=0)
        for position, values in enumerate(actual)
    ]
    firsts = [(position, _first(mask)) for position, mask in enumerate(wrong) if mask.any()]
    return [(p, index) for p, index in (*preferred, *firsts) if wrong[p][index]][:1]


def _damage(trial: Trial, outcome: Outcome) -> Symptom | None:
    """Here a spot is an operand's number, and an index into the memory behind it."""
    for operand, after in outcome.damaged.items():
        before, number = operand.base(), trial.tensors.index(operand)
        if after.shape != before.shape:
            return Symptom(kind="resize", spots=[(number, ())])
        changed = np.array(~identical(after, before))
        if operand in trial.written:
            operand.layout.view(changed, operand.values.shape)[...] = False
        index = _first(changed)
        return Symptom(kind="damage", detail=_shown(after[index]), spots=[(number, index)])
    return None


def _view(trial: Trial, outcome: Outcome) -> Symptom | None:
    """Here a spot is an output's number, and an operand's."""
    found = host.stray_view(trial, outcome)
    return found and Symptom(kind="view", spots=[(found[0], (trial.tensors.index(found[1]),))])


def _strides(trial: Trial, outcome: Outcome, eager: Outcome | None) -> Symptom | None:
    """Here a spot is an output's number, and its right strides."""
    strayed = misplaced(trial, outcome, eager)
    return Symptom(kind="strides", spots=[strayed]) if strayed else None


def _disparity(compiled: Outcome, eager: Outcome) -> Symptom | None:
    for position, (ours, theirs) in enumerate(zip(compiled.outputs, eager.outputs, strict=True)):
        differs = ~identical(ours.values, theirs.values)
        if differs.any():
            index = _first(differs)
            detail = _shown(ours.values[index])
            return Symptom(kind="parity", detail=detail, spots=[(position, index)])
    return None


def _manner(trial: Trial) -> str:
    """Calls that differ in this mostly reach different kernels."""
    traits = {
        trial.op.function.__name__: True,
        "out=": "out" in trial.kwargs,
        "gradient": trial.cotangent is not None,
        "strided": any(x.layout.name != "dense" for x in trial.operands),
        **{form: trial.kwargs.get(form) is True for form in ("foreach", "fused")},
    }
    return ", ".join(name for name, present in traits.items() if present)


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def _shown(element: np.generic) -> str:
    return repr(element.item())
