"""Every float32, through each elementwise operator of one tensor."""

from __future__ import annotations

import numpy as np

from conformance.checks import unary
from conformance.checks.registry import STATIC, Trials, check
from conformance.numerics.data import Data
from conformance.numerics.dtypes import FLOAT32
from conformance.numerics.expected import Expected
from conformance.numerics.operand import Operand
from conformance.numerics.trial import Operator, Trial

# Its series takes a step for each integer between x and 0, so a sweep would take weeks.
_ENDLESS = ("polygamma", {"n": 2})
# From this size on, a rounding of the argument is a good part of the function's period.
_OSCILLATING = {
    **{f"special.bessel_{kind}": 2.0**20 for kind in ("j0", "j1", "y0", "y1")},
    **dict.fromkeys(("sinc", "special.spherical_bessel_j0"), 2.0**20),
    "special.airy_ai": 2.0**14,
}


def _with_any_phase(trial: Trial) -> Trial:
    """Out there, only the amplitude is judged. None of them has one above |x| ** -1/4."""

    def reference(x: Operand) -> Expected:
        (expected,) = trial.op.reference(x)
        size = np.abs(x.values.astype(float))
        is_far = (size >= _OSCILLATING[trial.op.name]) & np.isfinite(expected.value)
        amplitude = Expected(FLOAT32, np.zeros(size.shape), np.maximum(size, 1) ** -0.25)
        return expected.or_else(amplitude, where=is_far)

    return trial.judged_by(reference) if trial.op.name in _OSCILLATING else trial


@check(*unary.OPS, dtypes=[FLOAT32], modes=STATIC, alone=True)
def every_float32(op: Operator, data: Data) -> Trials:
    """The result is right for each of the 2**32 inputs."""
    # The runner makes each call once as it is, and then with every input.
    for trial in unary.calls(op, unary.ordinary(op, data, (67,)), data):
        if (op.name, trial.kwargs) != _ENDLESS:
            yield _with_any_phase(unary.relatively(trial))
