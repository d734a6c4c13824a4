"""Writes the reproducer of a call with huge tensors, which it builds by repeating small ones."""

from __future__ import annotations

from conformance.devices.periodic_tensors import repeated_periods
from conformance.model import Symptom
from conformance.repro import functions
from conformance.repro.calls import Statements
from conformance.repro.sample_script import SampleScript
from conformance.samples.periodic import LargeCall
from conformance.samples.sample import Sample


class LargeTensorScript(SampleScript):
    """Writes the call at full size, unless the failure was in the small call."""

    def statements(self, sample: Sample, symptom: Symptom) -> Statements:
        # A crash or a hang does not record its call, so assume that it was the large one.
        if sample.enlargement and (symptom.at is not None or symptom.call is None):
            return LargeTensorStatements(sample, symptom.at or 0)
        return Statements(sample)


class LargeTensorStatements(Statements):
    """Writes the call with huge tensors, and keeps only the failing and the last period.

    A period is the block of rows that a huge tensor repeats.
    """

    def __init__(self, small: Sample, period: int) -> None:
        self._large = LargeCall(small)
        super().__init__(self._large.sample)
        self._period = period
        self.definitions += functions.definitions(repeated_periods)

    def inputs(self) -> list[str]:
        names = (self.name(x) for x in self.sample.operands if self._large.is_long(x.values))
        return [
            *super().inputs(),
            *(f"{x} = repeated_periods({x}, {self._large.periods})" for x in names),
        ]

    def call(self, compiled: bool) -> list[str]:
        large, rows = self._large, self._large.enlargement.period
        lines = [*super().call(compiled), f"assert result.shape == {large.shape_of(large.result)}"]
        if large.is_long(large.result):
            start = min(self._period, large.periods - 2) * rows
            lines.append(f"result = torch.cat([result[{start}:][:{rows}], result[-{rows}:]])")
        return lines
