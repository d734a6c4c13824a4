"""The ways in which a call can be wrong.

A case's status and message, the match with a known defect, and the reproducer all derive from one
of these objects.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from conformance.devices.call import DeviceError, Output, Strides
from conformance.judging import messages
from conformance.model import Reason, Symptom
from conformance.numerics.dtypes import Array
from conformance.numerics.expected import Comparison, Expected, RootMeanSquare, exactly, identical
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample

_LONGEST_EXCEPTION = 1500

Spot = tuple[int, tuple[int, ...]]  # the position of a tensor, and an index into it


@dataclass(frozen=True)
class WrongElements:
    """The elements of one tensor that are wrong."""

    position: int  # among the outputs or, for damage, among the operands
    wrong: Array
    got: Array
    expected: Expected
    before: Array | None = None  # what the tensor held, if it was there before the call


@dataclass(frozen=True, eq=False)
class Failure:
    """The base class of failures. `sample` is None if a whole graph or case is wrong."""

    sample: Sample | None

    @property
    def reason(self) -> Reason:
        return Reason.WRONG

    @property
    def message(self) -> str:
        raise NotImplementedError

    @property
    def symptom(self) -> Symptom:
        """What a reproducer has to check in order to show the failure."""
        raise NotImplementedError

    @property
    def elements(self) -> Sequence[WrongElements]:
        """The wrong elements of each tensor, if this kind of failure has any."""
        return ()

    def apart_from(self, excused: Sequence[Array]) -> Failure | None:
        """Return the failure without the excused elements, or None if nothing is left.

        `excused` has one mask for each item of `elements`.
        """
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class CaseFailure(Failure):
    """A failure that its check has put into words, such as a fallback or an unmet expectation."""

    text: str
    sign: Symptom

    @property
    def message(self) -> str:
        return self.text

    @property
    def symptom(self) -> Symptom:
        return self.sign


@dataclass(frozen=True, eq=False)
class Raised(Failure):
    """The device raised an exception."""

    error: DeviceError

    @property
    def reason(self) -> Reason:
        return Reason.OUT_OF_MEMORY if self.error.out_of_memory else Reason.WRONG

    @property
    def message(self) -> str:
        text = str(self.error)[:_LONGEST_EXCEPTION]
        if self.error.out_of_memory:
            lacking = "disk space" if "No space left" in text else "memory"
            summary = f"out of {lacking}, so the result is unknown; try fewer workers: {text}"
        else:
            summary = f"the call raised {text}"
        return messages.failure(self.sample, summary) if self.sample else summary

    @property
    def symptom(self) -> Symptom:
        return self.error.symptom()


@dataclass(frozen=True, eq=False)
class WrongForm(Failure):
    """The outputs have the wrong number, dtype, shape or device."""

    sample: Sample
    summary: str

    @property
    def message(self) -> str:
        return messages.failure(self.sample, self.summary)

    @property
    def symptom(self) -> Symptom:
        return Symptom(kind="form", detail=self.summary)


@dataclass(frozen=True, eq=False)
class WrongValues(Failure):
    """An output has elements outside their bounds."""

    sample: Sample
    outputs: Sequence[Output]
    expected: Sequence[Expected]
    position: int  # of the first output that is wrong
    worst: Comparison
    # How the outputs fare under the other allowed values of a convention; None where they fit.
    otherwise: Sequence[Failure | None] = ()
    against_eager: bool = False  # whether `expected` is the eager call's result
    lead: str = ""  # these go before and after the message
    remark: str = ""

    @property
    def message(self) -> str:
        wrong = messages.wrong_values(self.sample, self.outputs, self.position, self.worst)
        return f"{self.lead}\n{wrong}\n{self.remark}".strip()

    @cached_property
    def symptom(self) -> Symptom:
        if None in self.otherwise:
            return Symptom(kind="inconsistency")
        if isinstance(self.expected[self.position], RootMeanSquare):
            return Symptom(kind="spread", spots=[(self.position, self.worst.index)])
        spots = self._spots()
        position, index = spots[0]
        detail = _shown(self.outputs[position].values[index])
        return Symptom(kind="parity" if self.against_eager else "value", detail=detail, spots=spots)

    @cached_property
    def elements(self) -> list[WrongElements]:
        returned = len(self.outputs) - len(self.sample.written)
        befores = [*[None] * returned, *(x.values for x in self.sample.written)]
        return [
            WrongElements(n, ~each.final.accepts(output.values), output.values, each.final, before)
            for n, (each, output, before) in enumerate(
                zip(self.expected, self.outputs, befores, strict=True)
            )
            if each.compare(output.values).wrong
        ]

    def apart_from(self, excused: Sequence[Array]) -> Failure | None:
        outputs = list(self.outputs)
        for part, mask in zip(self.elements, excused, strict=True):
            right = part.expected.dtype.round(part.expected.value)
            values = np.where(mask & part.wrong, right, part.got).astype(part.got.dtype)
            outputs[part.position] = replace(outputs[part.position], values=values)
        for position, (expected, output) in enumerate(zip(self.expected, outputs, strict=True)):
            if (worst := expected.compare(output.values)).wrong:
                return replace(self, outputs=outputs, position=position, worst=worst)
        return None

    def _spots(self) -> list[Spot]:
        """Pick one element that is wrong under every allowed convention, or else one for each."""
        failures = [self, *(each for each in self.otherwise if isinstance(each, WrongValues))]
        worst = [(each.position, each.worst.index) for each in failures]
        if len(failures) == 1:
            return worst
        masks = [{part.position: part.wrong for part in each.elements} for each in failures]
        always = {
            position: np.all([mask[position] for mask in masks], axis=0)
            for position in masks[0]
            if all(position in mask for mask in masks)
        }
        firsts = [(position, _first(mask)) for position, mask in always.items()]
        common = [(p, index) for p, index in (*worst, *firsts) if p in always and always[p][index]]
        return common[:1] or list(dict.fromkeys(worst))


@dataclass(frozen=True, eq=False)
class Damage(Failure):
    """The call changed memory that it should have left alone.

    `after` is the operand's base tensor after the call.
    """

    sample: Sample
    operand: Operand
    after: Array

    @property
    def message(self) -> str:
        return messages.damage(self.sample, self.operand)

    @property
    def symptom(self) -> Symptom:
        number = self.sample.tensors.index(self.operand)
        if not self.elements:
            return Symptom(kind="resize", spots=[(number, ())])
        index = _first(self.elements[0].wrong)
        return Symptom(kind="damage", detail=_shown(self.after[index]), spots=[(number, index)])

    @cached_property
    def elements(self) -> list[WrongElements]:
        x, before = self.operand, self.operand.base()
        if self.after.shape != before.shape:
            return []
        changed = np.array(~identical(self.after, before))
        if x in self.sample.written:
            x.layout.view(changed, x.values.shape)[...] = False
        number = self.sample.tensors.index(x)
        return [WrongElements(number, changed, self.after, exactly(before, x.dtype), before)]

    def apart_from(self, excused: Sequence[Array]) -> Failure | None:
        (part,), (mask,) = self.elements, excused
        rest = replace(self, after=np.where(mask, part.expected.value, part.got))
        return rest if rest.elements[0].wrong.any() else None


@dataclass(frozen=True, eq=False)
class UnexpectedView(Failure):
    """An output that should be a new tensor shares an operand's memory."""

    sample: Sample
    position: int
    operand: Operand

    @property
    def message(self) -> str:
        return messages.view(self.sample, self.position, self.operand)

    @property
    def symptom(self) -> Symptom:
        number = self.sample.tensors.index(self.operand)
        return Symptom(kind="view", spots=[(self.position, (number,))])


@dataclass(frozen=True, eq=False)
class MissingView(UnexpectedView):
    """A compiled output is a new tensor, where the eager one shares an operand's memory."""

    @property
    def message(self) -> str:
        return messages.missing_view(self.sample, self.position, self.operand)

    @property
    def symptom(self) -> Symptom:
        return super().symptom.model_copy(update={"detail": "a copy"})


@dataclass(frozen=True, eq=False)
class WrongStrides(Failure):
    """An output has other strides than `right`."""

    sample: Sample
    outputs: Sequence[Output]
    position: int
    right: Strides

    @property
    def message(self) -> str:
        return messages.strides(self.sample, self.outputs, self.position, self.right)

    @property
    def symptom(self) -> Symptom:
        got = str(self.outputs[self.position].strides)
        return Symptom(kind="strides", detail=got, spots=[(self.position, self.right)])


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape)))


def _shown(element: np.generic) -> str:
    return repr(element.item())
