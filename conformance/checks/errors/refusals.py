"""Checks of the invalid calls that PyTorch's manual or its tests have every device refuse."""

from __future__ import annotations

from conformance.checks.errors import bases, spoiling
from conformance.checks.kinds.refusals import ErrorInputs, InvalidCalls
from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops.opinfo import ENTRIES, operators, samples_of
from conformance.execution.check import family_for, register
from conformance.numerics.dtypes import FLOAT32
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator


def error_inputs() -> None:
    """Each of OpInfo's invalid calls is refused, and the device works afterwards."""


register(
    ErrorInputs(
        family=family_for(error_inputs),
        body=error_inputs,
        basis="PyTorch's test_errors, which every device that runs its tests must pass",
        entries={
            name: chosen
            for name, entries in ENTRIES.items()
            if (chosen := [entry for entry in entries if entry.info.has_error_inputs])
        },
    )
)


@check(
    *operators(lambda entry: entry.info.is_reduction),
    dtypes=[FLOAT32],
    modes=EAGER,
    kind=InvalidCalls,
    basis=bases.DIMS,
)
def dims(op: Operator, data: InputGenerator) -> Samples:
    """A reduction refuses a dimension that its input does not have."""
    for _, samples in samples_of(op, data):
        yield from spoiling.spoiled(samples, spoiling.dim_out_of_range)


@check(
    *operators(lambda entry: entry.kind == "binary"),
    dtypes=[FLOAT32],
    modes=EAGER,
    kind=InvalidCalls,
    basis=bases.OPERANDS,
)
def operands(op: Operator, data: InputGenerator) -> Samples:
    """An elementwise operator refuses operands that do not broadcast, or are on two devices."""
    for _, samples in samples_of(op, data):
        yield from spoiling.spoiled(samples, spoiling.misfit)
        if data.device_type != "cpu":
            yield from spoiling.spoiled(samples, spoiling.on_two_devices, most=1)
