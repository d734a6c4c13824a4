"""Runs programs on the device, through some or all of the compiler, and finds what is wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from conformance.devices import graph, torch_private
from conformance.devices.call import DeviceError, Output, on_device
from conformance.devices.device import Device
from conformance.model import Stage
from conformance.numerics.expected import Comparison, Expected
from conformance.programs import source
from conformance.programs.program import Program, joined
from conformance.programs.reference import Observable, Reference, observe

# PyTorch's own compile backends that stop after a stage.
DEBUGGING_BACKENDS = {Stage.DYNAMO: "eager", Stage.AOT_AUTOGRAD: "aot_eager"}


@dataclass(frozen=True)
class Mismatch:
    """The first observable that a program got wrong."""

    call: int
    observable: Observable
    got: Output
    expected: Expected
    wrong_form: str = ""  # describes a wrong dtype, shape or device
    worst: Comparison | None = None  # or else, the worst element

    @property
    def kind(self) -> str:
        """The kind of its symptom."""
        return "form" if self.wrong_form else "view" if self.observable.is_aliasing else "value"


@dataclass(frozen=True)
class Crash:
    """The program ended its process."""


Fault = Mismatch | DeviceError | Crash


def is_alike(fault: Fault | None, other: Fault) -> bool:
    """Return whether both are crashes, one kind of mismatch, or one exception but for numbers."""
    if isinstance(fault, DeviceError) and isinstance(other, DeviceError):
        return _gist(fault) == _gist(other)
    if isinstance(fault, Mismatch) and isinstance(other, Mismatch):
        return fault.kind == other.kind
    return isinstance(fault, Crash) and isinstance(other, Crash)


def _gist(error: DeviceError) -> str:
    line = f"{error.symptom().detail} {error.compiler_message}"
    return re.sub(r"\w*\d\w*", "", line)[:80]


class Trials:
    """Runs programs on one device. `heartbeat` is called before each compilation."""

    def __init__(self, device: Device, heartbeat: Callable[[], None]) -> None:
        self.device = device
        self._heartbeat = heartbeat

    def fault(self, program: Program, stage: Stage = Stage.BACKEND) -> Fault | None:
        try:
            return self.together([program], stage)[0]
        except DeviceError as error:
            if error.out_of_memory or torch_private.missing_tool(error):
                raise
            return error

    def together(
        self, programs: Sequence[Program], stage: Stage = Stage.BACKEND
    ) -> list[Mismatch | None]:
        """Run the programs as one function, and judge each. Raise a DeviceError if it raises."""
        self._heartbeat()
        members = apart(programs)
        whole = joined(members)
        definitions = self._definitions(whole, stage)
        found: list[Mismatch | None] = [None] * len(members)
        for number, call in enumerate(whole.calls):
            names = self._called(call, definitions, stage)
            # The device decides in which dtype autocast runs each operator.
            eager = self._called(call, definitions, Stage.EAGER) if whole.autocast else None
            for n, member in enumerate(members):
                mismatches = self._mismatches(member.calls[-1] if number else member, names, eager)
                found[n] = found[n] or next((Mismatch(number, *m) for m in mismatches), None)
        return found

    def _definitions(self, program: Program, stage: Stage) -> dict[str, Any]:
        names = source.namespace(self.device.torch_device)
        if stage is not Stage.EAGER:
            names |= torch_private.control_flow()
        names = graph.defined(source.function(program), names)
        if stage is not Stage.EAGER:
            dynamic = None if program.calls[1:] else False  # None leaves unmarked sizes static
            with on_device():
                torch.compiler.reset()
                backend = DEBUGGING_BACKENDS.get(stage)
                names["compiled"] = graph.compiled(names["program"], self.device, dynamic, backend)
        return names

    def _called(self, program: Program, names: dict[str, Any], stage: Stage) -> dict[str, Any]:
        names = dict(names)
        has_loop = {"scan", "while_loop"}.intersection(program.operators)
        with torch_private.capturing_scalars() if has_loop else nullcontext(), on_device():
            exec("\n".join(source.call(program, stage is not Stage.EAGER)), names)
            self.device.adapter.synchronize()
        return names

    def _mismatches(
        self, program: Program, names: dict[str, Any], eager: dict[str, Any] | None
    ) -> Iterator[tuple[Observable, Output, Expected, str, Comparison | None]]:
        reference = Reference(program)
        with on_device():
            outputs = observe(names, reference.observables)
            in_eager = observe(eager, reference.observables) if eager else {}
        for observable in reference.observables:
            got, model = outputs[observable.expression], in_eager.get(observable.expression)
            expected = reference.expected(observable, model.dtype if model else "")
            place = "cpu" if observable.is_aliasing else self.device.torch_device.type
            if wrong_form := got.wrong_form(expected, place):
                yield observable, got, expected.final, wrong_form, None
            elif (worst := expected.compare(got.values)).wrong:
                yield observable, got, expected.final, "", worst


def apart(programs: Sequence[Program]) -> list[Program]:
    """Give the variables of several programs different names."""
    return [p.prefixed(f"p{n}_") for n, p in enumerate(programs)] if programs[1:] else [*programs]
