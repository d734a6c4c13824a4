"""Adapts a reference to inputs at the ends of a dtype's range, where a convention decides."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conformance.config.conventions import SQUARE_RANGE, SUBNORMALS
from conformance.numerics.approx import outputs_of
from conformance.numerics.expected import Expected, Under
from conformance.numerics.operand import Operand
from conformance.numerics.trial import Trial


def beyond_squares(trial: Trial, factor: float, degree: int) -> Trial:
    """Scale the first argument by a power of two, which scales the result by factor**degree."""
    gain = factor**degree
    (ordinary,) = outputs_of(trial.expectation())
    right = replace(ordinary, value=ordinary.value * gain, error=np.multiply(ordinary.error, gain))
    lost = right.or_else(np.nan).or_else(np.inf).or_else(-np.inf).or_else(0)
    under = Under(SQUARE_RANGE, {"scaled": right, "unscaled": lost}.__getitem__)
    scaled = replace(trial, args=(trial.args[0] * factor, *trial.args[1:]))
    return scaled.judged_by(lambda *args, **kwargs: under)


def among_subnormals(trial: Trial) -> Trial:
    """For a trial whose arithmetic is exact: ordinary bounds allow flushing, and this does not."""

    def flush(x: Any) -> Any:
        if not isinstance(x, Operand):
            return x
        return x.put(np.abs(x.values) < x.dtype.smallest_normal, 0)

    def within_a_division(of: Trial) -> Expected:
        (output,) = outputs_of(of.expectation())
        return replace(output, error=2.5 * output.dtype.accumulator.ulp(output.value))

    kept = within_a_division(trial)
    flushed = kept.or_else(within_a_division(trial.substituted(flush)))
    flushed = flushed.or_else(0, where=np.abs(kept.value) < kept.dtype.smallest_normal)
    under = Under(SUBNORMALS, {"kept": kept, "flushed": flushed}.__getitem__)
    return trial.judged_by(lambda *args, **kwargs: under)
