"""Casts every float32 value to each 8-bit float."""

from __future__ import annotations

from conformance.checks.kinds.cast_sweep import CastSweep
from conformance.checks.kinds.samples import STATIC, GraphSharing, Samples, check
from conformance.checks.quantised.casts import BASIS, OVERFLOWING_TO
from conformance.numerics.dtypes import FLOAT8S, FLOAT32
from conformance.numerics.operand import Operand
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator


@check(
    OVERFLOWING_TO,
    dtypes=FLOAT8S,
    modes=STATIC,
    basis=BASIS,
    sharing=GraphSharing.NONE,
    kind=CastSweep,
)
def every_float32(op: Operator, data: InputGenerator) -> Samples:
    """Each of the 2**32 inputs rounds to the nearest value, or overflows by one rule."""
    # CastSweep runs the sample as it is, and then again with every float32 as its input.
    yield op(Operand.of(data.rng.uniform(0.5, 8, 67), FLOAT32), data.dtype)
