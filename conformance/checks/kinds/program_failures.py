"""Turns the fault of a generated program into a failure, with its message and its reproducer."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conformance.devices import torch_private
from conformance.devices.call import DeviceError
from conformance.devices.device import Device
from conformance.judging.failures import CaseFailure, Failure, Raised, WrongElements
from conformance.model import Stage, Symptom
from conformance.numerics.dtypes import Array
from conformance.numerics.layouts import DENSE
from conformance.programs import runtime, source
from conformance.programs.program import Program, Values
from conformance.programs.shrink import Shrinker
from conformance.programs.trial import DEBUGGING_BACKENDS, Fault, Mismatch
from conformance.repro import backend, functions
from conformance.repro.assertions import acceptance_test, waiting_line
from conformance.repro.literals import number, subscript
from conformance.samples.sample import Operator, Sample

_LONGEST_EXCEPTION = 800
_STAGE_UNKNOWN = "the device became unusable before the stage was found"


@dataclass(frozen=True, eq=False)
class WrongProgram(CaseFailure):
    """A program gave a wrong value, dtype or shape, or tensors that wrongly share memory."""

    sample: Sample
    mismatch: Mismatch

    @property
    def elements(self) -> list[WrongElements]:
        got, expected = self.mismatch.got.values, self.mismatch.expected
        if self.mismatch.wrong_form:
            return []
        return [WrongElements(0, ~expected.accepts(got), got, expected)]

    def apart_from(self, excused: Sequence[Array]) -> Failure | None:
        return self if np.any(self.elements[0].wrong & ~excused[0]) else None


@dataclass(frozen=True, eq=False)
class RaisingProgram(Raised):
    """A program raised an exception on the device."""

    context: str
    sign: Symptom

    @property
    def message(self) -> str:
        return f"the program raised {str(self.error)[:_LONGEST_EXCEPTION]}\n{self.context}"

    @property
    def symptom(self) -> Symptom:
        return self.sign


def failure_of(shrunk: Shrinker, steps_before: int) -> Failure:
    """Describe what the shrinker holds now."""
    program, fault, stage = shrunk.program, shrunk.fault, shrunk.stage
    listing = textwrap.indent(_listing(program), "  ")
    steps = f"shrunk from {steps_before} steps to {len(program.lines)}"
    where = f"first wrong in {stage.value}" if shrunk.is_stage_known else _STAGE_UNKNOWN
    context = f"{where}; {steps}:\n{listing}"
    body = script_body(program, shrunk.device, stage, fault)
    return as_failure(program, fault, stage.value if shrunk.is_stage_known else "", context, body)


def as_failure(
    program: Program, fault: Fault, stage: str, context: str = "", body: str = ""
) -> Failure:
    """Present a fault as a failure. The known defects look at neither `context` nor `body`."""
    shown = {"manner": ", ".join(program.operators), "stage": stage, "program": body}
    sample = as_sample(program)
    if isinstance(fault, DeviceError):
        return RaisingProgram(sample, fault, context, fault.symptom().model_copy(update=shown))
    assert isinstance(fault, Mismatch)  # a crash is reported by the runner
    detail = _summary(fault).partition("\n")[0]
    symptom = Symptom(kind=fault.kind, detail=detail).model_copy(update=shown)
    return WrongProgram(sample, f"{_summary(fault)}\n{context}", symptom, fault)


def as_sample(program: Program) -> Sample:
    """Present a program as one call, which a defect's scope can select by its text."""

    def generated_program() -> None:
        """Stand for the program, which is only ever run from its source."""

    listing = _listing(program)
    op = Operator("program", generated_program, generated_program, program=listing)
    return op(listing)


def script_body(program: Program, device: Device, stage: Stage, fault: Fault | None) -> str:
    """Write the part of a reproducer that defines the program, runs it and checks the fault."""
    is_compiled = stage is not Stage.EAGER
    calls = program.calls[: fault.call + 1] if isinstance(fault, Mismatch) else program.calls
    paragraphs = [f"{source.function(program)}\n"]
    if is_compiled:
        stopping = DEBUGGING_BACKENDS.get(stage)
        arguments = [f"backend={stopping!r}"] if stopping else backend.compile_arguments(device)
        arguments += [] if program.calls[1:] else ["dynamic=False"]
        paragraphs.append(f"compiled = torch.compile(program, {', '.join(arguments)})")
    paragraphs += ["\n".join(source.call(call, is_compiled)) for call in calls]
    last = _assertion(fault) if isinstance(fault, Mismatch) else waiting_line()
    return "\n\n".join([*paragraphs, last])


def definitions_for(body: str) -> list[str]:
    """Return the imports and the functions that the body of a reproducer needs."""
    imports = torch_private.control_flow_imports() if "compiled =" in body else {}
    needed = ["import torch.nn.functional as F"] if "F." in body else []
    for name in runtime.__all__:
        if f"{name}(" in body:
            own = functions.definitions(getattr(runtime, name))
            needed += [imports[name]] if name in imports else own
    has_loop = any(name in imports and f"{name}(" in body for name in ("scan", "while_loop"))
    needed += [torch_private.CAPTURE_SCALARS] if has_loop else []
    return list(dict.fromkeys(needed))


def _assertion(mismatch: Mismatch) -> str:
    name, expected, worst = mismatch.observable.expression, mismatch.expected, mismatch.worst
    if worst is None:
        right = f"(torch.{expected.dtype}, {expected.value.shape}, device.type)"
        got = f"got = {name}.dtype, tuple({name}.shape), {name}.device.type"
        return f"{got}\nassert got == {right}, got"
    if mismatch.observable.is_aliasing:
        return f"assert {'' if worst.expected else 'not '}{name}"
    right = number(expected.dtype.round(worst.expected))
    return (
        f"got = {name}.cpu(){subscript(worst.index)}.item()  # was {number(worst.actual)}\n"
        f"print('got', got, 'and the right value is', {right})\n"
        f"assert {acceptance_test('got', expected, worst.index)}"
    )


def _summary(mismatch: Mismatch) -> str:
    what, worst = mismatch.observable.description, mismatch.worst
    if worst is None:
        return f"{what} {mismatch.wrong_form}"
    if mismatch.observable.is_aliasing:
        return f"{what} {'should share memory, and do not' if worst.expected else 'share memory'}"
    return (
        f"{what} is wrong in {worst.wrong} of {mismatch.got.values.size} elements\n"
        f"at {list(worst.index)}: expected {number(worst.expected)}, got {number(worst.actual)}; "
        f"error {worst.error:.3g} ULP, bound {worst.bound:.3g} ULP"
    )


def _listing(program: Program) -> str:
    """Write the program for a reader, after a comment on each input."""
    lines = []
    for x in program.inputs:
        shape = [f"{n}+" if axis in x.symbolic_axes else str(n) for axis, n in enumerate(x.shape)]
        facts = {
            x.layout.name: x.layout is not DENSE,
            "with NaN and infinities": x.values is Values.SPECIAL,
            "requires_grad": x.requires_grad,
        }
        further = "".join(f", {fact}" for fact, holds in facts.items() if holds)
        lines.append(f"# {x.name}: {x.dtype}[{', '.join(shape)}]{further}")
    lines += [f"# under autocast to {program.autocast}"] if program.autocast else []
    return "\n".join([*lines, source.function(program)])
