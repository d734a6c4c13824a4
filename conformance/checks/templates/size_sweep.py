"""The driver for operators whose calls a table builds around one size that varies."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import scaling
from conformance.model import FLOAT_NAMES, INTEGER_NAMES, Case, Mode
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS, INT16, WITH_COMPLEX
from conformance.numerics.layouts import CHANNELS_LAST, EXPANDED, OFFSET, STEP_SLICED, TRANSPOSED
from conformance.numerics.tolerances import Bound
from conformance.opinfo.oracle import gradient, with_grad_output
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BROAD, FEW, THINNED
from conformance.samples.sample import Operator, Sample
from conformance.samples.variants import every_layout, mixed, optional_forms, overwriting

# In the dynamic mode the size is symbolic, so a builder puts it into shapes as it is.
Builder = Callable[[Operator, InputGenerator, int], Samples]

_TELLING = 3  # calls, which every length that is near a power of two gets
# A library takes other paths at round sizes, and at large ones.
_MIXED_SIZES = ((16, 32, 64), (129, 256, 513, 1031))
_MANY_TERMS = 4000  # so that a total overflows float16 where the mean does not
_COMPILED_VIEWS = {BFLOAT16: OFFSET, INT16: STEP_SLICED}


@dataclass(frozen=True)
class Sized:
    """A row of a family's table."""

    op: Operator
    build: Builder  # the most telling calls first
    grad_inputs: Sequence[
        int
    ] = ()  # the operands whose gradients are judged, of those that a call has
    gradient_bound: Bound = tolerances.derived
    swept: int = 1  # how many of the calls are made in the dense part of the sweep
    traced: int = 1  # how many are compiled; float32 with static sizes takes twice as many
    least: int = 1
    most: int = 70_001
    expands: bool = True  # False if the call would be invalid with equal rows in an operand
    wide: bool = False  # whether every dtype takes the largest size, where offsets pass 2**16
    linear: int = 0  # how many of its first float operands it only adds up or picks from
    integers: Sequence[str] = (*INTEGER_NAMES, "bool")  # those that are compiled
    picks: bool = False  # whether each element of a gradient is a sum of the cotangent's
    one_step: bool = False  # whether a gradient keeps no intermediate tensor, which could underflow
    centres: bool = False  # whether its gradient takes off a mean of the cotangent
    compiled_views: bool = True  # False where an unaligned operand may cost the whole graph
    local: Sequence[float] = ()  # special values that reach only the results that they are part of
    overwrites: Sequence[int] = ()  # the operands that may be its out= too
    long: Callable[[Operator, InputGenerator], Samples] | None = (
        None  # calls with each axis beyond a grid
    )
    forward: bool = True  # False where the core level has it


