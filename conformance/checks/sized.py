"""The driver for operators whose calls a table builds around one size that varies."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from conformance.checks import scaling
from conformance.checks.registry import EAGER, Trials, check
from conformance.model import FLOAT_NAMES, Case
from conformance.numerics import calibration
from conformance.numerics.calibration import Bound
from conformance.numerics.data import Data
from conformance.numerics.dtypes import BFLOAT16, FLOAT32, FLOATS, WITH_COMPLEX
from conformance.numerics.forms import dense_forms, every_form, every_layout
from conformance.numerics.layouts import CHANNELS_LAST, EXPANDED, STEP_SLICED, TRANSPOSED
from conformance.numerics.lengths import BROAD, FEW, THINNED
from conformance.numerics.trial import Operator, Trial
from conformance.operators.oracle import gradient

# In the dynamic mode the size is symbolic, so a builder puts it into shapes as it is.
Builder = Callable[[Operator, Data, int], Trials]

_TELLING = 3  # calls, which every length that is near a power of two gets


@dataclass(frozen=True)
class Sized:
    """A row of a family's table."""

    op: Operator
    build: Builder  # the most telling calls first
    varied: Sequence[int] = ()  # the operands whose gradients are judged, of those that a call has
    gradient_bound: Bound = calibration.derived
    swept: int = 1  # how many of the calls are made in the dense part of the sweep
    traced: int = 1  # how many are compiled; float32 with static sizes takes twice as many
    least: int = 1
    most: int = 70_001
    expands: bool = True  # False if the call would be invalid with equal rows in an operand
    wide: bool = False  # whether every dtype takes the largest size, where offsets pass 2**16
    linear: int = 0  # how many of its first float operands it only adds up or picks from
    integers: bool = True  # False if its integer kernels take long to compile; then one does
    forward: bool = True  # False where the core level has it


def register(family: str, table: Sequence[Sized]) -> None:
    """Make the family's checks."""
    rows = {row.op.name: row for row in table}
    forward = [row.op for row in table if row.forward]

    def only(case: Case) -> bool:
        row = rows[case.op]
        is_spared = not row.integers and case.dtype not in (*FLOAT_NAMES, "int64")
        return case.mode == "eager" or (row.traced > 0 and not is_spared)

    @check(*forward, dtypes=WITH_COMPLEX, family=family, only=only)
    def every_length(op: Operator, data: Data) -> Trials:
        """The result is right at every size, with every option."""
        row, is_single = rows[op.name], data.dtype is FLOAT32
        most = row.most if data.eager else min(row.most, 1025)
        lengths = data.lengths(THINNED, row.least, most)
        is_wide = data.eager and (is_single or row.wide)
        for n in [*lengths, row.most] if is_wide else lengths:
            if data.eager:
                count = _eager_calls(row, n, is_single)
            else:
                count = row.traced * (2 if is_single and data.mode == "compiled" else 1)
            for trial in itertools.islice(row.build(op, data, n), count):
                yield trial
                if data.eager and n in (1025, 4099) and data.dtype.is_float:
                    yield from dense_forms(trial)

    @check(*forward, dtypes=WITH_COMPLEX, modes=EAGER, family=family)
    def strided(op: Operator, data: Data) -> Trials:
        """The layout of an operand changes nothing, and each form writes only where it should."""
        row = rows[op.name]
        layouts = [layout for layout in data.layouts if row.expands or layout is not EXPANDED]
        for number, trial in enumerate(row.build(op, data, max(19, row.least))):
            is_thorough = number < (4 if data.dtype is FLOAT32 else 1)
            yield from (
                every_layout(trial, layouts, singly=is_thorough) if trial.operands else [trial]
            )
            forms = every_form(trial, data.targets[: None if is_thorough else 2])
            yield from (replace(form, tentative=True) for form in forms)

    @check(*forward, dtypes=FLOATS, modes=EAGER, family=family)
    def scales(op: Operator, data: Data) -> Trials:
        """Tiny and huge inputs meet no hidden epsilon, and overflow no intermediate."""
        row = rows[op.name]
        for trial in row.build(op, data, min(67, row.most)):
            yield trial
            yield from scaling.rescaled(trial, data.dtype)
            if row.linear and data.dtype is not BFLOAT16:
                yield scaling.among_subnormals(trial, data.dtype, row.linear)

    @check(
        *(row.op for row in table if row.varied),
        dtypes=FLOATS,
        modes=EAGER,
        backward=True,
        family=family,
    )
    def backward(op: Operator, data: Data) -> Trials:
        """The gradients are right at every size, with every option."""
        row, table = rows[op.name], BROAD if data.dtype is FLOAT32 else FEW
        for n in data.lengths(table, max(row.least, 2), min(row.most, 4099), every=False):
            for trial in itertools.islice(row.build(op, data, n), None if n in FEW.eager else 1):
                yield _gradient(row, trial, data)
        trial = next(row.build(op, data, max(19, row.least)))
        for laid_out in every_layout(trial, (TRANSPOSED, STEP_SLICED, CHANNELS_LAST), singly=False):
            yield _gradient(row, laid_out, data)
        if row.wide:
            yield _gradient(row, next(row.build(op, data, row.most)), data)


def _gradient(row: Sized, trial: Trial, data: Data) -> Trial:
    floats = (
        k for k, x in enumerate(trial.operands) if x.dtype.is_float and x not in trial.written
    )
    varied = [k for k in floats if k in row.varied]
    return gradient(trial, data, varied, row.gradient_bound)


def _eager_calls(row: Sized, n: int, is_single: bool) -> int | None:
    """How many of the builder's calls are made at this size; None for all."""
    if n in (1, 3, 67, 1025) or (is_single and n in (*FEW.eager, 2, 256)):
        return None
    return _TELLING if n in BROAD.eager or n > BROAD.every_to else row.swept
