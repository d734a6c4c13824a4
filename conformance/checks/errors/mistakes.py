"""The smoke level's checks of what a device must refuse."""

from __future__ import annotations

import torch

from conformance.checks.errors import bases, spoiling
from conformance.checks.kinds.refusals import InvalidCalls
from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.numerics.dtypes import FLOAT32
from conformance.opinfo.oracle import by_oracle
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator

SUM, AMAX, ADD, MUL = (
    by_oracle(Operator(function.__name__, function, function))
    for function in (torch.sum, torch.amax, torch.add, torch.mul)
)


@check(SUM, AMAX, dtypes=[FLOAT32], modes=EAGER, kind=InvalidCalls, basis=bases.DIMS)
def dims(op: Operator, data: InputGenerator) -> Samples:
    """A reduction refuses a dimension that its input does not have."""
    yield from spoiling.dim_out_of_range(op(data.random(2, 3), dim=1))


@check(ADD, MUL, dtypes=[FLOAT32], modes=EAGER, kind=InvalidCalls, basis=bases.OPERANDS)
def operands(op: Operator, data: InputGenerator) -> Samples:
    """An elementwise operator refuses operands that do not broadcast, or are on two devices."""
    sample = op(data.random(2, 3), data.random(2, 3))
    yield from spoiling.misfit(sample)
    if data.device_type != "cpu":
        yield from spoiling.on_two_devices(sample)
