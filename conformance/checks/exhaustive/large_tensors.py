"""Checks of tensors with more elements than a 32-bit index can count: the family `huge`.

Each sample holds two periods of data along its first axis. `LargeTensors` enlarges it on the
device, by repeating the first period and putting the second last. The periods are prime, so an
offset that wraps around at a power of two reads or writes a different value.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance.checks.kinds.large_tensors import LargeTensors
from conformance.checks.kinds.samples import STATIC, GraphSharing, Samples, check
from conformance.model import Case
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, FLOAT16, FLOAT32, INT8
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo import database
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Enlargement, Operator, Sample

FLAT = 4099  # the period of a tensor with one axis
ROWS = 13  # the period of the first axis of any other tensor
WIDTH = 1024


@dataclass(frozen=True)
class LargeCallFactory:
    """Makes the operands and the calls of one case."""

    op: Operator
    data: InputGenerator
    bits: int

    def flat(self) -> Operand:
        """Return two periods of a tensor with one axis."""
        return self.data.whole(-9, 9, 2 * FLAT)

    def rows(self, *shape: int) -> Operand:
        """Return two periods of a tensor whose rows have that shape."""
        return self.data.whole(-9, 9, 2 * ROWS, *(shape or [WIDTH]))

    def call(
        self,
        *args: object,
        far: tuple[int, ...] = (),
        gain: int = 0,
        copies: int = 2,
        **options: Any,
    ) -> Sample:
        """Return a sample that is to be enlarged. `options` go to the operator.

        `far` lists the operands that hold indices into the long axis, and `gain` is what each
        further period adds to the result. `copies` is how many copies of the largest tensor the
        CPU's kernel may make.
        """
        sample = self.op(*args, **options)
        period = FLAT if any(x.shape == (2 * FLAT,) for x in sample.operands) else ROWS
        enlargement = Enlargement(self.bits, period, far=far, gain=gain, copies=copies)
        return replace(sample, enlargement=enlargement)


def _one_flat(make: LargeCallFactory) -> Samples:
    yield make.call(make.flat())


def _two_operands(make: LargeCallFactory) -> Samples:
    yield make.call(make.flat(), make.flat())
    yield make.call(make.rows(), make.rows(1))


def _masked(make: LargeCallFactory) -> Samples:
    yield make.call(make.flat(), Operand.of(make.data.signs(2 * FLAT) > 0, BOOL), 77)


def _along_rows(make: LargeCallFactory) -> Samples:
    yield make.call(make.rows(), dim=-1)


def _along_inner_axes(make: LargeCallFactory) -> Samples:
    yield from _along_rows(make)
    yield make.call(make.rows(8, 128), dim=1)


def _sums(make: LargeCallFactory) -> Samples:
    yield from _along_inner_axes(make)
    # Three ones in a period are few enough for float32 to count exactly. The last period holds
    # other values, so that dropping it shows.
    x = make.data.full(0, 2 * FLAT).put([0, 2048, FLAT - 1], 1).put([FLAT, -1], [32, 64])
    yield make.call(x, dtype=FLOAT32, gain=3)


def _extremes(make: LargeCallFactory) -> Samples:
    yield from _along_rows(make)
    yield make.call(make.flat().put(-2, 50), gain=FLAT if make.op.name == "argmax" else 0)


def _running_sums(make: LargeCallFactory) -> Samples:
    yield make.call(make.data.whole(-1, 1, 2 * ROWS, WIDTH), dim=-1)
    # The steps of a bounded walk that returns to its start in each period, so that no sum rounds.
    walk = make.flat().put(FLAT - 1, 0)
    yield make.call(make.data.tensor(np.diff(walk.values, prepend=0)), dim=0)


def _by_layer(make: LargeCallFactory) -> Samples:
    yield make.call(make.rows(), (WIDTH,), make.data.nonzero(WIDTH), eps=1e-5, copies=6)


def _by_group(make: LargeCallFactory) -> Samples:
    yield make.call(make.rows(8, 128), 2)


def _by_channel(make: LargeCallFactory) -> Samples:
    yield make.call(make.rows(8, 128), make.data.random(8), make.data.uniform(1, 2, 8))


def _positions(make: LargeCallFactory, period: int) -> Operand:
    """Return nine indices into the last period, the first of which is its last element."""
    return make.data.indices(
        [2 * period - 1, *(period + make.data.rng.permutation(period - 1)[:8])]
    )


def _far_rows(make: LargeCallFactory) -> Samples:
    yield make.call(make.rows(), 0, _positions(make, ROWS).put(1, 3), far=(1,))
    yield make.call(
        make.data.whole(-9, 9, 17, WIDTH), 0, make.data.indices(np.arange(2 * ROWS) * 5 % 17)
    )


def _looked_up(make: LargeCallFactory) -> Samples:
    yield make.call(_positions(make, ROWS).put(1, 3), make.rows(), far=(0,))
    yield make.call(
        make.data.indices(np.arange(2 * ROWS) * 5 % 17), make.data.whole(-9, 9, 17, WIDTH)
    )


def _far_elements(make: LargeCallFactory) -> Samples:
    yield make.call(make.flat(), 0, _positions(make, FLAT).put(1, 3), far=(1,))
    yield make.call(
        make.rows(), 1, make.data.indices(make.data.rng.integers(0, WIDTH, (2 * ROWS, 3)))
    )


def _added_far(make: LargeCallFactory) -> Samples:
    x = make.flat() if make.op.name == "scatter_add" else make.rows()
    source = make.data.whole(20, 29, 9, *x.shape[1:])
    yield make.call(x, 0, _positions(make, x.shape[0] // 2), source, far=(1,))


def _put_far(make: LargeCallFactory) -> Samples:
    index = make.data.indices([ROWS, 2 * ROWS - 2, 2 * ROWS - 1])
    yield make.call(make.rows(), (index,), make.data.whole(20, 29, 3, WIDTH), far=(1,))


def _batches(make: LargeCallFactory) -> Samples:
    yield make.call(
        make.data.whole(-3, 3, 2 * ROWS, 32, 32), make.data.whole(-3, 3, 2 * ROWS, 32, 32)
    )


def _batches_by_one(make: LargeCallFactory) -> Samples:
    yield make.call(make.data.whole(-3, 3, 2 * ROWS, 16, 64), make.data.whole(-3, 3, 64, 64))


Builder = Callable[[LargeCallFactory], Samples]

# On small whole numbers these never round.
EXACT: dict[str, Builder] = {
    "neg": _one_flat,
    "add": _two_operands,
    "gt": _two_operands,
    "masked_fill": _masked,
    "flip": lambda make: iter([make.call(make.rows(), (-1,))]),
    "sum": _sums,
    "amax": _extremes,
    "argmax": _extremes,
    "cumsum": _running_sums,
    "index_select": _far_rows,
    f"{FUNCTIONAL}embedding": _looked_up,
    "gather": _far_elements,
    "index_add": _added_far,
    "scatter_add": _added_far,
    "index_put": _put_far,
    "bmm": _batches,
    "matmul": _batches_by_one,
}
ROUNDING: dict[str, Builder] = {
    "tanh": _one_flat,
    "mean": _along_inner_axes,
    "var": _along_rows,
    "linalg.vector_norm": _along_rows,
    "logcumsumexp": _along_rows,
    "softmax": _along_inner_axes,
    "log_softmax": _along_rows,
    f"{FUNCTIONAL}layer_norm": _by_layer,
    f"{FUNCTIONAL}rms_norm": _by_layer,
    f"{FUNCTIONAL}group_norm": _by_group,
    f"{FUNCTIONAL}batch_norm": _by_channel,
}
# These also run in int8, so that a device with less memory can reach both sizes.
IN_BYTES_TOO = ("neg", "add", "flip", "amax", "argmax", "index_select", "gather", "index_put")

OPS = [
    *(database.operator(name, bound=tolerances.exact) for name in EXACT),
    *(database.operator(name) for name in ROUNDING),
]


def _is_chosen(case: Case) -> bool:
    if case.dtype == "float16":
        return True
    return not case.mode.is_compiled and (case.dtype == "float32" or case.op in IN_BYTES_TOO)


@check(
    *OPS,
    dtypes=[FLOAT16, FLOAT32, INT8],
    modes=STATIC,
    sharing=GraphSharing.NONE,
    kind=LargeTensors,
    only=_is_chosen,
)
def over_31_bits(op: Operator, data: InputGenerator) -> Samples:
    """The operator is right on a tensor with just over 2**31 elements."""
    return (EXACT | ROUNDING)[op.name](LargeCallFactory(op, data, 31))


@check(
    *OPS,
    dtypes=[FLOAT16, INT8],
    modes=STATIC,
    sharing=GraphSharing.NONE,
    kind=LargeTensors,
    only=_is_chosen,
)
def over_32_bits(op: Operator, data: InputGenerator) -> Samples:
    """The operator is right on a tensor with just over 2**32 elements."""
    return (EXACT | ROUNDING)[op.name](LargeCallFactory(op, data, 32))
