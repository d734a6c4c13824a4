"""Proposes simpler versions of a program. Unless its name says so, none need be valid."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from conformance.numerics.layouts import DENSE
from conformance.programs.analysis import analysis_of, is_valid
from conformance.programs.program import VARIABLE, Input, Line, Program, Values


def plainer(program: Program) -> Iterator[Program]:
    """Yield the program without symbolic sizes, backward pass, autocast or strided inputs."""
    yield from (call.with_symbolic(()) for call in program.calls)
    yield replace(program.with_inputs(requires_grad=False), is_training=False)
    yield replace(program, autocast=None)
    yield program.with_inputs(layout=DENSE)


def with_one_result(program: Program, first_try: str) -> Iterator[Program]:
    for name in sorted(program.results, key=lambda name: name != first_try):
        yield replace(program, results=(name,)).pruned()


def with_results_in(program: Program, expression: str) -> Program:
    """Keep only the results that the expression names, if it names any."""
    named = tuple(name for name in program.results if name in VARIABLE.findall(expression))
    return replace(program, results=named).pruned() if named else program


def without_a_result(program: Program) -> Iterator[Program]:
    for name in program.results:
        yield replace(program, results=tuple(n for n in program.results if n != name)).pruned()


def without_line(program: Program, line: Line) -> Iterator[Program]:
    """Yield the program with a new input in place of the line's result, or one of its operands."""
    if not line.step.has_result:
        yield program.without(line)
        return
    variable = analysis_of(program).variables[line.name]
    prefix, _, number = line.name.rpartition("t")
    stand_in = Input(
        f"{prefix}x{1000 + int(number)}",
        variable.dtype,
        variable.shape,
        seed=int(number),
        values=Values.MASK if variable.dtype.name == "bool" else Values.SMALL,
        requires_grad=program.is_training and variable.dtype.is_float,
    )
    if any(line.name in each.operands for each in program.lines):
        yield replace(program, inputs=(*program.inputs, stand_in)).without(line, stand_in.name)
    for operand in line.operands[:2]:
        yield program.without(line, operand)


def simpler(program: Program) -> Iterator[Program]:
    """Yield each program that is one edit simpler, with the same sizes."""
    yield from plainer(program)
    yield from without_a_result(program)
    for line in program.lines:
        yield from without_line(program, line)


def stripped(program: Program, holds: Callable[[Program], bool]) -> Program:
    """Take lines and results from a valid program, for as long as it is valid and `holds`."""
    while part := next(filter(is_valid, filter(holds, _connected_parts(program))), None):
        program = part
    return program


def _connected_parts(program: Program) -> Iterator[Program]:
    """Yield the program without a line or a result, with no line cut off from an earlier one."""
    inputs = {x.name for x in program.inputs}
    touched: set[str] = set()
    for line in program.lines:
        for part in without_line(program, line):
            has_a_new_input = any(x.name not in inputs for x in part.inputs)
            if not has_a_new_input or touched.isdisjoint(line.operands):
                yield part
        touched.update([line.name] if line.step.has_result else line.operands[:1])
    yield from without_a_result(program)


def valid_without(program: Program, name: str) -> Program | None:
    """Return a valid program that lacks the line of that name, if there is one."""
    lines = (line for line in program.lines if line.name == name)
    proposals = (each for line in lines for each in without_line(program, line))
    return next(filter(is_valid, proposals), None)


def valid_without_one(program: Program, names: Sequence[str]) -> Program | None:
    """Return a valid program that lacks one of these lines, the later the better."""
    return next(filter(None, (valid_without(program, name) for name in reversed(names))), None)


def leading_to(program: Program, name: str) -> Program:
    """Return the lines before the named one, with what that line uses as the results."""
    place = [line.name for line in program.lines].index(name)
    lines, used = program.lines[:place], program.lines[place].operands
    results = tuple(line.name for line in lines if line.name in used)
    return replace(program, lines=lines, results=results).pruned()


def smaller(program: Program, length: int) -> Iterator[Program]:
    """Yield the program with something shorter in place of one length."""
    for shorter in dict.fromkeys((2, 3, length // 8, length // 2)):
        if 1 < shorter < length:
            yield program.resized(length, shorter)


def renumbered(program: Program) -> Program:
    """Number the inputs and the lines from 0."""
    names = {x.name: f"x{n}" for n, x in enumerate(program.inputs)}
    return program.renamed(names | {line.name: f"t{n}" for n, line in enumerate(program.lines)})
