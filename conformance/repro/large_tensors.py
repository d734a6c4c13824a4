"""Writes the reproducer of a call with huge tensors, which it builds from a little data."""

from __future__ import annotations

from conformance.devices.periodic_tensors import repeated_periods
from conformance.model import Symptom
from conformance.repro import functions
from conformance.repro.calls import Statements
from conformance.repro.sample_script import SampleScript
from conformance.samples.periodic import LargeCall
from conformance.samples.sample import Sample


class LargeTensorScript(SampleScript):
    def statements(self, sample: Sample, symptom: Symptom) -> Statements:
        # A crash or a hang leaves no note of its call, and is taken to be the huge one's.
        if sample.enlargement and (symptom.at is not None or symptom.call is None):
            return LargeTensorStatements(sample, symptom.at or 0)
        return Statements(sample)


class LargeTensorStatements(Statements):
    """Makes the call with huge tensors, and leaves the failing period and the last in `result`."""

    def __init__(self, small: Sample, period: int) -> None:
        self._long = LargeCall(small)
        super().__init__(self._long.sample)
        self._period = period
        self.definitions += functions.definitions(repeated_periods)

    def inputs(self) -> list[str]:
        long = (self.name(x) for x in self.sample.operands if self._long.is_long(x.values))
        return [
            *super().inputs(),
            *(f"{x} = repeated_periods({x}, {self._long.periods})" for x in long),
        ]

    def call(self, compiled: bool) -> list[str]:
        long, rows = self._long, self._long.enlargement.period
        lines = [*super().call(compiled), f"assert result.shape == {long.shape_of(long.result)}"]
        if long.is_long(long.result):
            start = min(self._period, long.periods - 2) * rows
            lines.append(f"result = torch.cat([result[{start}:][:{rows}], result[-{rows}:]])")
        return lines
