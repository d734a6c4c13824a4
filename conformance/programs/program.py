"""A generated program as data, and the edits that make another program from it."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from conformance.numerics.dtypes import DTYPES, DType
from conformance.numerics.layouts import DENSE, Layout, Shape
from conformance.programs.step import Step

# Inputs are x0, x1... and results t0, t1... In a joined program, each has a prefix such as p3_.
VARIABLE = re.compile(r"\b(?:p\d+_)?[xt]\d+\b")
_GROWTH = 2  # of a symbolic length in the second call; an even length stays even
_SYMBOLS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow",
    ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.MatMult: "matmul",
    ast.BitAnd: "bitwise_and", ast.BitXor: "bitwise_xor", ast.Invert: "bitwise_not",
    ast.LShift: "bitwise_left_shift", ast.RShift: "bitwise_right_shift",
    ast.Gt: "gt", ast.GtE: "ge", ast.Lt: "lt", ast.LtE: "le", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip


class Values(Enum):
    """Says which values an input holds."""

    SMALL = auto()  # from -4 to 4
    POSITIVE = auto()  # from 1 to 4
    SPECIAL = auto()  # small ones, NaN and the infinities
    MASK = auto()
    TOKENS = auto()  # from 0 to 63
    INDEX = auto()  # below the input's own length, with repeats
    PERMUTATION = auto()


@dataclass(frozen=True)
class Input:
    """An input tensor. Its values follow from its seed and its shape."""

    name: str
    dtype: DType
    shape: Shape
    seed: int
    values: Values = Values.SMALL
    layout: Layout = DENSE
    requires_grad: bool = False
    symbolic_axes: tuple[int, ...] = ()

    @property
    def memory(self) -> str:
        """The name of the tensor that the input is a view of, or else its own."""
        return self.name if self.layout is DENSE else f"{self.name}_memory"

    def grown(self) -> Input:
        shape = (n + _GROWTH * (axis in self.symbolic_axes) for axis, n in enumerate(self.shape))
        return replace(self, shape=tuple(shape))


@dataclass(frozen=True)
class Line:
    """A step whose holes are filled. `name` is its result's, and tells it from other lines."""

    name: str
    step: Step
    text: str

    def __str__(self) -> str:
        return f"{self.name} = {self.text}" if self.step.has_result else self.text

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """The variables that it uses. A write goes to the first."""
        return tuple(dict.fromkeys(VARIABLE.findall(self.text)))

    @cached_property
    def operators(self) -> tuple[str, ...]:
        """The names of the functions and methods that it calls, and of its Python operators."""
        nodes = reversed([*ast.walk(ast.parse(self.text))])
        return tuple(dict.fromkeys(filter(None, map(_operator_of, nodes))))

    @property
    def casts(self) -> list[DType]:
        """The dtypes that it names, which may be those of no variable."""
        return [dtype for dtype in DTYPES.values() if f"torch.{dtype})" in self.text]

    def renamed(self, names: Mapping[str, str]) -> Line:
        text = VARIABLE.sub(lambda found: names.get(found[0], found[0]), self.text)
        return Line(names.get(self.name, self.name), self.step, text)


@dataclass(frozen=True)
class Program:
    """A function of a few lines, with the inputs to call it on."""

    inputs: tuple[Input, ...] = ()
    lines: tuple[Line, ...] = ()
    results: tuple[str, ...] = ()
    is_training: bool = False  # whether its backward pass runs too
    autocast: DType | None = None

    @property
    def operators(self) -> list[str]:
        return [*dict.fromkeys(name for line in self.lines for name in line.operators)]

    @property
    def lengths(self) -> list[int]:
        """The lengths above 1 that its inputs have, longest first."""
        return sorted({n for x in self.inputs for n in x.shape if n > 1}, reverse=True)

    @property
    def calls(self) -> list[Program]:
        """The program at the sizes of each call. One with symbolic sizes is called twice."""
        if not any(x.symbolic_axes for x in self.inputs):
            return [self]
        return [self, replace(self, inputs=tuple(x.grown() for x in self.inputs))]

    def with_inputs(self, **changes: object) -> Program:
        return replace(self, inputs=tuple(replace(x, **changes) for x in self.inputs))  # type: ignore[arg-type]

    def with_symbolic(self, lengths: Sequence[int]) -> Program:
        """Make every axis of one of these lengths symbolic."""
        inputs = (
            replace(x, symbolic_axes=tuple(axis for axis, n in enumerate(x.shape) if n in lengths))
            for x in self.inputs
        )
        return replace(self, inputs=tuple(inputs))

    def resized(self, old: int, new: int) -> Program:
        """Give every axis of the length `old` the length `new`."""
        inputs = (
            replace(x, shape=tuple(new if n == old else n for n in x.shape)) for x in self.inputs
        )
        return replace(self, inputs=tuple(inputs))

    def without(self, line: Line, stand_in: str = "") -> Program:
        """Remove a line. Whatever used its result uses the variable `stand_in` instead."""
        names = {line.name: stand_in} if stand_in else {}
        lines = tuple(each.renamed(names) for each in self.lines if each.name != line.name)
        made = {each.name for each in lines}
        results = dict.fromkeys(names.get(name, name) for name in self.results)
        return replace(self, lines=lines, results=tuple(n for n in results if n in made)).pruned()

    def pruned(self) -> Program:
        """Remove the lines and the inputs that nothing uses."""
        used, lines = set(self.results), []
        for line in reversed(self.lines):
            if line.name in used or not line.step.has_result:
                used.update(line.operands)
                lines.append(line)
        inputs = tuple(x for x in self.inputs if x.name in used)
        return replace(self, inputs=inputs, lines=tuple(reversed(lines)))

    def prefixed(self, prefix: str) -> Program:
        names = [*(x.name for x in self.inputs), *(line.name for line in self.lines)]
        return self.renamed({name: prefix + name for name in names})

    def renamed(self, names: Mapping[str, str]) -> Program:
        return replace(
            self,
            inputs=tuple(replace(x, name=names[x.name]) for x in self.inputs),
            lines=tuple(line.renamed(names) for line in self.lines),
            results=tuple(names[name] for name in self.results),
        )


def joined(programs: Sequence[Program]) -> Program:
    """Make one program of several, whose variables must have different names."""
    return replace(
        programs[0],
        inputs=tuple(x for each in programs for x in each.inputs),
        lines=tuple(line for each in programs for line in each.lines),
        results=tuple(name for each in programs for name in each.results),
    )


def _operator_of(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        return str(getattr(node.func, "attr", None) or getattr(node.func, "id", ""))
    if isinstance(node, ast.Subscript) and VARIABLE.fullmatch(ast.unparse(node.value)):
        return "__setitem__" if isinstance(node.ctx, ast.Store) else "__getitem__"
    return _SYMBOLS.get(type(node), "")
