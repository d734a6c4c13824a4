"""Compares a device's wrong answers with those of the control, stock PyTorch on the CPU."""

from __future__ import annotations

import hashlib
import pickle
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from conformance.judging.failures import Failure, Raised
from conformance.model import Answer, Case
from conformance.numerics.dtypes import Array
from conformance.numerics.expected import identical
from conformance.samples.sample import Sample

_MOST_VALUES_SHOWN = 8


@dataclass(frozen=True)
class WrongAnswer:
    """A failure of the control, in a form that another process can read."""

    kind: str
    detail: str
    masks: dict[int, Array]  # by the tensor's position
    values: dict[int, Array]  # of the wrong elements

    @classmethod
    def of(cls, failure: Failure) -> WrongAnswer:
        symptom, parts = failure.symptom, failure.elements
        if isinstance(failure, Raised):
            cause = re.sub("[0-9]+", "", failure.error.compiler_message)
            detail = f"{symptom.detail_without_numbers} {cause}".strip()
        else:
            detail = "" if parts else f"{symptom.detail} {symptom.spots or ''}".strip()
        masks = {part.position: part.wrong for part in parts}
        return cls(symptom.kind, detail, masks, {p.position: p.got[p.wrong] for p in parts})

    def is_given_by(self, failure: Failure) -> bool:
        """Return whether the failure has the same wrong elements, with values within the bound."""
        theirs = WrongAnswer.of(failure)
        if (self.kind, self.detail, [*self.masks]) != (theirs.kind, theirs.detail, [*theirs.masks]):
            return False
        for part in failure.elements:
            if not np.array_equal(part.wrong, self.masks[part.position]):
                return False
            ours, got, dtype = self.values[part.position], part.got[part.wrong], part.expected.dtype
            same = identical(ours, got)
            if dtype.is_inexact:
                error = np.broadcast_to(part.expected.error, part.wrong.shape)[part.wrong]
                same |= (error > 0) & (np.abs(ours - got) <= error + dtype.real.ulp(np.abs(ours)))
            if not same.all():
                return False
        return True

    @property
    def evidence(self) -> Answer:
        """The exception or the first few wrong values, for the report."""
        if self.kind == "exception":
            return Answer(raised=self.detail)
        first = [value for each in self.values.values() for value in each[:_MOST_VALUES_SHOWN]]
        return Answer(values=[repr(x.item()) for x in first[:_MOST_VALUES_SHOWN]] or [self.detail])


class ControlLog:
    """The control's wrong answers, in a temporary file that the control appends to."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._answers: list[tuple[tuple[str, str], WrongAnswer]] = []
        with path.open("rb") as file:
            while file.peek(1):
                self._answers.append(pickle.load(file))

    def add(self, case: Case, failure: Failure) -> None:
        assert failure.sample is not None
        with self._path.open("ab") as file:
            pickle.dump((_key(case, failure.sample), WrongAnswer.of(failure)), file)

    def same_as(self, case: Case, failure: Failure) -> WrongAnswer | None:
        """Return the control's wrong answer to the same call, if it matches the failure."""
        key = failure.sample and _key(case, failure.sample)
        return next((a for k, a in self._answers if k == key and a.is_given_by(failure)), None)


def _key(case: Case, sample: Sample) -> tuple[str, str]:
    """Identify a call by its inputs, since a backend may have changed OpInfo's samples."""
    digest = hashlib.sha256(sample.source(sample.op.function.__name__, lambda _: "x").encode())
    for x in sample.tensors:
        digest.update(f"{x.dtype}{x.values.shape}{x.layout.name}".encode() + x.values.tobytes())
    return case.plain.id, digest.hexdigest()
