"""The reference for an operator that has none of the kit's own: the CPU, in float64."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from conformance.devices.call import Output
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DTYPES, FLOAT64, Array, DType
from conformance.numerics.expected import Anything, Expected
from conformance.numerics.layouts import CHANNELS_LAST, DENSE, EXPANDED, STEP_SLICED, TRANSPOSED
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound, Evidence
from conformance.opinfo import cpu
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

# The signs by which the operands are shaken in turn; 0 is for a draw in each element.
_SHAKES = ((-1,), (1,), (1, -1), (-1, 1), (0,), (0,))
_MOST_EQUAL_ROWS = 8
_COTANGENT_LAYOUTS = (DENSE, DENSE, DENSE, TRANSPOSED, STEP_SLICED, CHANNELS_LAST, EXPANDED)


@dataclass
class _Latest:
    """The layouts and forms of a trial follow one another, and have one answer."""

    key: object = None
    sample: Sample | None = None  # keeps the objects alive whose ids are in the key
    answer: list[Expected] = field(default_factory=list)
    bound: Bound = tolerances.exact


_latest = _Latest()


@dataclass
class OracleLog:
    """Counts what the CPU does as the reference, in each block that this is the context of."""

    answers: int = 0
    refusals: int = 0
    widened: bool = False  # whether the latest answer was worked out in float64
    left_to_chance: bool = False  # whether a call's values were random, uninitialised or open

    def __enter__(self) -> None:
        _logs.append(self)

    def __exit__(self, *exception: object) -> None:
        _logs.pop()


_logs = [OracleLog()]


@dataclass(frozen=True, eq=False)
class Oracle:
    """Raises a HostRefusesError for arguments that the CPU does not take."""

    op: Operator
    bound: Bound
    output: int = 0
    grad_inputs: tuple[int, ...] = (0,)

    def __call__(self, *args: Any, grad_output: Operand | None = None, **kwargs: Any) -> Any:
        sample = Sample(self.op, args, kwargs, grad_output, self.output, self.grad_inputs)
        key = (
            self,
            grad_output,
            sample.arguments(lambda x: id(x.values if isinstance(x, Operand) else x)),
        )
        if key != _latest.key:
            _latest.answer, _latest.bound = self._answer(sample)
            _latest.key, _latest.sample = key, sample
        log = _logs[-1]
        log.answers += 1
        log.widened = _latest.bound not in _JUDGED_IN_OWN_DTYPES
        log.left_to_chance |= any(isinstance(each, Anything) for each in _latest.answer)
        return _latest.answer

    def _answer(self, sample: Sample) -> tuple[list[Expected], Bound]:
        state = cpu.generator_state()
        own = cpu.in_own_dtypes(sample)
        bound = self.bound if state == cpu.generator_state() else tolerances.form_only
        dtypes = [DTYPES[output.dtype] for output in own]
        inexact = [d.real for d in (*dtypes, *(x.dtype for x in sample.operands)) if d.is_inexact]
        precision = min(inexact, key=lambda dtype: dtype.digits, default=FLOAT64)
        needs_no_other = precision is FLOAT64 or bound in _JUDGED_IN_OWN_DTYPES
        true = own if needs_no_other else cpu.in_double(sample)
        if _shapes(true) != _shapes(own):  # a size that depends on a rounding
            true = own
        perturbed = cache(partial(_perturbed, sample, precision, true))

        def perturbed_values(position: int) -> list[Array]:
            return [outputs[position].values for outputs in perturbed()]

        return [
            bound(
                Evidence(
                    dtype, precision, true[n].values, own[n].values, partial(perturbed_values, n)
                )
            )
            for n, dtype in enumerate(dtypes)
        ], bound


_JUDGED_IN_OWN_DTYPES = (tolerances.in_own_dtype, tolerances.form_only)


def by_oracle(op: Operator, bound: Bound = tolerances.normwise) -> Operator:
    return replace(op, reference=Oracle(op, bound))


def is_valid(sample: Sample) -> bool:
    """Whether the CPU takes the call. Its answer is kept for the judge."""
    try:
        sample.expectation()
    except cpu.HostRefusesError:
        _logs[-1].refusals += 1
        return False
    return True


def raw_outputs(sample: Sample) -> list[Output]:
    """What the call returns on the host."""
    bare = (
        replace(sample, op=replace(sample.op, canonical_form=None))
        if sample.op.canonical_form
        else sample
    )
    outputs = cpu.in_own_dtypes(bare)
    return outputs[: len(outputs) - len(sample.written)]


def gradient(
    sample: Sample,
    data: InputGenerator,
    grad_inputs: Sequence[int] = (0,),
    bound: Bound = tolerances.derived,
    output: int = 0,
    like: Output | None = None,
) -> Sample:
    """The gradients of the varied operands, for a cotangent of small whole numbers.

    It comes in a seeded layout, as it does from a transpose or a sum further on in a model.
    """
    like = like or raw_outputs(sample)[output]
    shape, dtype = like.values.shape, DTYPES[like.dtype]
    values: Array = data.rng.integers(1, 3, shape) * data.signs(*shape)
    if dtype.is_complex:
        values = values + 1j * data.signs(*shape)
    layout = data.choice([each for each in _COTANGENT_LAYOUTS if each.min_dims <= len(shape)])
    # Many equal rows would add up the rounding of what the forward pass saved.
    is_unfit = not values.size or (layout is EXPANDED and shape[0] > _MOST_EQUAL_ROWS)
    grad_output = Operand.of(values, dtype).laid_out(DENSE if is_unfit else layout)
    backward = replace(
        sample, grad_output=grad_output, output=output, grad_inputs=tuple(grad_inputs), strides=""
    )
    return backward.judged_by(Oracle(sample.op, bound, output, backward.grad_inputs))


def with_grad_output(backward: Sample, change: Callable[[Operand], Operand]) -> Sample:
    """The same gradients for another cotangent."""
    assert backward.grad_output is not None
    return backward.backward(change(backward.grad_output.laid_out(DENSE)))


def _perturbed(sample: Sample, precision: DType, true: list[Output]) -> list[list[Output]]:
    """Shaking may make a call invalid, as a probability above 1 does."""
    rng = np.random.default_rng(0)

    def shake(x: Operand, turns: Iterator[int]) -> Operand:
        if not x.dtype.is_inexact:
            return x
        signs = next(turns) or rng.choice((-1, 1), x.values.shape)
        return replace(
            x, values=np.asarray(x.values * (1 + signs * tolerances.shake_of(precision)))
        )

    found = []
    for signs in _SHAKES:
        try:
            found.append(cpu.in_double(sample, partial(shake, turns=itertools.cycle(signs))))
        except cpu.HostRefusesError:
            continue
    return [outputs for outputs in found if _shapes(outputs) == _shapes(true)]


def _shapes(outputs: list[Output]) -> list[tuple[int, ...]]:
    return [output.values.shape for output in outputs]
