"""Describes one call of an operator as data, to be given other layouts, compiled or printed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from conformance.numerics.dtypes import FLOATS, DType
from conformance.numerics.nested import leaves
from conformance.numerics.operand import DynamicScalar, Operand

Function = Callable[..., Any]


class DevicePlaceholder:
    """Stands for the device under test, as an argument."""

    def __repr__(self) -> str:
        return "device"


DEVICE = DevicePlaceholder()


@dataclass(frozen=True, eq=False)
class Operator:
    """A torch function and its reference. Calling it with Operands builds a Sample.

    The reference takes the same arguments. It gives the tensors returned and then those written,
    each as an Approx or an Expected, or one PerConvention around them all.
    """

    name: str  # in OpInfo's spelling
    function: Function
    reference: Function
    dtypes: tuple[DType, ...] = FLOATS
    in_place: Function | None = None
    takes_out: bool = False
    writes: tuple[int | str, ...] = ()  # the arguments that it changes, by position or name
    returns: bool = True  # whether the return value is judged
    returns_list: bool = False  # whether it returns a list even of one tensor
    traced: Callable[[Sample], Sample] = lambda sample: sample  # adapts a sample to torch.compile
    # Takes the result and the call's arguments, and gives the tensors to judge in its place.
    canonical_form: Function | None = None
    needs: tuple[str, ...] = ()  # the capabilities that `function` itself uses
    program: str = ""  # the text of `function`, if that is a generated program around the operator
    # For a custom operator: the same in plain PyTorch, which the CPU runs in place of `function`.
    formula: Function | None = None
    # If given, returns a script's expression for `function`, and the lines that it needs.
    spelling: Callable[[], tuple[str, list[str]]] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Sample:
        return Sample(self, args, kwargs)


@dataclass(frozen=True)
class Enlargement:
    """Describes how a small sample is enlarged to just over 2**bits elements.

    Each tensor whose first axis has length 2 * period is enlarged: its first period is repeated
    many times, and its second comes last.
    """

    bits: int
    period: int
    far: tuple[int, ...] = ()  # the positions of the operands that hold indices into that axis
    gain: int = 0  # what each further period adds to the result
    copies: int = 2  # how many copies of the largest tensor the CPU's kernel may make


@dataclass(frozen=True, eq=False)
class Sample:
    """One call of an operator, with Operands in place of tensors, like OpInfo's SampleInput."""

    op: Operator
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # If given, the gradients are judged in place of the outputs. This is the gradient of output
    # number `output`, and `grad_inputs` are the positions in `operands` to differentiate by.
    grad_output: Operand | None = None
    output: int = 0
    grad_inputs: tuple[int, ...] = (0,)
    # If set, the compiled outputs are also compared with the eager ones.
    against_eager: bool = False
    # What the outputs' strides must agree with: the first operand's, or the eager outputs'.
    strides: Literal["", "input", "eager"] = ""
    # If set, a compiled output must be a view of an operand wherever the eager one is.
    keeps_views: bool = False
    # If set, a device may refuse the call where PyTorch on the CPU refuses it too.
    may_be_rejected: bool = False
    # If set, a compiled call is dropped where the device's eager call raises, or gives other dtypes
    # than the reference. PyTorch's own devices differ in which mixes of dtypes they take.
    if_eager_accepts: bool = False
    # If set, the call is beyond the shapes, layouts or dtypes that every kernel takes, so that an
    # eager call must be right or else refused.
    is_optional: bool = False
    mistake: str = ""  # if given, what makes the call invalid, so that the device is to refuse it
    enlargement: Enlargement | None = None  # if given, the call is made with huge tensors too

    def changing(self, **kwargs: Any) -> Sample:
        """Return the sample with these keyword arguments added or replaced."""
        return replace(self, kwargs={**self.kwargs, **kwargs})

    def judged_by(self, reference: Function) -> Sample:
        return replace(self, op=replace(self.op, reference=reference))

    def in_place(self) -> Sample:
        assert self.op.in_place is not None, f"{self.op.name} has no in-place form"
        op = replace(self.op, function=self.op.in_place, writes=(0,), returns=False)
        return replace(self, op=op, strides="")

    def into(self, *outs: Operand) -> Sample:
        """Return the out= variant, which writes to `outs`."""
        out = outs[0] if len(outs) == 1 else outs
        op = replace(self.op, returns=False)
        return replace(self, op=op, kwargs={**self.kwargs, "out": out}, strides="")

    def backward(self, grad_output: Operand) -> Sample:
        return replace(self, grad_output=grad_output)

    def invalid(self, mistake: str) -> Sample:
        return replace(self.judged_by(lambda *_, **__: []), mistake=mistake)

    def optional(self) -> Sample:
        return replace(self, is_optional=True)

    def beside_eager(self) -> Sample:
        return replace(self, against_eager=True)

    def for_the_cpu(self) -> Sample:
        """Return the call to make as a reference. A custom operator may have no CPU kernel."""
        formula = self.op.formula
        return replace(self, op=replace(self.op, function=formula)) if formula else self

    @property
    def needs_eager(self) -> bool:
        return self.against_eager or self.keeps_views or self.strides == "eager"

    def expectation(self) -> Any:
        """Call the reference with this sample's arguments."""
        kwargs = {name: value for name, value in self.kwargs.items() if name != "out"}
        if self.grad_output is not None:
            kwargs["grad_output"] = self.grad_output
        return self.op.reference(*self.args, **kwargs)

    @cached_property
    def inputs(self) -> list[Operand | DynamicScalar]:
        """The arguments that are not constants, in order."""
        arguments = leaves([*self.args, *self.kwargs.values()])
        return [leaf for leaf in arguments if isinstance(leaf, (Operand, DynamicScalar))]

    @cached_property
    def operands(self) -> list[Operand]:
        return [leaf for leaf in self.inputs if isinstance(leaf, Operand)]

    @cached_property
    def tensors(self) -> list[Operand]:
        """All the tensors to upload to the device: the operands, and then any grad_output."""
        return [*leaves([self.operands, self.grad_output])]

    @cached_property
    def written(self) -> list[Operand]:
        """The operands that the call writes to, including its out= arguments."""
        if not self.op.writes and "out" not in self.kwargs:
            return []
        given: dict[int | str, Any] = {**dict(enumerate(self.args)), **self.kwargs}  # type: ignore[dict-item]
        targets = leaves([given.get(key) for key in (*self.op.writes, "out")])
        return [target for target in targets if isinstance(target, Operand)]

    @property
    def step(self) -> int:
        """The index of the sample's symbolic length in the sequence of dynamic lengths."""
        return max((n.step for x in self.operands for n in x.symbolic_axes.values()), default=0)

    def substituted(self, substitute: Callable[[Any], Any]) -> Sample:
        """Return the sample with each of its `inputs` passed through `substitute`, in order."""
        return self.mapped(
            lambda x: substitute(x) if isinstance(x, (Operand, DynamicScalar)) else x
        )

    def replacing(self, operands: Mapping[Operand, Operand]) -> Sample:
        return self.substituted(lambda x: operands.get(x, x))

    def mapped(self, change: Callable[[Any], Any]) -> Sample:
        """Return the sample with `change` applied to every argument, including those in lists."""
        args, kwargs = self.arguments(change)
        return replace(self, args=args, kwargs=kwargs)

    def arguments(self, change: Callable[[Any], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the args and kwargs with `change` applied, in the order of a graph's inputs."""
        args = _changed(self.args, change)
        return args, {name: _changed(value, change) for name, value in self.kwargs.items()}

    def source(self, function: str, name_of: Callable[[Any], str]) -> str:
        """Return the call as Python source, with `name_of` naming each input."""
        named = self.substituted(lambda leaf: Source(name_of(leaf)))
        arguments = [*map(_literal, named.args)]
        arguments += [f"{key}={_literal(value)}" for key, value in named.kwargs.items()]
        return f"{function}({', '.join(arguments)})"


# A recursive closure would form a reference cycle, and keep a call's tensors alive until the next
# garbage collection.
def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)([_changed(item, change) for item in value])
    return change(value)


class Source(str):
    """Text that is already source code."""


def _literal(value: Any) -> str:
    if isinstance(value, Source):
        return str(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, tuple):
        items = ", ".join(map(_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, DType):
        return f"torch.{value}"
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    if isinstance(value, complex):
        return f"complex({_literal(value.real)}, {_literal(value.imag)})"
    return repr(value)
