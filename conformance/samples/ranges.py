"""Adapts a reference to inputs at the ends of a dtype's range, where a convention decides."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conformance.config.conventions import SQUARE_RANGE, SUBNORMALS
from conformance.numerics.approx import outputs_of
from conformance.numerics.expected import Expected, PerConvention
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample


def with_squares_out_of_range(sample: Sample, factor: float, degree: int) -> Sample:
    """Scale the first argument by `factor`, a power of two at which its squares leave the range.

    The result scales by factor**degree. A device with the `unscaled` value of the SQUARE_RANGE
    convention may also give NaN, an infinity or 0.
    """
    gain = factor**degree
    (ordinary,) = outputs_of(sample.expectation())
    right = replace(ordinary, value=ordinary.value * gain, error=np.multiply(ordinary.error, gain))
    lost = right.or_else(np.nan).or_else(np.inf).or_else(-np.inf).or_else(0)
    per_convention = PerConvention(SQUARE_RANGE, {"scaled": right, "unscaled": lost}.__getitem__)
    scaled = replace(sample, args=(sample.args[0] * factor, *sample.args[1:]))
    return scaled.judged_by(lambda *args, **kwargs: per_convention)


def among_subnormals(sample: Sample) -> Sample:
    """Judge a sample on subnormals within 2.5 ULPs, under the SUBNORMALS convention.

    Ordinary bounds always allow flushing to zero; this one does so only if the device's convention
    is `flushed`. The sample's arithmetic must be exact, except for one division.
    """

    def flush(x: Any) -> Any:
        if not isinstance(x, Operand):
            return x
        return x.put(np.abs(x.values) < x.dtype.smallest_normal, 0)

    def within_a_division(of: Sample) -> Expected:
        (output,) = outputs_of(of.expectation())
        return replace(output, error=2.5 * output.dtype.accumulator.ulp(output.value))

    kept = within_a_division(sample)
    flushed = kept.or_else(within_a_division(sample.substituted(flush)))
    flushed = flushed.or_else(0, where=np.abs(kept.value) < kept.dtype.smallest_normal)
    per_convention = PerConvention(SUBNORMALS, {"kept": kept, "flushed": flushed}.__getitem__)
    return sample.judged_by(lambda *args, **kwargs: per_convention)
