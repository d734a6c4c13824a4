"""One call of an operator, as data: it can be laid out anew, compiled with others or printed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from conformance.numerics.dtypes import FLOATS, DType
from conformance.numerics.operand import Operand, Varying

Function = Callable[..., Any]


class Here:
    """Stands for the device under test, as an argument."""

    def __repr__(self) -> str:
        return "device"


HERE = Here()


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
    writes: tuple[int | str, ...] = ()  # the arguments that it changes, by position or name
    returns: bool = True  # whether the return value is judged
    traced: Callable[[Trial], Trial] = lambda trial: trial  # adapts a trial to torch.compile
    # Takes the result and the call's arguments, and gives the tensors to judge in its place.
    digest: Function | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Trial:
        return Trial(self, args, kwargs)


@dataclass(frozen=True)
class Stretch:
    """How a small call stands for one with just over 2**bits elements.

    A tensor whose first axis has two periods is a long one: its first period is repeated, and its
    second comes last.
    """

    bits: int
    period: int
    far: tuple[int, ...] = ()  # the operands that hold positions along that axis
    gain: int = 0  # what each further period adds to the result
    copies: int = 2  # of the largest tensor, that the CPU's kernel may make


@dataclass(frozen=True, eq=False)
class Trial:
    op: Operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # If given for one of the outputs, the gradients of the varied operands are judged instead.
    cotangent: Operand | None = None
    output: int = 0
    varied: tuple[int, ...] = (0,)
    # If set, the compiled outputs are also held against the eager ones.
    against_eager: bool = False
    # What the outputs' strides must agree with: the first operand's, or the eager outputs'.
    strides: Literal["", "input", "eager"] = ""
    # If set, a device may refuse the call where PyTorch on the CPU refuses it too.
    tentative: bool = False
    stretch: Stretch | None = None  # if given, the call is made with huge tensors too

    def changing(self, **kwargs: Any) -> Trial:
        return replace(self, kwargs={**self.kwargs, **kwargs})

    def judged_by(self, reference: Function) -> Trial:
        return replace(self, op=replace(self.op, reference=reference))

    def in_place(self) -> Trial:
        assert self.op.in_place is not None, f"{self.op.name} has no in-place form"
        op = replace(self.op, function=self.op.in_place, writes=(0,), returns=False)
        return replace(self, op=op, strides="")

    def into(self, *outs: Operand) -> Trial:
        out = outs[0] if len(outs) == 1 else outs
        op = replace(self.op, returns=False)
        return replace(self, op=op, kwargs={**self.kwargs, "out": out}, strides="")

    def backward(self, cotangent: Operand) -> Trial:
        return replace(self, cotangent=cotangent)

    def beside_eager(self) -> Trial:
        return replace(self, against_eager=True)

    @property
    def needs_eager(self) -> bool:
        return self.against_eager or self.strides == "eager"

    def expectation(self) -> Any:
        kwargs = {name: value for name, value in self.kwargs.items() if name != "out"}
        if self.cotangent is not None:
            kwargs["cotangent"] = self.cotangent
        return self.op.reference(*self.args, **kwargs)

    @cached_property
    def inputs(self) -> list[Operand | Varying]:
        """The arguments that are not constants, in order."""
        arguments = leaves([*self.args, *self.kwargs.values()])
        return [leaf for leaf in arguments if isinstance(leaf, (Operand, Varying))]

    @cached_property
    def operands(self) -> list[Operand]:
        return [leaf for leaf in self.inputs if isinstance(leaf, Operand)]

    @cached_property
    def tensors(self) -> list[Operand]:
        """All that is put on the device for it: the operands, and then any cotangent."""
        return [*leaves([self.operands, self.cotangent])]

    @cached_property
    def written(self) -> list[Operand]:
        if not self.op.writes and "out" not in self.kwargs:
            return []
        given: dict[int | str, Any] = {**dict(enumerate(self.args)), **self.kwargs}  # type: ignore[dict-item]
        targets = leaves([given.get(key) for key in (*self.op.writes, "out")])
        return [target for target in targets if isinstance(target, Operand)]

    @property
    def step(self) -> int:
        """The place of its symbolic length in the sequence of lengths."""
        return max((n.step for x in self.operands for n in x.symbolic_axes.values()), default=0)

    def substituted(self, substitute: Callable[[Any], Any]) -> Trial:
        """The trial with every input passed through `substitute`, in order."""
        return self.mapped(lambda x: substitute(x) if isinstance(x, (Operand, Varying)) else x)

    def replacing(self, operands: Mapping[Operand, Operand]) -> Trial:
        return self.substituted(lambda x: operands.get(x, x))

    def mapped(self, change: Callable[[Any], Any]) -> Trial:
        """The trial with every argument changed, also those within lists."""
        args, kwargs = self.arguments(change)
        return replace(self, args=args, kwargs=kwargs)

    def arguments(self, change: Callable[[Any], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """`change` meets them in order, which is how a graph numbers its inputs."""
        args = _changed(self.args, change)
        return args, {name: _changed(value, change) for name, value in self.kwargs.items()}

    def source(self, function: str, name_of: Callable[[Any], str]) -> str:
        """The call as Python source, with `name_of` naming each input."""
        named = self.substituted(lambda leaf: _Source(name_of(leaf)))
        arguments = [*map(_literal, named.args)]
        arguments += [f"{key}={_literal(value)}" for key, value in named.kwargs.items()]
        return f"{function}({', '.join(arguments)})"


# Not a closure, which would refer to itself and so keep a call's tensors until the next collection.
def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)([_changed(item, change) for item in value])
    return change(value)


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
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    return repr(value)


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples, without the Nones."""
    for item in value if isinstance(value, (list, tuple)) else (value,):
        if isinstance(item, (list, tuple)):
            yield from leaves(item)
        elif item is not None:
            yield item
