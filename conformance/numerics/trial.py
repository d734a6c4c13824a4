"""One call of an operator, as data: it can be laid out anew, compiled with others or printed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from conformance.numerics.dtypes import FLOATS, DType
from conformance.numerics.operand import Operand, Varying

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Operator:
    """A torch function and its reference, which takes the same arguments with Operands.

    The reference gives the tensors returned and then those written, each as an Approx or an
    Expected, or an Under around them all.
    """

    name: str  # in OpInfo's spelling
    function: Function
    reference: Function
    dtypes: tuple[DType, ...] = FLOATS
    in_place: Function | None = None
    takes_out: bool = False
    writes: tuple[int, ...] = ()  # the positional arguments that it changes
    returns: bool = True  # whether the return value is judged
    traced: Callable[[Trial], Trial] = lambda trial: trial  # adapts a trial to torch.compile

    def __call__(self, *args: Any, **kwargs: Any) -> Trial:
        return Trial(self, args, kwargs)


@dataclass(frozen=True, eq=False)
class Trial:
    op: Operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # If given, the gradient for the first argument is judged in place of the result.
    cotangent: Operand | None = None
    # If set, the compiled outputs are also held against the eager ones.
    against_eager: bool = False

    def changing(self, **kwargs: Any) -> Trial:
        return replace(self, kwargs={**self.kwargs, **kwargs})

    def judged_by(self, reference: Function) -> Trial:
        return replace(self, op=replace(self.op, reference=reference))

    def in_place(self) -> Trial:
        assert self.op.in_place is not None, f"{self.op.name} has no in-place form"
        op = replace(self.op, function=self.op.in_place, writes=(0,), returns=False)
        return replace(self, op=op)

    def into(self, *outs: Operand) -> Trial:
        out = outs[0] if len(outs) == 1 else outs
        return replace(self, op=replace(self.op, returns=False), kwargs={**self.kwargs, "out": out})

    def backward(self, cotangent: Operand) -> Trial:
        return replace(self, cotangent=cotangent)

    def beside_eager(self) -> Trial:
        return replace(self, against_eager=True)

    def expectation(self) -> Any:
        kwargs = {name: value for name, value in self.kwargs.items() if name != "out"}
        if self.cotangent is not None:
            kwargs["cotangent"] = self.cotangent
        return self.op.reference(*self.args, **kwargs)

    @cached_property
    def inputs(self) -> list[Operand | Varying]:
        """The arguments that are not constants, in order."""
        arguments = leaves([*self.args, *self.kwargs.values()])
        return [leaf for leaf in arguments if isinstance(leaf, Operand | Varying)]

    @cached_property
    def operands(self) -> list[Operand]:
        return [leaf for leaf in self.inputs if isinstance(leaf, Operand)]

    @cached_property
    def written(self) -> list[Operand]:
        targets = [*(self.args[position] for position in self.op.writes), self.kwargs.get("out")]
        return list(leaves(targets))

    @property
    def step(self) -> int:
        """The place of its symbolic length in the sequence of lengths."""
        return max((n.step for x in self.operands for n in x.symbolic_axes.values()), default=0)

    def substituted(self, substitute: Callable[[Any], Any]) -> Trial:
        """The trial with every input passed through `substitute`, in order."""

        def walk(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(walk, value))
            return substitute(value) if isinstance(value, Operand | Varying) else value

        args = walk(self.args)
        return replace(self, args=args, kwargs={k: walk(v) for k, v in self.kwargs.items()})

    def source(self, function: str, name_of: Callable[[Any], str]) -> str:
        """The call as Python source, with `name_of` naming each input."""
        named = self.substituted(lambda leaf: _Source(name_of(leaf)))
        arguments = [*map(_literal, named.args)]
        arguments += [f"{key}={_literal(value)}" for key, value in named.kwargs.items()]
        return f"{function}({', '.join(arguments)})"


class _Source(str):
    """Text that is already source code."""


def _literal(value: Any) -> str:
    if isinstance(value, _Source):
        return str(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, DType):
        return f"torch.{value}"
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    return repr(value)


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples, without the Nones."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    elif value is not None:
        yield value
