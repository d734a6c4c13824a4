"""Runs every float32 value through each elementwise operator of one tensor."""

from __future__ import annotations

import numpy as np

from conformance.checks.kinds.float32_sweep import Float32Sweep
from conformance.checks.kinds.samples import STATIC, GraphSharing, Samples, check
from conformance.checks.ops import unary
from conformance.numerics.dtypes import FLOAT32
from conformance.numerics.expected import Expected
from conformance.numerics.operand import Operand
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

# This call is left out. Its series takes a step for each integer between x and 0, so a sweep would
# take weeks.
_ENDLESS = ("polygamma", {"n": 2})
# For each oscillating function: the |x| from which one rounding of x is a large part of a period,
# and the power of |x| that its amplitude follows.
_OSCILLATING = {
    **{f"special.bessel_{kind}": (2**20, -1 / 2) for kind in ("j0", "j1", "y0", "y1")},
    **dict.fromkeys(("sinc", "special.spherical_bessel_j0"), (2**20, -1)),
    "special.airy_ai": (2**14, -1 / 4),
}


def _with_any_phase(sample: Sample) -> Sample:
    """Accept any result within an oscillating function's amplitude where x is very large."""

    def reference(x: Operand) -> Expected:
        (expected,) = sample.op.reference(x)
        size, (start, power) = np.abs(x.values.astype(float)), _OSCILLATING[sample.op.name]
        is_far = (size >= start) & np.isfinite(expected.value) & (expected.value != 0)
        amplitude = Expected(FLOAT32, np.zeros(size.shape), 2 * np.maximum(size, 1) ** power)
        return expected.or_else(amplitude, where=is_far)

    return sample.judged_by(reference) if sample.op.name in _OSCILLATING else sample


@check(*unary.OPS, dtypes=[FLOAT32], modes=STATIC, sharing=GraphSharing.NONE, kind=Float32Sweep)
def every_float32(op: Operator, data: InputGenerator) -> Samples:
    """The result is right for each of the 2**32 inputs."""
    # Float32Sweep runs each sample as it is, and then again with every float32 as its input.
    for sample in unary.calls(op, unary.ordinary(op, data, (67,)), data):
        if (op.name, sample.kwargs) != _ENDLESS:
            yield _with_any_phase(unary.with_relative_tolerance(sample))