def register(family: str, table: Sequence[Sized]) -> None:
    """Make the family's checks."""
    rows = {row.op.name: row for row in table}
    forward = [row.op for row in table if row.forward]
    varied = [row.op for row in table if row.grad_inputs]

    def only(case: Case) -> bool:
        row = rows[case.op]
        is_traced = row.traced > 0 and case.dtype in (*FLOAT_NAMES, *row.integers)
        return not case.mode.is_compiled or is_traced

    @check(*forward, dtypes=WITH_COMPLEX, family=family, only=only)
    def every_length(op: Operator, data: InputGenerator) -> Samples:
        """The result is right at every size, with every option."""
        row, is_single = rows[op.name], data.dtype is FLOAT32
        most = row.most if data.eager else min(row.most, 1025)
        lengths = data.lengths(THINNED, row.least, most)
        is_wide = data.eager and (is_single or row.wide)
        for n in [*lengths, row.most] if is_wide else lengths:
            if data.eager:
                count = _eager_calls(row, n, is_single)
            else:
                count = row.traced * (2 if is_single and data.mode is Mode.COMPILED else 1)
            for sample in itertools.islice(row.build(op, data, n), count):
                is_viewed = data.mode is Mode.COMPILED and row.compiled_views
                yield _as_compiled(sample, data) if is_viewed else sample
                if data.eager and n in (1025, 4099) and data.dtype.is_float:
                    yield from optional_forms(sample)

    @check(*forward, dtypes=WITH_COMPLEX, modes=EAGER, family=family)
    def strided(op: Operator, data: InputGenerator) -> Samples:
        """The layout of an operand changes nothing, and each form writes only where it should."""
        row = rows[op.name]
        layouts = [layout for layout in data.layouts if row.expands or layout is not EXPANDED]
        for number, sample in enumerate(row.build(op, data, max(19, row.least))):
            is_thorough = number < (4 if data.dtype is FLOAT32 else 1)
            yield from (
                every_layout(sample, layouts, singly=is_thorough) if sample.operands else [sample]
            )
            if not is_thorough and any(x.ndim == 4 for x in sample.operands):
                yield from every_layout(sample, [CHANNELS_LAST])
            yield from optional_forms(sample, data.targets[: None if is_thorough else 2])
            targets = [x for k, x in enumerate(sample.operands) if k in row.overwrites]
            yield from overwriting(sample, targets) if targets else ()
        for sizes in _MIXED_SIZES:
            for sample in row.build(op, data, min(data.choice(sizes), row.most)):
                yield from mixed(sample, data, row.expands)

    long = [row.op for row in table if row.long]

    @check(*long, dtypes=(FLOAT32, FLOAT16, BFLOAT16), modes=EAGER, family=family)
    def long_axes(op: Operator, data: InputGenerator) -> Samples:
        """Any one axis may be longer than a grid of 65,535 blocks."""
        build = rows[op.name].long
        yield from build(op, data) if build else ()

    @check(*long, dtypes=[FLOAT32], modes=EAGER, backward=True, family=family)
    def long_gradients(op: Operator, data: InputGenerator) -> Samples:
        """The gradients are right with any one axis longer than a grid of 65,535 blocks."""
        return (_gradient(rows[op.name], sample, data) for sample in long_axes(op, data))

    @check(*(row.op for row in table if row.local), dtypes=FLOATS, modes=EAGER, family=family)
    def stray_values(op: Operator, data: InputGenerator) -> Samples:
        """A NaN or an infinity reaches the results that it is part of, and no others."""
        row = rows[op.name]
        for sample, special in itertools.product(row.build(op, data, 67), row.local):
            x = sample.operands[0]
            for where in (0, data.rng.random(x.shape) < 0.02):
                yield sample.replacing({x: x.put(where, special)})

    @check(*forward, dtypes=FLOATS, modes=EAGER, family=family)
    def scales(op: Operator, data: InputGenerator) -> Samples:
        """Tiny and huge inputs meet no hidden epsilon, and overflow no intermediate."""
        row = rows[op.name]
        for sample in row.build(op, data, min(67, row.most)):
            yield sample
            yield from scaling.rescaled(sample, data.dtype)
            if row.linear and data.dtype is not BFLOAT16:
                yield scaling.among_subnormals(sample, data.dtype, row.linear)
        if data.dtype is FLOAT16 and row.most > _MANY_TERMS:
            yield from scaling.rescaled(next(row.build(op, data, _MANY_TERMS)), data.dtype)

    @check(*varied, dtypes=FLOATS, modes=EAGER, backward=True, family=family)
    def backward(op: Operator, data: InputGenerator) -> Samples:
        """The gradients are right at every size, with every option."""
        row, table = rows[op.name], BROAD if data.dtype is FLOAT32 else FEW
        for n in data.lengths(table, max(row.least, 2), min(row.most, 4099), every=False):
            for sample in itertools.islice(row.build(op, data, n), None if n in FEW.eager else 1):
                yield _gradient(row, sample, data)
        sample = next(row.build(op, data, max(19, row.least)))
        for laid_out in every_layout(
            sample, (TRANSPOSED, STEP_SLICED, CHANNELS_LAST), singly=False
        ):
            yield _gradient(row, laid_out, data)
        if row.wide:
            widest = _gradient(row, next(row.build(op, data, row.most)), data)
            yield _off_centre(widest) if row.centres else widest

    @check(*varied, dtypes=FLOATS, modes=EAGER, backward=True, family=family)
    def odd_gradients(op: Operator, data: InputGenerator) -> Samples:
        """The gradients are right for operands in mixed layouts, and for extreme cotangents."""
        row = rows[op.name]
        for sample in row.build(op, data, data.choice(_MIXED_SIZES[0])):
            yield _gradient(row, next(mixed(sample, data, expands=False)), data)
            yield from _extreme_grad_outputs(row, sample, data)


def _as_compiled(sample: Sample, data: InputGenerator) -> Sample:
    """Each layout would cost a kernel, so two dtypes take a view in place of the dense call."""
    views = [_COMPILED_VIEWS[data.dtype]] if data.dtype in _COMPILED_VIEWS else []
    return next(every_layout(sample, views, singly=False), sample)


def _off_centre(backward: Sample) -> Sample:
    """Over a long row, the cotangent's mean is otherwise too near 0 to matter."""
    return with_grad_output(backward, lambda g: g + 0.25)


def _extreme_grad_outputs(row: Sized, sample: Sample, data: InputGenerator) -> Samples:
    """Infinite ones, which a mask must not multiply, and subnormal ones, as in float16 training."""
    if row.centres:
        yield _off_centre(_gradient(row, sample, data))
    if row.picks:
        plain = _gradient(row, sample, data)
        yield with_grad_output(plain, lambda g: g.put(data.rng.random(g.shape) < 0.1, np.inf))
    if row.one_step and data.dtype is FLOAT16:
        plain = _gradient(row, sample, data)
        yield scaling.unless_flushed(
            with_grad_output(plain, lambda g: g * (FLOAT16.smallest_normal / 4))
        )


def _gradient(row: Sized, sample: Sample, data: InputGenerator) -> Sample:
    floats = (
        k for k, x in enumerate(sample.operands) if x.dtype.is_float and x not in sample.written
    )
    varied = [k for k in floats if k in row.grad_inputs]
    return gradient(sample, data, varied, row.gradient_bound)


def _eager_calls(row: Sized, n: int, is_single: bool) -> int | None:
    """How many of the builder's calls are made at this size; None for all."""
    if n in (1, 3, 67, 1025) or (is_single and n in (*FEW.eager, 2, 256)):
        return None
    return _TELLING if n in BROAD.eager or n > BROAD.every_to else row.swept
