"""The lines of a script that build the inputs and make the calls."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from conformance.devices import torch_private
from conformance.model import Mode
from conformance.numerics.layouts import DENSE
from conformance.numerics.operand import DynamicScalar, Operand
from conformance.repro import functions, literals
from conformance.samples.sample import Sample


class _Result:
    """Prints as the variable `result` when it is an argument of a call."""

    def __repr__(self) -> str:
        return "result"


class Statements:
    """Writes the lines for one sample, which leave its outputs in the variable `result`.

    The names of its inputs begin with `prefix`.
    """

    def __init__(self, sample: Sample, prefix: str = "") -> None:
        self.sample = sample
        self._prefix = prefix
        self.function, self.definitions = functions.spelled(sample.op)
        judges_the_result = sample.op.returns and sample.grad_output is None
        self.canonical_form = sample.op.canonical_form if judges_the_result else None
        if self.canonical_form:
            self.definitions += functions.definitions(self.canonical_form)

    def name(self, x: Operand | DynamicScalar) -> str:
        if isinstance(x, DynamicScalar):
            return f"{self._prefix}scalar{self._scalars.index(x) or ''}"
        if x is self.sample.grad_output:
            return f"{self._prefix}grad_output"
        return f"{self._prefix}x{self._tensors.index(x) if self._tensors[1:] else ''}"

    def memory(self, x: Operand) -> str:
        """Return the name of x's base tensor, which is x's own name if it is no view."""
        return self.name(x) if x.layout is DENSE else f"{self.name(x)}_memory"

    def outputs(self, count: int) -> list[str]:
        """Return an expression for each of the `count` tensors that are judged."""
        written = [self.name(x) for x in self.sample.written]
        returned = count - len(written)
        is_list = self.canonical_form or (
            self.sample.op.returns_list and self.sample.grad_output is None
        )
        if returned == 1 and not is_list:
            return ["result", *written]
        return [*(f"result[{position}]" for position in range(returned)), *written]

    def fetched(self, count: int) -> list[str]:
        """Return `outputs`, copied to the CPU.

        A view that the call wrote to is read through its base tensor, as the suite does.
        """
        written = [
            f"{self.memory(x)}.cpu(){x.layout.source(x.values.shape)}" for x in self.sample.written
        ]
        returned = self.outputs(count)[: count - len(written)]
        return [*(f"{name}.cpu()" for name in returned), *written]

    @property
    def has_dynamic_scalars(self) -> bool:
        return bool(self._scalars)

    @property
    def expression(self) -> str:
        return self.sample.source(self.function, self.name)

    @property
    def parameters(self) -> str:
        return ", ".join([*map(self.name, self._tensors), *map(self.name, self._scalars)])

    def inputs(self) -> Iterable[str]:
        for x in self._tensors:
            yield from _placed(self.name(x), x)
            for axis in x.symbolic_axes:
                yield f"{torch_private.MARK_SYMBOLIC}({self.name(x)}, {axis})"
        yield from (f"{self.name(x)} = {literals.number(float(x))}" for x in self._scalars)
        if self.sample.grad_output is not None:
            yield from (f"{name}.requires_grad_()" for name in self.grad_inputs)
            yield from _placed(self.name(self.sample.grad_output), self.sample.grad_output)

    def call(self, compiled: bool) -> Iterable[str]:
        made = f"compiled({self.parameters})" if compiled else self.expression
        yield _wrapped(f"result = {made}" if self.sample.op.returns else made)
        yield from self._judged()

    def _judged(self) -> Iterator[str]:
        """Yield the lines that turn `result` into its gradients or its canonical form, if any."""
        if self.sample.grad_output is not None:
            yield f"result = result if torch.is_tensor(result) else result[{self.sample.output}]"
            target = "result" if len(self.grad_inputs) > 1 else "(result,)"
            arguments = f"result, [{', '.join(self.grad_inputs)}], grad_output"
            yield f"{target} = torch.autograd.grad({arguments}, materialize_grads=True)"
        elif self.canonical_form:
            canonical_call = replace(self.sample, args=(_Result(), *self.sample.args))
            yield _wrapped(
                f"result = {canonical_call.source(self.canonical_form.__name__, self.name)}"
            )

    @property
    def grad_inputs(self) -> list[str]:
        return [self.name(self.sample.operands[number]) for number in self.sample.grad_inputs]

    @cached_property
    def _tensors(self) -> list[Operand]:
        return list(dict.fromkeys(self.sample.operands))

    @cached_property
    def _scalars(self) -> list[DynamicScalar]:
        return [x for x in self.sample.inputs if isinstance(x, DynamicScalar)]


def compilation(call: Statements, mode: Mode, arguments: Sequence[str]) -> tuple[str, str]:
    """Return the source of the function, and of the line that compiles it as `Graph` does."""
    if not mode.has_symbolic_sizes or call.has_dynamic_scalars:
        arguments = [*arguments, f"dynamic={mode.has_symbolic_sizes}"]
    return (
        f"def function({call.parameters}):\n{_wrapped(f'    return {call.expression}')}",
        f"compiled = torch.compile(function, {', '.join(arguments)})",
    )


def _wrapped(call: str) -> str:
    """Wrap a long call at its spaces. That is safe because no string argument contains one."""
    indent = " " * (call.index("(") + 1)
    return textwrap.fill(call, 100, subsequent_indent=indent, break_on_hyphens=False)


def _placed(name: str, x: Operand) -> Iterator[str]:
    """Yield the lines that build the operand on the device, in its layout."""
    memory = name if x.layout is DENSE else f"{name}_memory"
    yield from _uploaded(memory, x)
    if x.layout is not DENSE:
        yield f"{name} = {memory}{x.layout.source(x.values.shape)}  # {x.layout.name}"


def _uploaded(name: str, x: Operand) -> list[str]:
    """Return lines that build x's base on the CPU and copy it, so no other device kernel runs."""
    *lines, last = literals.tensor(name, x.base(), x.dtype)
    if last.startswith(f"{name}["):
        return [*lines, last, f"{name} = {name}.to(device)"]
    return [*lines, f"{last}.to(device)"]
