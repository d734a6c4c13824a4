"""Generates the inputs of a case, from a random generator that is seeded by the case's id."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from conformance.config.families import family_of
from conformance.config.family import CheckOptions
from conformance.model import Case, Mode
from conformance.numerics.dtypes import BFLOAT16, DTYPES, FLOAT16, FLOAT32, FLOAT64, INT64, Array
from conformance.numerics.layouts import (
    BATCH_SLICED,
    COLUMN_SLICED,
    CONJUGATED,
    DENSE,
    OFFSET,
    STEP_SLICED,
    STRIDED,
    TRANSPOSED,
    Layout,
    Shape,
)
from conformance.numerics.operand import Operand, Symbolic
from conformance.samples.lengths import (
    DYNAMIC_SEQUENCE,
    FEW,
    LARGE_REDUCTIONS,
    ROUND_FIRST_LENGTH,
    SWEEP,
    Lengths,
    Reduction,
)

SPECIAL_VALUES = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, np.inf, -np.inf, np.nan)

_FIRST_VECTORS = 70  # a thinned sweep still takes every length below this
_SPARSER = 16  # dtypes other than float32 take this many times fewer lengths of a dense sweep
_COMPILED_LAYOUTS = {FLOAT16: STEP_SLICED, BFLOAT16: COLUMN_SLICED, FLOAT64: OFFSET}

T = TypeVar("T")


class InputGenerator:
    """Gives a check its lengths, layouts and random operands, for one case's dtype and mode."""

    def __init__(
        self, case: Case, device_type: str = "cpu", options: CheckOptions | None = None
    ) -> None:
        self._options = options or family_of(case).options
        self.device_type = device_type
        self.dtype = DTYPES[case.dtype]
        self.mode = case.mode
        self._strided = (*STRIDED, BATCH_SLICED) if self._options.batch_sliced_layout else STRIDED
        self.rng = np.random.default_rng(list(hashlib.sha256(case.id.encode()).digest()))

    @property
    def eager(self) -> bool:
        return not self.mode.is_compiled

    @property
    def layouts(self) -> Sequence[Layout]:
        """The non-contiguous layouts for inputs.

        Each layout costs a compiled kernel, so in the compiled modes a dtype takes only one.
        """
        if self.eager:
            return (*self._strided, CONJUGATED) if self.dtype.is_complex else self._strided
        return [_COMPILED_LAYOUTS.get(self.dtype, TRANSPOSED)]

    @property
    def targets(self) -> Sequence[Layout]:
        """The layouts for a tensor that is written."""
        return (DENSE, *self._strided) if self.eager else [DENSE]

    def lengths(
        self, table: Lengths = FEW, least: int = 1, most: int | None = None, every: bool = True
    ) -> list[int]:
        """Return the table's lengths for this mode and dtype, from `least` to `most`.

        `every=False` leaves out the dense sweep up to `table.every_to`.
        """
        lengths: Sequence[int]
        if self.mode is Mode.DYNAMIC:
            steps = enumerate(DYNAMIC_SEQUENCE)
            lengths = [Symbolic(n, step) for step, n in steps if n in table.dynamic]
            if self._options.round_first_length:
                lengths = [Symbolic(ROUND_FIRST_LENGTH, -1), *lengths]
        elif self.mode is Mode.COMPILED:
            lengths = table.compiled
        elif table.others and self.dtype is not FLOAT32:
            # Drawn even if unused, since skipping the draw would change all later inputs.
            drawn = self._drawn(table, _SPARSER * table.one_in)
            lengths = sorted({*table.others, *drawn} if every else {*table.others})
        else:
            dense = self._dense(table) if every and self.dtype is FLOAT32 else ()
            lengths = sorted({*table.eager, *dense})
        return [n for n in lengths if least <= n <= (most or n)]

    def _dense(self, table: Lengths) -> Sequence[int]:
        if table.one_in == 1:
            return range(1, table.every_to + 1)
        return [*range(1, _FIRST_VECTORS), *self._drawn(table, table.one_in)]

    def _drawn(self, table: Lengths, run: int) -> list[int]:
        """Draw one length from each block of `run` consecutive lengths, up to `table.every_to`."""
        starts = np.arange(_FIRST_VECTORS, table.every_to, run)
        return (starts + self.rng.integers(0, run, starts.size)).tolist()

    def reductions(self, least: int = 1) -> Iterator[Reduction]:
        """Yield inner, outer and whole-tensor reductions over the sweep of lengths."""
        for n in self.lengths(SWEEP, least):
            if self.mode is Mode.COMPILED:
                yield Reduction((n, 19), 0) if n < 100 else Reduction((n,))
            elif self.mode is Mode.DYNAMIC:
                yield from self._dynamic_reductions(n)
            else:
                yield Reduction((3, n), 1)
                if n in SWEEP.eager:
                    yield from (Reduction((n,)), Reduction((n, 33), 1))
                    yield from (Reduction((n, 19), 0), Reduction((2, n, 5), 1))
        if self.eager:
            yield from LARGE_REDUCTIONS

    def _dynamic_reductions(self, n: int) -> Iterator[Reduction]:
        """Yield the shapes of Ascend's A5 case. Each costs a kernel, so only float32 takes all."""
        yield Reduction((n,))
        if self.dtype.is_float:
            yield Reduction((3, n), 1)
        if self.dtype in (FLOAT32, FLOAT16) and n <= 50_000:
            yield Reduction((n, 33), 1)
        if self.dtype is FLOAT32 and n <= 1025:
            yield Reduction((n, 1024))

    def tensor(self, values: ArrayLike, shape: Shape | None = None) -> Operand:
        return Operand.of(values, self.dtype, shape)

    def indices(self, values: ArrayLike, shape: Shape | None = None) -> Operand:
        return Operand.of(values, INT64, shape)

    def arranged(self, rows: Array, reduction: Reduction) -> Operand:
        """Return an operand of the reduction's shape, in which each row reduces to one result."""
        return self.tensor(reduction.arrange(rows), reduction.shape)

    def full(self, value: ArrayLike, *shape: int) -> Operand:
        return self.tensor(np.broadcast_to(value, shape).copy(), shape)

    def random(self, *shape: int) -> Operand:
        """Draw ordinary values: standard normal floats, or integers of magnitude up to 100."""
        if self.dtype.is_inexact:
            return self.drawn(lambda: self.rng.standard_normal(shape), shape)
        lowest, highest = self.dtype.limits
        low, high = max(int(lowest), -100), min(int(highest), 100)
        return self.tensor(self.rng.integers(low, high, shape, endpoint=True), shape)

    def uniform(self, low: float, high: float, *shape: int) -> Operand:
        return self.drawn(lambda: self.rng.uniform(low, high, shape), shape)

    def whole(self, low: int, high: int, *shape: int) -> Operand:
        """Draw whole numbers from `low` to `high` inclusive, clipped to the dtype's range."""
        if not self.dtype.is_inexact:
            lowest, highest = map(int, self.dtype.limits)
            low, high = max(low, lowest), min(high, highest)
            low, high = (low, high) if low < high else (lowest, min(highest, 9))
        return self.drawn(lambda: self.rng.integers(low, high, shape, endpoint=True), shape)

    def drawn(self, draw: Callable[[], ArrayLike], shape: Shape) -> Operand:
        """Build an operand from `draw()`, which is called twice for a complex dtype."""
        parts = np.asarray(draw())
        return self.tensor(
            parts + 1j * np.asarray(draw()) if self.dtype.is_complex else parts, shape
        )

    def choice(self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

    def nonzero(self, *shape: int) -> Operand:
        """Draw values of both signs that are safe to divide by."""
        if self.dtype.is_inexact:
            return self.uniform(0.5, 2, *shape) * self.signs(*shape)
        x = self.random(*shape)
        return x.put(x.values == 0, 1)

    def signs(self, *shape: int) -> Array:
        return self.rng.integers(0, 2, shape, dtype=np.int8) * 2 - 1

    def scales(self, power: int = 1, count: int = 9) -> Array:
        """Return powers of two across the dtype's range, such that scale**power cannot overflow."""
        reach = min(
            self.dtype.max_exponent - 4, (self.dtype.accumulator.max_exponent - 28) // power
        )
        return 2.0 ** np.rint(np.linspace(-reach, reach, count))

    def crossed(self, values: Sequence[float], operands: int, n: int) -> Iterator[list[Operand]]:
        """Yield lists of operands of length n that together hold all combinations of values."""
        combinations = np.array(list(itertools.product(values, repeat=operands)))
        # Repeat the combinations with a shift, so that those in a kernel's scalar tail also reach
        # its vectorised body.
        stream = np.concatenate([combinations, np.roll(combinations, n // 2, axis=0)])
        for start in range(0, len(stream), n):
            block = stream[np.arange(start, start + n) % len(stream)]
            yield [self.tensor(column, (n,)) for column in block.T]
