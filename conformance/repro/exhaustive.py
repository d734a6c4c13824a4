"""What a script of the exhaustive level needs beside the case's small call."""

from __future__ import annotations

import numpy as np

from conformance.devices.long_tensors import stretched
from conformance.model import Case, Symptom
from conformance.numerics.periodic import LongCall
from conformance.numerics.trial import Trial
from conformance.repro import functions
from conformance.repro.calls import Statements


def pinpointed(trial: Trial, case: Case, symptom: Symptom) -> Trial:
    """For a sweep, the call that has the failing input in every element."""
    if not case.is_sweep or symptom.at is None:
        return trial
    (x,) = trial.operands
    return trial.replacing({x: x.put(..., np.uint32(symptom.at).view(np.float32))})


class StretchedStatements(Statements):
    """Makes the call with huge tensors, and leaves the failing period and the last in `result`."""

    def __init__(self, small: Trial, period: int) -> None:
        self._long = LongCall(small)
        super().__init__(self._long.trial)
        self._period = period
        self.definitions += functions.definitions(stretched)

    def inputs(self) -> list[str]:
        long = (self.name(x) for x in self.trial.operands if self._long.is_long(x.values))
        return [*super().inputs(), *(f"{x} = stretched({x}, {self._long.periods})" for x in long)]

    def call(self, compiled: bool) -> list[str]:
        long, rows = self._long, self._long.stretch.period
        lines = [*super().call(compiled), f"assert result.shape == {long.shape_of(long.result)}"]
        if long.is_long(long.result):
            start = min(self._period, long.periods - 2) * rows
            lines.append(f"result = torch.cat([result[{start}:][:{rows}], result[-{rows}:]])")
        return lines


def statements(trial: Trial, symptom: Symptom) -> Statements:
    """A crash or a hang leaves no note of its call, and is taken to be the huge one's."""
    if trial.stretch and (symptom.at is not None or symptom.call is None):
        return StretchedStatements(trial, symptom.at or 0)
    return Statements(trial)
