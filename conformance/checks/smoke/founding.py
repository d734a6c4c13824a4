"""The four defects for which the kit was begun, each in the first calls of a core check."""

from __future__ import annotations

from itertools import islice

import numpy as np

from conformance.checks.core import arithmetic, max_norm, totals, welford
from conformance.checks.kinds.samples import STATIC, Samples, check
from conformance.config.family import FOR_CHOSEN_OPERATORS
from conformance.model import Case, Mode
from conformance.numerics.dtypes import FLOAT32, FLOAT64
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator


def _is_cheap(case: Case) -> bool:
    return case.dtype == "float32" or not case.mode.is_compiled


@check(max_norm.RENORM, max_norm.EMBEDDING, modes=STATIC, only=_is_cheap)
def renorm_epsilon(op: Operator, data: InputGenerator) -> Samples:
    """A long row comes out with the norm max_norm, however small that is."""
    return islice(max_norm.epsilon(op, data), 3)


@check(welford.VAR_MEAN, dtypes=(FLOAT32, FLOAT64), modes=STATIC, only=_is_cheap)
def infinite_rows(op: Operator, data: InputGenerator) -> Samples:
    """A row with an infinity has no finite variance, and affects no other row."""
    for at in (0, -1, np.s_[:]):
        yield welford.on_rows(
            op, (data.random(3, 4099) + np.arange(4099) / 512).put((1, at), np.inf)
        )


@check(arithmetic.LERP, dtypes=[FLOAT32], modes=[Mode.COMPILED], basis="the profile's promise")
def lerp_parity(op: Operator, data: InputGenerator) -> Samples:
    """Where the profile promises it, a compiled lerp equals the eager one bit for bit."""
    return arithmetic.parity(op, data)


@check(
    totals.SUM, totals.MEAN, dtypes=[FLOAT32], modes=[Mode.DYNAMIC], options=FOR_CHOSEN_OPERATORS
)
def dynamic_totals(op: Operator, data: InputGenerator) -> Samples:
    """One graph with a symbolic length counts each element once, at lengths up to a million."""
    return (each for each in totals.every_shape(op, data) if each.operands[0].shape[0] == 3)
