"""A template that tests an operator at many sizes.

A family lists its operators as `SizeSweep` rows, each with a function that builds samples around
one size `n`. `register` turns the rows into checks of sizes, layouts, special values and gradients.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import scaling
from conformance.execution.sample_source import Body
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

# Yields an operator's samples for the size n, the most revealing first. In dynamic mode n is
# symbolic, so it must go into the shapes unchanged: arithmetic on it gives a plain int.
Builder = Callable[[Operator, InputGenerator, int], Samples]

_SAMPLES_NEAR_A_POWER_OF_TWO = 3
# One size is drawn from each group, since libraries have separate paths for round and large sizes.
_MIXED_SIZES = ((16, 32, 64), (129, 256, 513, 1031))
_MANY_TERMS = 4000  # enough for a sum to overflow float16 where the mean does not
_COMPILED_VIEWS = {BFLOAT16: OFFSET, INT16: STEP_SLICED}


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """Says which sizes the builder is called with."""

    smallest: int = 1
    largest: int = 70_001
    # Otherwise only float32 runs at `largest`. Set it where an offset may overflow 16 bits. It
    # also adds a gradient at that size.
    largest_in_every_dtype: bool = False
    # How many of the builder's samples run at each of the many sizes between the powers of two.
    samples_per_ordinary_size: int = 1


@dataclass(frozen=True, kw_only=True)
class Gradients:
    """Says which gradients are checked, and with which unusual grad_outputs."""

    # Positions among a sample's tensors. One that is absent, written or not a float is skipped.
    of_operands: Sequence[int]
    bound: Bound = tolerances.derived
    # For a gradient each of whose elements is a sum of elements of grad_output.
    infinite_grad_output: bool = False
    # For a backward pass with no intermediate tensor, which could underflow.
    subnormal_grad_output: bool = False
    # For a backward pass that subtracts a mean of grad_output, as a normalisation's does.
    nonzero_mean_grad_output: bool = False


@dataclass(frozen=True, kw_only=True)
class Compilation:
    """Says how much runs under torch.compile, where each sample costs a kernel."""

    samples: int = 1  # of the builder's, at each size; float32 with static sizes takes double
    integer_dtypes: Sequence[str] = (*INTEGER_NAMES, "bool")  # every float dtype is compiled
    # Whether two dtypes get views as operands. Turn it off if one may fail the whole graph.
    views_as_operands: bool = True


@dataclass(frozen=True, kw_only=True)
class SpecialValues:
    """Says which non-finite and subnormal inputs have a well-defined result."""

    # Values to plant in the first operand. Each may affect only the outputs computed from it.
    non_finite: Sequence[float] = ()
    # How many leading float operands to make subnormal. The result must be linear in them.
    subnormal_operands: int = 0


NOT_COMPILED = Compilation(samples=0)


@dataclass(frozen=True)
class SizeSweep:
    """A row of a family's table: an operator, the builder of its samples, and what to check."""

    op: Operator
    build: Builder
    _: KW_ONLY
    sizes: Sizes = Sizes()
    gradients: Gradients = Gradients(of_operands=())
    compilation: Compilation = Compilation()
    special_values: SpecialValues = SpecialValues()
    # Turn it off if an expanded operand, whose rows are all equal, would make a sample invalid.
    expanded_operands: bool = True
    out_may_alias_operands: Sequence[int] = ()  # the positions of those that may be out= too
    # Yields samples in which each axis in turn is longer than a GPU grid's 65,535 blocks.
    build_long_axes: Callable[[Operator, InputGenerator], Samples] | None = None
    # Set it to leave out the checks of sizes, layouts and scales, which the core level has.
    forward_is_in_core: bool = False


