"""Describes the first samples of a case, with their reference and their bound."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

import numpy as np

from conformance.execution.check import Explanation
from conformance.judging import messages
from conformance.numerics.approx import documented
from conformance.numerics.expected import Anything, Expected, PerConvention, RootMeanSquare
from conformance.opinfo.oracle import OracleLog
from conformance.samples.sample import Sample

_CALLS_SHOWN = 3
_DOCUMENTATION = "the operator's documentation"
_THE_CPU = "what PyTorch computes on the CPU"


def explain_samples(samples: Iterable[Sample], basis: str) -> Explanation:
    """Describe a case by its first calls. If `basis` is empty, infer it from their reference."""
    log = OracleLog()
    with log, np.errstate(all="ignore"):
        first = list(islice(samples, _CALLS_SHOWN))
        expectations = [sample.expectation() for sample in first]
        outputs = [documented(expectation) for expectation in expectations]
        calls = [
            messages.failure(sample, f"Call {number}", *map(_output_line, expected))
            for number, (sample, expected) in enumerate(zip(first, outputs, strict=True), start=1)
        ]
    if not log.answers:
        reference = "the kit's own formula, evaluated on the host in a wider type"
        bound = "derived from the dtype, the operation and each input"
    elif all(isinstance(each, Anything) for expected in outputs for each in expected):
        reference, bound = "the dtype and shape of the CPU's result", "none: any values pass"
    else:
        dtypes = "with floats widened to float64" if log.widened else "in the same dtypes"
        reference = f"PyTorch on the CPU, {dtypes}"
        bound = "derived from the dtype and from the CPU's results for each input"
    for name in sorted({e.convention.name for e in expectations if isinstance(e, PerConvention)}):
        reference += f", under the profile's convention {name}"
    return Explanation(
        basis or (_THE_CPU if log.answers else _DOCUMENTATION), reference, bound, calls
    )


def _output_line(expected: Expected) -> str:
    return f"output:    {expected.dtype}{list(expected.value.shape)}, {_bound(expected)}"


def _bound(expected: Expected) -> str:
    if isinstance(expected, Anything):
        return "any values"
    if isinstance(expected, RootMeanSquare):
        return "judged by the root mean square of its errors"
    bounds = np.asarray(expected.final.bounds(), dtype=float)
    finite = bounds[np.isfinite(bounds)]
    if not finite.any():
        return "exact"
    least, most = f"{finite.min():.3g}", f"{finite.max():.3g}"
    return f"within {most} ULP" if least == most else f"within {least} to {most} ULP, by element"
