"""Fills the holes in a step's template.

A hole with bars, such as `{sum|amax}`, is a choice. Any other is a Python expression over the
attributes of `Holes`. Equal expressions in one template get the same filling.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import torch

from conformance.devices.transfer import dtype_name
from conformance.numerics.dtypes import BOOL, DTYPES, FLOAT32, INT32, INT64, DType
from conformance.numerics.layouts import DENSE, EXPANDED, STRIDED, Shape
from conformance.programs.analysis import Analysis
from conformance.programs.program import Input, Values
from conformance.programs.state import InvalidProgramError

HOLE = re.compile(r"\{([^{}]+)\}")
_LENGTHS = (2, 3, 4, 8, 1, 17)
_SHORT = 40  # Triton is very slow to compile a longer sort
_DATA = (Values.SMALL, Values.SPECIAL)
_LAYOUTS = [layout for layout in STRIDED if layout is not EXPANDED]


class Inputs:
    """Adds inputs to a program that is being generated."""

    def __init__(self, dice: random.Random, analysis: Analysis) -> None:
        self.analysis = analysis
        self.by_role: dict[str, str] = {}
        self._dice = dice

    def add(
        self, shape: Shape, dtype: DType, values: Values = Values.SMALL, learns: bool = True
    ) -> str:
        """Add an input, now and then a strided one, and return its name."""
        dice, program = self._dice, self.analysis.program
        layouts = [each for each in _LAYOUTS if each.min_dims <= len(shape)]
        is_strided = layouts and values in _DATA and dice.random() < 0.2
        number = len(program.inputs)
        # The first input always needs a gradient. Another may not, and can then be written to.
        learns = learns and (number == 0 or dice.random() < 0.8)
        x = Input(
            f"x{number}",
            dtype,
            tuple(shape),
            seed=dice.randrange(1000),
            values=values,
            layout=dice.choice(layouts) if is_strided else DENSE,
            requires_grad=program.is_training and dtype.is_float and learns,
        )
        self.analysis.add_input(x)
        return x.name


class Holes:
    """Offers the fillings for one line, whose main operand is the variable `subject`.

    With `reuses`, other operands are often variables that the program already has.
    """

    INT64 = INT64

    def __init__(self, dice: random.Random, inputs: Inputs, subject: str, reuses: bool) -> None:
        self._dice = dice
        self._inputs = inputs
        self._analysis = inputs.analysis
        self._subject = subject
        self._reuses = reuses

    def fill(self, template: str, choose: Callable[[list[str]], str]) -> str:
        """Fill every hole, with `choose` making the choices. It may raise InvalidProgramError."""

        @cache
        def evaluated(expression: str) -> str:
            try:
                value = eval(expression, {}, self)  # type: ignore[arg-type]
            except (IndexError, RuntimeError, ValueError) as error:
                raise InvalidProgramError(f"the operand has too few axes: {error}") from error
            return {"a": self._subject, "first": "x0"}.get(expression) or str(value)

        def filling(hole: re.Match[str]) -> str:
            return choose(hole[1].split("|")) if "|" in hole[1] else evaluated(hole[1])

        return HOLE.sub(filling, template)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    @property
    def a(self) -> torch.Tensor:
        """The main operand."""
        return self._analysis.tensor(self._subject)

    @property
    def first(self) -> torch.Tensor:
        """The program's first input."""
        return self._analysis.tensor("x0")

    @property
    def b(self) -> str:
        """A tensor that broadcasts to the shape of `a`, sometimes of another dtype."""
        dice, shape = self._dice, self.a.shape
        if found := self._existing(lambda t: t.dtype is not torch.bool and _broadcasts(t, shape)):
            return found
        kept = shape[dice.choice((0, 0, 0, 1, len(shape))) :]
        dtype = dice.choice((self._dtype,) * 6 + (FLOAT32, INT32))
        return self._inputs.add(tuple(n if dice.random() < 0.8 else 1 for n in kept), dtype)

    @property
    def same(self) -> str:
        """A tensor of the shape and the dtype of `a`."""
        return self._existing(self._is_like_a) or self.like(self.a)

    @property
    def origin(self) -> str:
        """An earlier variable of the shape and the dtype of `a`, by preference an input."""
        names = self._matching(self._is_like_a)
        inputs = [name for name in names if name.startswith("x")]
        return self._dice.choice(inputs[:1] * 3 + names)

    @property
    def mask(self) -> str:
        """A bool tensor that broadcasts to the shape of `a`."""
        found = self._existing(lambda t: t.dtype is torch.bool and _broadcasts(t, self.a.shape))
        return found or self._inputs.add(self.a.shape, BOOL, Values.MASK)

    @cached_property
    def d(self) -> int:
        """An axis of `a`, or 0 if it has none."""
        return self._dice.randrange(max(self.a.ndim, 1))

    @cached_property
    def e(self) -> int:
        """An axis of `a` other than `d`."""
        return self._dice.choice([axis for axis in range(self.a.ndim) if axis != self.d])

    @property
    def short_d(self) -> int:
        """A short axis of `a`."""
        return self._dice.choice([axis for axis, n in enumerate(self.a.shape) if n <= _SHORT])

    @property
    def order(self) -> list[int]:
        """The axes of `a` in some order."""
        return self._dice.sample(range(self.a.ndim), self.a.ndim)

    @cached_property
    def n(self) -> int:
        """A short length."""
        return self._dice.choice(_LENGTHS)

    @property
    def index(self) -> str:
        """As many indices into the axis `d` as it is long, with repeats."""
        return self.index_of(self.d)

    @property
    def permutation(self) -> str:
        """Each index into the axis `d` once."""
        return self.permutation_of(self.d)

    def index_of(self, axis: int) -> str:
        return self._inputs.add((self.a.shape[axis],), INT64, Values.INDEX)

    def permutation_of(self, axis: int) -> str:
        return self._inputs.add((self.a.shape[axis],), INT64, Values.PERMUTATION)

    def new(self, *shape: int, dtype: DType | None = None) -> str:
        """Add an input, by default of the dtype of `a`."""
        return self._inputs.add(shape, dtype or self._dtype)

    def like(self, tensor: torch.Tensor) -> str:
        return self.new(*tensor.shape)

    def tokens(self, *shape: int) -> str:
        """Add an input of indices below 64."""
        return self._inputs.add(shape, INT64, Values.TOKENS)

    def fields(self, count: int) -> str:
        """Return the input that has so many tokens for each row of the first input."""
        if "fields" not in self._inputs.by_role:
            self._inputs.by_role["fields"] = self.tokens(*self.first.shape[:-1], count)
        return self._inputs.by_role["fields"]

    def statistic(self, length: int) -> str:
        """Add a positive input that needs no gradient, such as a running variance."""
        return self._inputs.add((length,), self._dtype, Values.POSITIVE, learns=False)

    def state(self, role: str) -> str:
        """Return the positive input for that role, which has the shape of the first input."""
        if role not in self._inputs.by_role:
            name = self._inputs.add(self.first.shape, self._dtype, Values.POSITIVE)
            self._inputs.by_role[role] = name
        return self._inputs.by_role[role]

    @property
    def _dtype(self) -> DType:
        is_float32 = self._analysis.program.autocast and self.a.is_floating_point()
        return FLOAT32 if is_float32 else DTYPES[dtype_name(self.a)]

    def _is_like_a(self, tensor: torch.Tensor) -> bool:
        return (tensor.shape, tensor.dtype) == (self.a.shape, self.a.dtype)

    def _matching(self, suits: Callable[[torch.Tensor], bool]) -> list[str]:
        names = (name for name in self._analysis.variables if name != self._subject)
        return [name for name in names if suits(self._analysis.tensor(name))]

    def _existing(self, suits: Callable[[torch.Tensor], bool]) -> str:
        names = self._matching(suits) if self._reuses and self._dice.random() < 0.7 else []
        return self._dice.choice(names) if names else ""


def _broadcasts(tensor: torch.Tensor, shape: Shape) -> bool:
    pairs = zip(reversed(tensor.shape), reversed(shape), strict=False)
    return tensor.ndim <= len(shape) and all(n in (1, wanted) for n, wanted in pairs)