def register(
    family: str, table: Sequence[SizeSweep], check: Callable[..., Callable[[Body], Body]] = check
) -> None:
    """Register the family's checks through `check`, each for the rows that it applies to."""
    rows = {row.op.name: row for row in table}
    forward = [row.op for row in table if not row.forward_is_in_core]
    differentiable = [row.op for row in table if row.gradients.of_operands]

    def only(case: Case) -> bool:
        compilation = rows[case.op].compilation
        dtypes = (*FLOAT_NAMES, *compilation.integer_dtypes)
        is_compiled = compilation.samples > 0 and case.dtype in dtypes
        return not case.mode.is_compiled or is_compiled

    @check(*forward, dtypes=WITH_COMPLEX, family=family, only=only)
    def every_length(op: Operator, data: InputGenerator) -> Samples:
        """The result is right at every size, with every option."""
        row, is_float32 = rows[op.name], data.dtype is FLOAT32
        most = row.sizes.largest if data.eager else min(row.sizes.largest, 1025)
        lengths = data.lengths(THINNED, row.sizes.smallest, most)
        if data.eager and (is_float32 or row.sizes.largest_in_every_dtype):
            lengths.append(row.sizes.largest)
        for n in lengths:
            if data.eager:
                count = _eager_sample_count(row, n, is_float32)
            elif is_float32 and data.mode is Mode.COMPILED:
                count = 2 * row.compilation.samples
            else:
                count = row.compilation.samples
            for sample in itertools.islice(row.build(op, data, n), count):
                is_viewed = data.mode is Mode.COMPILED and row.compilation.views_as_operands
                yield _as_views(sample, data) if is_viewed else sample
                if data.eager and n in (1025, 4099) and data.dtype.is_float:
                    yield from optional_forms(sample)

    @check(*forward, dtypes=WITH_COMPLEX, modes=EAGER, family=family)
    def strided(op: Operator, data: InputGenerator) -> Samples:
        """Operands may have any layout, and in-place and out= calls write only their targets."""
        row = rows[op.name]
        layouts = [
            layout for layout in data.layouts if row.expanded_operands or layout is not EXPANDED
        ]
        for number, sample in enumerate(row.build(op, data, max(19, row.sizes.smallest))):
            is_thorough = number < (4 if data.dtype is FLOAT32 else 1)
            if sample.operands:
                yield from every_layout(sample, layouts, singly=is_thorough)
            else:
                yield sample
            if not is_thorough and any(x.ndim == 4 for x in sample.operands):
                yield from every_layout(sample, [CHANNELS_LAST])
            yield from optional_forms(sample, data.targets[: None if is_thorough else 2])
            targets = [x for k, x in enumerate(sample.operands) if k in row.out_may_alias_operands]
            if targets:
                yield from overwriting(sample, targets)
        for sizes in _MIXED_SIZES:
            for sample in row.build(op, data, min(data.choice(sizes), row.sizes.largest)):
                yield from mixed(sample, data, row.expanded_operands)

    long = [row.op for row in table if row.build_long_axes]

    @check(*long, dtypes=(FLOAT32, FLOAT16, BFLOAT16), modes=EAGER, family=family)
    def long_axes(op: Operator, data: InputGenerator) -> Samples:
        """Any one axis may be longer than a GPU grid's limit of 65,535 blocks."""
        if build := rows[op.name].build_long_axes:
            yield from build(op, data)

    @check(*long, dtypes=[FLOAT32], modes=EAGER, backward=True, family=family)
    def long_gradients(op: Operator, data: InputGenerator) -> Samples:
        """The gradients are right when any one axis is longer than 65,535, a GPU grid's limit."""
        return (with_gradients(rows[op.name], sample, data) for sample in long_axes(op, data))

    non_finite = [row.op for row in table if row.special_values.non_finite]

    @check(*non_finite, dtypes=FLOATS, modes=EAGER, family=family)
    def stray_values(op: Operator, data: InputGenerator) -> Samples:
        """A NaN or an infinity affects the outputs that are computed from it, and no others."""
        row = rows[op.name]
        for sample, special in itertools.product(
            row.build(op, data, 67), row.special_values.non_finite
        ):
            x = sample.operands[0]
            for where in (0, data.rng.random(x.shape) < 0.02):
                yield sample.replacing({x: x.put(where, special)})

    @check(*forward, dtypes=FLOATS, modes=EAGER, family=family)
    def scales(op: Operator, data: InputGenerator) -> Samples:
        """Tiny and huge inputs give the right result: no hidden epsilon, no early overflow."""
        row = rows[op.name]
        for sample in row.build(op, data, min(67, row.sizes.largest)):
            yield sample
            yield from scaling.rescaled(sample, data.dtype)
            if row.special_values.subnormal_operands and data.dtype is not BFLOAT16:
                yield scaling.among_subnormals(
                    sample, data.dtype, row.special_values.subnormal_operands
                )
        if data.dtype is FLOAT16 and row.sizes.largest > _MANY_TERMS:
            yield from scaling.rescaled(next(row.build(op, data, _MANY_TERMS)), data.dtype)

    @check(*differentiable, dtypes=FLOATS, modes=EAGER, backward=True, family=family)
    def backward(op: Operator, data: InputGenerator) -> Samples:
        """The gradients are right at every size, with every option."""
        row, table = rows[op.name], BROAD if data.dtype is FLOAT32 else FEW
        for n in data.lengths(
            table, max(row.sizes.smallest, 2), min(row.sizes.largest, 4099), every=False
        ):
            for sample in itertools.islice(row.build(op, data, n), None if n in FEW.eager else 1):
                yield with_gradients(row, sample, data)
        sample = next(row.build(op, data, max(19, row.sizes.smallest)))
        for laid_out in every_layout(
            sample, (TRANSPOSED, STEP_SLICED, CHANNELS_LAST), singly=False
        ):
            yield with_gradients(row, laid_out, data)
        if row.sizes.largest_in_every_dtype:
            widest = with_gradients(row, next(row.build(op, data, row.sizes.largest)), data)
            yield _with_nonzero_mean(widest) if row.gradients.nonzero_mean_grad_output else widest

    @check(*differentiable, dtypes=FLOATS, modes=EAGER, backward=True, family=family)
    def odd_gradients(op: Operator, data: InputGenerator) -> Samples:
        """The gradients are right for operands in mixed layouts, and for extreme grad_outputs."""
        row = rows[op.name]
        for sample in row.build(op, data, data.choice(_MIXED_SIZES[0])):
            yield with_gradients(row, next(mixed(sample, data, expands=False)), data)
            yield from _extreme_grad_outputs(row, sample, data)


