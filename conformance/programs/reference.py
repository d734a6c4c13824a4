"""Works out what a program must do, from the CPU in float64.

A value that the analysis shows to be exact must match exactly. Any other gets the `derived`
tolerance, from further float64 runs in which every line that rounds is disturbed by that much.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from conformance.devices.call import Output
from conformance.devices.transfer import download, dtype_name
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DTYPES, FLOAT64, Array, DType
from conformance.numerics.expected import Expected
from conformance.opinfo import cpu
from conformance.programs import source
from conformance.programs.analysis import Analysis, analysis_of
from conformance.programs.program import VARIABLE, Line, Program
from conformance.programs.step import Rounding

_CPU = torch.device("cpu")
_DIRECTIONS = ("up", "down", "outward", "random", "random", "random")  # one for each disturbed run


@dataclass(frozen=True)
class Observable:
    """Something that is judged after a call. `expression` gives it as a tensor."""

    expression: str
    description: str
    precision: DType | None = None  # None if it is exact
    is_aliasing: bool = False  # such an expression overwrites tensors, so these come last


def observe(names: dict[str, Any], observables: Sequence[Observable]) -> dict[str, Output]:
    """Download the observables, given the variables that a call has left."""
    found = {}
    for each in observables:
        tensor = eval(each.expression, names)
        found[each.expression] = Output(download(tensor), dtype_name(tensor), tensor.device.type)
    return found


class Reference:
    """The expected observables of one call of a program."""

    def __init__(self, program: Program) -> None:
        self._program = program
        analysis = analysis_of(program)
        self.observables = [*_values(program, analysis), *_aliasing(program, analysis)]
        self._gradient_precision = analysis.gradient_precision
        self._inexact_lines = analysis.inexact_lines
        self._own = self._run(program, wide=False)
        self._wide = self._run(program, wide=True)

    def on_the_cpu(self, observable: Observable) -> Output:
        """Return what eager mode gives on the CPU, in the program's own dtypes."""
        return self._own[observable.expression]

    def expected(self, observable: Observable, dtype: str = "") -> Expected:
        """Return what is expected of an observable, by default in the dtype that the CPU gives."""
        key, own = observable.expression, self.on_the_cpu(observable)
        precision = observable.precision or FLOAT64
        evidence = tolerances.Evidence(
            DTYPES[dtype or own.dtype],
            precision,
            self._wide[key].values,
            own.values,
            lambda: [run[key] for run in self._disturbed],
            # In bfloat16 too, since one line's rounding can put the next one on a pole.
            may_overflow=precision.accumulator is not precision,
        )
        return tolerances.derived(evidence) if observable.precision else tolerances.exact(evidence)

    @cached_property
    def _disturbed(self) -> list[dict[str, Array]]:
        program = self._program
        lines = tuple(new for line in program.lines for new in self._disturbed_lines(line))
        coarsest = self._gradient_precision
        runs = (
            self._run(replace(program, lines=lines), True, _Noise(direction, seed, coarsest))
            for seed, direction in enumerate(_DIRECTIONS)
        )
        return [{key: output.values for key, output in run.items()} for run in runs]

    def _disturbed_lines(self, line: Line) -> Iterator[Line]:
        """Yield the line with noise on its result and gradient, and on operands that it rounds."""
        precision, step = self._inexact_lines.get(line.name), line.step
        written = line.operands[0] if step.changes_its_operand else ""
        is_inexact_inside = precision and step.rounding is not Rounding.IF_TOO_LONG
        text = VARIABLE.sub(
            lambda x: (
                f"noise.operand({x[0]}, '{precision}')"
                if is_inexact_inside and x[0] != written
                else x[0]
            ),
            line.text,
        )
        yield replace(line, text=text)
        statement = replace(step, effect=step.effect.NONE)
        if precision:
            least = int(step.rounding is Rounding.ALWAYS)
            call = f"noise.result({written or line.name}, '{precision}', {least})"
            yield Line("", statement, call)
        if step.has_result:
            yield Line("", statement, f"noise.gradient({line.name})")

    def _run(self, program: Program, wide: bool, noise: _Noise | None = None) -> dict[str, Output]:
        program = replace(program, autocast=None) if wide else program
        text = "\n".join([source.function(program), *source.call(program, is_compiled=False)])
        names = source.namespace(_CPU) | {"noise": noise}
        with cpu.reference_work(), cpu.default_dtype(torch.float64 if wide else torch.float32):
            exec(source.in_float64(text) if wide else text, names)
            return observe(names, [o for o in self.observables if o.precision or not noise])


class _Noise:
    """Moves float64 tensors by as much as rounding in a narrower type can.

    That is one rounding, and the sqrt(n) roundings of the accumulator that a sum of n terms has.
    """

    def __init__(self, direction: str, seed: int, gradient_precision: DType) -> None:
        self._direction = direction
        self._generator = torch.Generator().manual_seed(seed)
        self._gradient_precision = gradient_precision

    def operand(self, x: torch.Tensor, precision: str) -> torch.Tensor:
        if not x.is_floating_point():
            return x
        moved = x + self._error(x, DTYPES[precision])
        self.gradient(moved)
        return moved

    def result(self, x: torch.Tensor, precision: str, least: int) -> None:
        """Move a tensor in place. A function's error may be relative to `least`, as in 1 + erf."""
        x.data.add_(self._error(x, DTYPES[precision], least))

    def gradient(self, x: torch.Tensor) -> None:
        if x.requires_grad:
            x.register_hook(
                lambda g: g if g is None else g + self._error(g, self._gradient_precision)
            )

    def _error(self, x: torch.Tensor, precision: DType, least: int = 0) -> torch.Tensor:
        x = x.detach()
        accumulated = tolerances.perturbation_of(precision.accumulator) * math.sqrt(x.numel())
        size = precision.eps * x.abs() + accumulated * x.abs().clamp(min=least)
        size += precision.smallest_normal * precision.eps
        if self._direction == "random":
            return size * (torch.randint(2, x.shape, generator=self._generator) * 2 - 1)
        return size * {"up": 1, "down": -1}.get(self._direction, x.sign())


def _values(program: Program, analysis: Analysis) -> Iterator[Observable]:
    def precision(name: str) -> DType | None:
        storage = analysis.storage(name)
        return None if storage.is_exact else storage.precision

    for name in program.results:
        yield Observable(name, f"the result {name}", precision(name))
    coarsest = analysis.gradient_precision
    for x in program.inputs:
        if x.requires_grad:
            yield Observable(f"{x.name}_grad", f"the gradient for {x.name}", coarsest)
        for name in dict.fromkeys((x.name, x.memory)):
            yield Observable(name, f"the input {name}, after the call,", precision(x.name))


def _aliasing(program: Program, analysis: Analysis) -> Iterator[Observable]:
    if program.autocast:  # the device decides which casts copy
        return
    memories: Mapping[str, str] = {x.name: x.memory for x in program.inputs}
    tensors = [n for n in (*program.results, *memories) if not analysis.storage(n).may_be_shared]
    for position, a in enumerate(tensors):
        for b in tensors[position + 1 :] if a in program.results else ():
            expression = f"shares_memory({a}, {memories.get(b, b)})"
            yield Observable(expression, f"{a} and {b}", is_aliasing=True)
