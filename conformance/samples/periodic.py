"""Derives a call on huge periodic tensors, and its expected result, from a small sample."""

from __future__ import annotations

from dataclasses import replace

from conformance.numerics.approx import documented
from conformance.numerics.dtypes import Array, DType
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample


class LargeCall:
    """The huge call that a sample's `Enlargement` describes. It must have exactly one result.

    A tensor is "long" if its first axis is enlarged. If the result is long, each of its periods
    equals one of the two periods of the small call's result.
    """

    def __init__(self, small: Sample) -> None:
        assert small.enlargement is not None
        self.enlargement = enlargement = small.enlargement
        (expected,) = documented(small.expectation())
        self.result = expected.value
        self._tensors = [(x.values, x.dtype) for x in small.operands]
        self._tensors.append((self.result, expected.dtype))
        widest = max(values.size // 2 for values, _ in self._tensors if self.is_long(values))
        self.periods = 2**enlargement.bits // widest + 2
        self.elements = self.periods * widest
        added = self.periods - 2
        if enlargement.gain:
            expected = replace(expected, value=expected.value + added * enlargement.gain)

        def moved(index: Operand) -> Operand:
            shift = (index.values >= enlargement.period) * added * enlargement.period
            return replace(index, values=index.values + shift)

        far = {small.operands[number]: moved(small.operands[number]) for number in enlargement.far}
        # This sample is still small. The caller enlarges its long operands on the device, and
        # compares a long result period by period.
        self.sample = replace(small.replacing(far), strides="").judged_by(lambda *_, **__: expected)

    def is_long(self, values: Array) -> bool:
        return values.shape[:1] == (2 * self.enlargement.period,)

    def shape_of(self, values: Array) -> tuple[int, ...]:
        long = (self.periods * self.enlargement.period, *values.shape[1:])
        return long if self.is_long(values) else values.shape

    @property
    def sizes(self) -> list[int]:
        """The sizes in bytes of the enlarged operands and result."""
        return [self._bytes(values, dtype) for values, dtype in self._tensors]

    def _bytes(self, values: Array, dtype: DType) -> int:
        elements = values.size // 2 * self.periods if self.is_long(values) else values.size
        return elements * dtype.itemsize