def _as_views(sample: Sample, data: InputGenerator) -> Sample:
    """Return the sample with views as its operands, in bfloat16 and int16 only.

    Compiling every layout would cost a kernel each, so these two dtypes test one view each instead
    of dense operands.
    """
    views = [_COMPILED_VIEWS[data.dtype]] if data.dtype in _COMPILED_VIEWS else []
    return next(every_layout(sample, views, singly=False), sample)


def _with_nonzero_mean(backward: Sample) -> Sample:
    """Shift grad_output, whose mean over a long row is otherwise too near 0 to matter."""
    return with_grad_output(backward, lambda g: g + 0.25)


def _extreme_grad_outputs(row: SizeSweep, sample: Sample, data: InputGenerator) -> Samples:
    """Yield the sample's gradient for each unusual grad_output that the row asks for.

    An infinite one becomes NaN in a kernel that multiplies by a mask instead of selecting.
    Subnormal ones are common in float16 training.
    """
    if row.gradients.nonzero_mean_grad_output:
        yield _with_nonzero_mean(with_gradients(row, sample, data))
    if row.gradients.infinite_grad_output:
        plain = with_gradients(row, sample, data)
        yield with_grad_output(plain, lambda g: g.put(data.rng.random(g.shape) < 0.1, np.inf))
    if row.gradients.subnormal_grad_output and data.dtype is FLOAT16:
        plain = with_gradients(row, sample, data)
        yield scaling.unless_flushed(
            with_grad_output(plain, lambda g: g * (FLOAT16.smallest_normal / 4))
        )


def with_gradients(row: SizeSweep, sample: Sample, data: InputGenerator) -> Sample:
    """Turn a forward sample into one that checks the row's gradients."""
    floats = (
        k for k, x in enumerate(sample.operands) if x.dtype.is_float and x not in sample.written
    )
    grad_inputs = [k for k in floats if k in row.gradients.of_operands]
    return gradient(sample, data, grad_inputs, row.gradients.bound)


def _eager_sample_count(row: SizeSweep, n: int, is_float32: bool) -> int | None:
    """Return how many of the builder's samples run eagerly at size n, or None for all."""
    if n in (1, 3, 67, 1025) or (is_float32 and n in (*FEW.eager, 2, 256)):
        return None
    if n in BROAD.eager or n > BROAD.every_to:
        return _SAMPLES_NEAR_A_POWER_OF_TWO
    return row.sizes.samples_per_ordinary_size
