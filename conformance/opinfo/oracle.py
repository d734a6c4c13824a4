"""Uses the CPU in float64 as the reference for operators that have no formula in the kit."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from conformance.devices.call import Output
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DTYPES, FLOAT16, FLOAT64, Array, DType
from conformance.numerics.expected import Anything, Expected
from conformance.numerics.layouts import CHANNELS_LAST, DENSE, EXPANDED, STEP_SLICED, TRANSPOSED
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound, Evidence
from conformance.opinfo import cpu
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

# One row for each perturbed run: the directions in which successive operands are moved, repeated as
# needed. 0 draws a random direction for each element.
_PERTURBATION_SIGNS = ((-1,), (1,), (1, -1), (-1, 1), (0,), (0,))
_MOST_EQUAL_ROWS = 8
_GRAD_OUTPUT_LAYOUTS = (DENSE, DENSE, DENSE, TRANSPOSED, STEP_SLICED, CHANNELS_LAST, EXPANDED)


@dataclass
class _Latest:
    """Caches the latest answer, since a sample's layout and out= variants run next and share it."""

    key: object = None
    sample: Sample | None = None  # keeps the objects alive whose ids are in the key
    answer: list[Expected] = field(default_factory=list)
    bound: Bound = tolerances.exact


_latest = _Latest()


@dataclass
class OracleLog:
    """Counts the CPU's answers and refusals as the reference, inside a `with` block."""

    answers: int = 0
    refusals: int = 0
    widened: bool = False  # whether the latest answer was worked out in float64
    left_to_chance: bool = False  # whether any output was random, uninitialised or unspecified

    def __enter__(self) -> None:
        _logs.append(self)

    def __exit__(self, *exception: object) -> None:
        _logs.pop()


_logs = [OracleLog()]


@dataclass(frozen=True, eq=False)
class Oracle:
    """A reference that runs the operator on the CPU, and allows the tolerance `bound`.

    Calling it raises a CpuRefusesError if the CPU rejects the arguments. If the call draws random
    numbers, only the dtypes and shapes of its outputs are checked.
    """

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
        cpu_outputs = cpu.in_own_dtypes(sample)
        bound = self.bound if state == cpu.generator_state() else tolerances.dtype_and_shape_only
        dtypes = [DTYPES[output.dtype] for output in cpu_outputs]
        inexact = [d.real for d in (*dtypes, *(x.dtype for x in sample.operands)) if d.is_inexact]
        precision = min(inexact, key=lambda dtype: dtype.digits, default=FLOAT64)
        skips_float64_run = precision is FLOAT64 or bound in _JUDGED_IN_OWN_DTYPES
        fp64_outputs = cpu_outputs if skips_float64_run else cpu.in_double(sample)
        if _shapes(fp64_outputs) != _shapes(cpu_outputs):  # an output's size depends on a rounding
            fp64_outputs = cpu_outputs
        perturbed = cache(partial(self.perturbed_runs, sample, precision))

        def perturbed_values(position: int) -> list[Array]:
            alike = (run for run in perturbed() if _shapes(run) == _shapes(fp64_outputs))
            return [outputs[position].values for outputs in alike]

        return [
            bound(
                Evidence(
                    dtype,
                    precision,
                    fp64_outputs[n].values,
                    cpu_outputs[n].values,
                    partial(perturbed_values, n),
                    may_overflow=FLOAT16 in inexact,  # bfloat16 has the range of float32
                )
            )
            for n, dtype in enumerate(dtypes)
        ], bound

    def perturbed_runs(self, sample: Sample, precision: DType) -> list[list[Output]]:
        """Run the sample in float64 several times, with its inputs moved by about one rounding.

        A run is dropped if the CPU rejects it, as for a probability above 1.
        """
        rng = np.random.default_rng(0)

        def perturb(x: Operand, operand_signs: Iterator[int]) -> Operand:
            if not x.dtype.is_inexact:
                return x
            signs = next(operand_signs) or rng.choice((-1, 1), x.values.shape)
            return replace(
                x, values=np.asarray(x.values * (1 + signs * tolerances.perturbation_of(precision)))
            )

        found = []
        for signs in _PERTURBATION_SIGNS:
            try:
                found.append(
                    cpu.in_double(sample, partial(perturb, operand_signs=itertools.cycle(signs)))
                )
            except cpu.CpuRefusesError:
                continue
        return found


_JUDGED_IN_OWN_DTYPES = (tolerances.in_own_dtype, tolerances.dtype_and_shape_only)


def by_oracle(op: Operator, bound: Bound = tolerances.normwise) -> Operator:
    """Return the operator with the CPU in float64 as its reference."""
    return replace(op, reference=Oracle(op, bound))


def is_valid(sample: Sample) -> bool:
    """Return whether the CPU accepts the call. Its answer is cached for the later comparison."""
    try:
        sample.expectation()
    except cpu.CpuRefusesError:
        _logs[-1].refusals += 1
        return False
    return True


def raw_outputs(sample: Sample) -> list[Output]:
    """Return what the call returns on the CPU, without applying any canonical form."""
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
    """Return a sample that checks the gradients for `grad_inputs`, given a random grad_output.

    The grad_output holds small whole numbers, with the shape and dtype of `like`, by default the
    CPU's output. Its layout is random, as after a transpose or a sum later in a model.
    """
    like = like or raw_outputs(sample)[output]
    shape, dtype = like.values.shape, DTYPES[like.dtype]
    values: Array = data.rng.integers(1, 3, shape) * data.signs(*shape)
    if dtype.is_complex:
        values = values + 1j * data.signs(*shape)
    layout = data.choice([each for each in _GRAD_OUTPUT_LAYOUTS if each.min_dims <= len(shape)])
    # Many equal rows would add up the rounding of what the forward pass saved.
    must_be_dense = not values.size or (layout is EXPANDED and shape[0] > _MOST_EQUAL_ROWS)
    grad_output = Operand.of(values, dtype).laid_out(DENSE if must_be_dense else layout)
    backward = replace(
        sample, grad_output=grad_output, output=output, grad_inputs=tuple(grad_inputs), strides=""
    )
    return backward.judged_by(Oracle(sample.op, bound, output, backward.grad_inputs))


def with_grad_output(backward: Sample, change: Callable[[Operand], Operand]) -> Sample:
    """Return the backward sample with `change` applied to a dense copy of its grad_output."""
    assert backward.grad_output is not None
    return backward.backward(change(backward.grad_output.laid_out(DENSE)))


def with_dense_grad_output(backward: Sample) -> Sample:
    return with_grad_output(backward, lambda dense: dense)


def _shapes(outputs: list[Output]) -> list[tuple[int, ...]]:
    return [output.values.shape for output in outputs]
