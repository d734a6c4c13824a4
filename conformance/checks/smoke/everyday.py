"""Checks of the operators that a transformer and a convolutional network need."""

from __future__ import annotations

from itertools import islice

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.checks.smoke.network_calls import TABLE, WITH_INTEGERS
from conformance.model import Case, Mode
from conformance.numerics.dtypes import FLOAT32, FLOATS
from conformance.numerics.layouts import (
    CHANNELS_LAST,
    COLUMN_SLICED,
    OFFSET,
    STEP_SLICED,
    TRANSPOSED,
)
from conformance.opinfo.oracle import gradient
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator
from conformance.samples.variants import every_layout, optional_forms

_ROWS = {row.op.name: row for row in TABLE}
_OPS = [row.op for row in TABLE]
# One of each kind of kernel that a compiler generates: pointwise, a reduction, and a gather.
_COMPILED = (
    "nn.functional.gelu",
    "mean",
    "argmax",
    "softmax",
    "nn.functional.layer_norm",
    "gather",
)


def _is_worth_its_time(case: Case) -> bool:
    return case.mode is Mode.EAGER or (case.op in _COMPILED and case.dtype == "float32")


@check(*_OPS, dtypes=WITH_INTEGERS, modes=STATIC, only=_is_worth_its_time)
def values(op: Operator, data: InputGenerator) -> Samples:
    """The result is right with the usual options, in a row's tail, and for extreme values."""
    return islice(_ROWS[op.name].calls(op, data), None if data.eager else 1)


@check(*_OPS, dtypes=WITH_INTEGERS, modes=EAGER)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """Operands may be views, and so may the tensor that an in-place or out= call writes to."""
    sample = next(_ROWS[op.name].calls(op, data))
    permuted = CHANNELS_LAST if sample.operands[0].ndim == 4 else TRANSPOSED
    # A kernel's indexing seldom depends on the dtype, so only float32 takes every layout.
    further = (STEP_SLICED, OFFSET) if data.dtype is FLOAT32 else ()
    yield from every_layout(sample, (permuted, COLUMN_SLICED, *further), singly=False)
    yield from optional_forms(sample, [STEP_SLICED])


@check(*(row.op for row in TABLE if row.differentiated), dtypes=FLOATS, modes=EAGER, backward=True)
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """The gradient is right for every floating-point operand."""
    row = _ROWS[op.name]
    for sample in islice(row.calls(op, data), row.differentiated):
        fixed = [*sample.written, sample.kwargs.get(row.without_gradient)]
        learning = [x.dtype.is_float and x not in fixed for x in sample.operands]
        yield gradient(sample, data, [n for n, learns in enumerate(learning) if learns])
