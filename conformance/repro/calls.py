"""The lines of a script that build the inputs and make the calls."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from conformance.devices import torch_private
from conformance.devices.call import geometry_of
from conformance.devices.graph import has_varying_scalars
from conformance.numerics.layouts import CONJUGATED, DENSE
from conformance.numerics.operand import Operand, Varying
from conformance.numerics.trial import Trial
from conformance.repro import functions, literals


class _Result:
    def __repr__(self) -> str:
        return "result"


class Statements:
    """For one trial, whose call leaves `result`."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.function, self.definitions = functions.spelled(trial.op)
        judges_the_result = trial.op.returns and trial.cotangent is None
        self.digest = trial.op.digest if judges_the_result else None
        if self.digest:
            self.definitions += functions.definitions(self.digest)

    def name(self, x: Operand | Varying) -> str:
        if isinstance(x, Varying):
            return f"scalar{self._scalars.index(x) or ''}"
        if x is self.trial.cotangent:
            return "upstream"
        return f"x{self._tensors.index(x)}" if len(self._tensors) > 1 else "x"

    def memory(self, x: Operand) -> str:
        """The name of the tensor that x is a view of, or else of x."""
        return self.name(x) if x.layout is DENSE else f"{self.name(x)}_memory"

    def outputs(self, count: int) -> list[str]:
        """An expression for each tensor that the reference gives."""
        written = [self.name(x) for x in self.trial.written]
        returned = count - len(written)
        is_list = self.digest or ("foreach" in self.trial.op.name and self.trial.cotangent is None)
        if returned == 1 and not is_list:
            return ["result", *written]
        return [*(f"result[{position}]" for position in range(returned)), *written]

    @property
    def expression(self) -> str:
        return self.trial.source(self.function, self.name)

    @property
    def parameters(self) -> str:
        return ", ".join([*map(self.name, self._tensors), *map(self.name, self._scalars)])

    def inputs(self) -> Iterable[str]:
        for x in self._tensors:
            yield from _placed(self.name(x), x)
            for axis in x.symbolic_axes:
                yield f"{torch_private.MARK_SYMBOLIC}({self.name(x)}, {axis})"
        yield from (f"{self.name(x)} = {literals.number(float(x))}" for x in self._scalars)
        if self.trial.cotangent is not None:
            yield from (f"{name}.requires_grad_()" for name in self._varied)
            yield from _placed(self.name(self.trial.cotangent), self.trial.cotangent)

    def call(self, compiled: bool) -> Iterable[str]:
        made = f"compiled({self.parameters})" if compiled else self.expression
        yield _wrapped(f"result = {made}" if self.trial.op.returns else made)
        if self.trial.cotangent is not None:
            yield f"result = result if torch.is_tensor(result) else result[{self.trial.output}]"
            names, target = ", ".join(self._varied), "result" if self._varied[1:] else "(result,)"
            gradients = f"torch.autograd.grad(result, [{names}], upstream, materialize_grads=True)"
            yield f"{target} = {gradients}"
        elif self.digest:
            digested = replace(self.trial, args=(_Result(), *self.trial.args))
            yield _wrapped(f"result = {digested.source(self.digest.__name__, self.name)}")

    @property
    def _varied(self) -> list[str]:
        return [self.name(self.trial.operands[number]) for number in self.trial.varied]

    @cached_property
    def _tensors(self) -> list[Operand]:
        return list(dict.fromkeys(self.trial.operands))

    @cached_property
    def _scalars(self) -> list[Varying]:
        return [x for x in self.trial.inputs if isinstance(x, Varying)]


def compilation(call: Statements, mode: str, arguments: Sequence[str]) -> tuple[str, str]:
    """The function to compile, and the line that compiles it as `Graph` does."""
    if mode == "compiled" or has_varying_scalars(call.trial):
        arguments = [*arguments, f"dynamic={mode == 'dynamic'}"]
    return (
        f"def function({call.parameters}):\n{_wrapped(f'    return {call.expression}')}",
        f"compiled = torch.compile(function, {', '.join(arguments)})",
    )


def _wrapped(call: str) -> str:
    """Broken between arguments, none of which is text with a space in it."""
    indent = " " * (call.index("(") + 1)
    return textwrap.fill(call, 100, subsequent_indent=indent, break_on_hyphens=False)


def _placed(name: str, x: Operand) -> Iterator[str]:
    memory = name if x.layout is DENSE else f"{name}_memory"
    yield from _uploaded(memory, x)
    if x.layout is CONJUGATED:
        yield f"{name} = {memory}.conj()"
    elif x.layout is not DENSE:
        view = geometry_of(x)
        geometry = f"{tuple(view.shape)}, {view.stride()}, {view.storage_offset()}"
        yield f"{name} = {memory}.as_strided({geometry})  # {x.layout.name}"


def _uploaded(name: str, x: Operand) -> list[str]:
    """Built on the host, so that the device runs no kernel but the one in question."""
    *lines, last = literals.tensor(name, x.base(), x.dtype)
    if last.startswith(f"{name}["):
        return [*lines, last, f"{name} = {name}.to(device)"]
    return [*lines, f"{last}.to(device)"]
