"""Runs a program's lines on the CPU, to find which values are exact and which lines are valid.

A line is valid if PyTorch defines its result, and a rounding error cannot change that by much.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from conformance.numerics.dtypes import FLOAT64, DType
from conformance.opinfo import cpu
from conformance.programs import exactness, source, validity
from conformance.programs.program import Input, Line, Program
from conformance.programs.state import (
    InvalidProgramError,
    State,
    Storage,
    Variable,
    coarsest,
    dtype_of,
    require,
)
from conformance.programs.step import Effect, Rounding


class Analysis(State):
    """Runs a program line by line, and records what each line makes.

    After `add` has refused a write, the values are undefined. Start again from `program`.
    """

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.inexact_lines: dict[str, DType] = {}  # the precision of each line that rounds
        self._views: set[str] = set()
        for x in program.inputs:
            self.add_input(x)
        for line in program.lines:
            self.add(line)

    @property
    def dtypes(self) -> list[DType]:
        """The dtypes of its casts and of its variables."""
        casts = (dtype for line in self.program.lines for dtype in line.casts)
        return [*dict.fromkeys([*casts, *(each.dtype for each in self.variables.values())])]

    @property
    def gradient_precision(self) -> DType:
        """The coarsest float type through which a gradient may pass."""
        return coarsest([*self.dtypes, self.program.autocast])

    def add_input(self, x: Input) -> None:
        validity.check_input(x)
        self.run("\n".join(source.input_lines(x)))
        self._storages[self.address(x.name)] = Storage()
        self.variables[x.name] = Variable(x.dtype, x.shape, has_known_strides=True)
        self.program = replace(self.program, inputs=(*self.program.inputs, x))

    def add(self, line: Line) -> None:
        """Run one more line, or raise an InvalidProgramError."""
        require(all(name in self.variables for name in line.operands), "an operand is gone")
        if line.operands:
            validity.check_operands(self, line)
            validity.check_size(self, line)
            if line.step.changes_its_operand:
                validity.check_write(self, line)
            self._run_and_record(line)
        self.program = replace(self.program, lines=(*self.program.lines, line))

    def _run_and_record(self, line: Line) -> None:
        step, operands = line.step, line.operands
        storages = [*map(self.storage, operands)]
        precision = self._precision(operands)
        is_exact = all(each.is_exact for each in storages) and step.rounding is not Rounding.ALWAYS
        is_exact = is_exact and exactness.operands_fit(self, line, precision)
        self.run(str(line))
        name = line.name if step.has_result else operands[0]
        validity.check_result(self, line, name)
        precision = self._precision([*operands, name], line)
        is_exact = is_exact and exactness.is_exact(self, name, precision)
        rounded = coarsest([precision, *(each.precision for each in storages)])
        is_stable = is_exact or exactness.tolerates_rounding(self, line, rounded)
        require(is_stable, "a rounding error could change the result by much")
        is_finite = all(self.wide[each].isfinite().all() for each in (*operands, name))
        is_finite = is_finite and bool(self.tensor(name).isfinite().all())
        require(is_finite or (is_exact and not self.program.is_training), "it may overflow")
        require(is_exact or self.tensor(name).is_floating_point(), "an integer is not exact")
        if step.has_result:
            result = self.tensor(name)
            strides = self._has_known_strides(line)
            self.variables[name] = Variable(dtype_of(result), tuple(result.shape), strides)
        if step.effect in (Effect.NEW, Effect.WRITE):
            kept = FLOAT64 if is_exact else rounded
            self._storages[self.address(name)] = Storage(is_exact, kept)
            self.inexact_lines |= {} if is_exact else {line.name: kept}
        else:
            self._storages[self.address(name)] = storages[0]
        self._note_limits_on_writes(line, name)

    def _note_limits_on_writes(self, line: Line, name: str) -> None:
        """Mark the memory that a later line may not write to, because of this line."""
        step, operands = line.step, line.operands
        if "as_strided" in line.operators and operands[0] in self._views:
            self._mark([name], is_restrided=True)
        if step.effect not in (Effect.NEW, Effect.WRITE):
            self._views.add(name)
        if step.effect is Effect.MAYBE_VIEW and not self.variables[operands[0]].has_known_strides:
            self._mark([operands[0], name], may_be_shared=True)
        # Autograd also refuses a write to what a control flow operator has taken or returned.
        if self.program.is_training and (step.rounding is Rounding.ALWAYS or "lambda" in line.text):
            self._mark([*operands, name], may_be_saved=True)

    def _has_known_strides(self, line: Line) -> bool:
        known = [self.variables[name].has_known_strides for name in line.operands]
        if line.step.effect is not Effect.NEW:
            return known[0]
        tensors = map(self.tensor, [*line.operands, line.name])
        is_plain = line.step.rounding is Rounding.IF_TOO_LONG and "lambda" not in line.text
        return is_plain and all(known) and all(t.is_contiguous() for t in tensors)

    def _precision(self, names: Iterable[str], line: Line | None = None) -> DType:
        """Return the coarsest float type of these variables, and of any cast within the line."""
        dtypes = [dtype_of(self.tensor(name)) for name in names]
        return coarsest([*dtypes, *(line.casts if line else ()), self.program.autocast])

    def _mark(self, names: Iterable[str], **facts: bool) -> None:
        for name in names:
            self._storages[self.address(name)] = replace(self.storage(name), **facts)  # type: ignore[arg-type]


@lru_cache(maxsize=2)
def analysis_of(program: Program) -> Analysis:
    """Analyse a whole program at the sizes of its first call, or raise an InvalidProgramError."""
    with cpu.reference_work():
        analysis = Analysis(program)
        require(bool(program.lines), "the program is empty")
        if program.is_training:
            validity.check_backward(analysis, program.results)
    return analysis


def is_valid(program: Program) -> bool:
    """Return whether the program is valid at the sizes of each of its calls."""
    try:
        for each in program.calls:
            analysis_of(each)
    except InvalidProgramError:
        return False
    return True
