"""The checks that `@sweep` gives an operator: those of the suite's size sweeps, and two more."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import (
    Builder,
    Compilation,
    Gradients,
    Sizes,
    SizeSweep,
)
from conformance.config.families import CUSTOM
from conformance.execution.sample_source import Body
from conformance.model import MODES, Mode
from conformance.numerics.approx import outputs_of
from conformance.numerics.dtypes import FLOATS, DType
from conformance.numerics.expected import Anything, Expected
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import ONE
from conformance.samples.sample import Function, Operator

NAMES = (
    *("every_length", "strided", "scales", "special_values"),
    *("backward", "odd_gradients", "compiled_backward"),
)
USUAL_LENGTH = 67  # the checks of values use it

Offer = tuple[Body, Sequence[DType], Sequence[Mode]]  # a check's body, and where it can run

_MOST_CALLS = 3  # of the builder's, at most lengths and under torch.compile


def row(
    op: Operator, build: Builder, gradients: Sequence[int], smallest: int, largest: int
) -> SizeSweep:
    return SizeSweep(
        op,
        build,
        sizes=Sizes(smallest=smallest, largest=largest, samples_per_ordinary_size=_MOST_CALLS),
        gradients=Gradients(of_operands=gradients),
        compilation=Compilation(samples=_MOST_CALLS),
    )


def checks(row: SizeSweep, specials: Sequence[float]) -> list[Offer]:
    """List the checks that apply to the row."""
    found: list[Offer] = []

    def check(
        *ops: Operator, dtypes: Sequence[DType], modes: Sequence[Mode] = MODES, **_: Any
    ) -> Callable[[Body], Body]:
        def collect(body: Body) -> Body:
            found.extend((body, dtypes, modes) for _ in ops)
            return body

        return collect

    size_sweep.register(CUSTOM.name, [row], check)

    def special_values(op: Operator, data: InputGenerator) -> Samples:
        """A zero, an infinity or a NaN in any operand affects only what is computed from it."""
        # Each call makes a graph longer. The last element is in a kernel's tail, and the first is
        # in its vectorised body.
        values = specials if data.eager else sorted(specials, key=np.isfinite)[:_MOST_CALLS]
        corners = (0, -1) if data.eager else (-1,)
        for n in data.lengths(ONE, row.sizes.smallest, row.sizes.largest):
            for sample in itertools.islice(row.build(op, data, n), None if data.eager else 1):
                floats = [x for x in sample.operands if x.dtype.is_float and x.values.size]
                lenient = partial(_unless_indeterminate, sample.op.reference)
                for x, value, corner in itertools.product(floats, values, corners):
                    planted = sample.replacing({x: x.put((corner,) * x.ndim, value)})
                    yield planted.judged_by(lenient) if np.isinf(value) else planted

    def compiled_backward(op: Operator, data: InputGenerator) -> Samples:
        """The gradients are right under torch.compile, which traces the backward pass too."""
        for n in data.lengths(ONE, row.sizes.smallest, row.sizes.largest):
            yield size_sweep.with_gradients(row, next(row.build(op, data, n)), data)

    if specials:
        found.append((special_values, FLOATS, MODES))
    if row.gradients.of_operands:
        found.append((compiled_backward, FLOATS, [mode for mode in MODES if mode.is_compiled]))
    return found


def _unless_indeterminate(reference: Function, *args: Any, **kwargs: Any) -> list[Expected]:
    """Judge a call with an infinite input, where the formula may reach inf - inf or inf * 0.

    Equivalent formulas differ in whether they do. So anything passes where the reference is NaN,
    and NaN passes where it is infinite.
    """
    return [
        each.or_else(Anything(each.dtype, each.value), where=np.isnan(each.value)).or_else(
            np.nan, where=np.isinf(each.value)
        )
        if each.dtype.is_float
        else each
        for each in outputs_of(reference(*args, **kwargs))
    ]
