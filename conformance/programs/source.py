"""Writes a program as Python source. The suite and a reproducer run the same lines."""

from __future__ import annotations

import re
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.numerics.layouts import DENSE
from conformance.programs import runtime
from conformance.programs.program import Input, Program, Values

_RANGES = {
    Values.SMALL: (-4, 4),
    Values.SPECIAL: (-4, 4),
    Values.POSITIVE: (1, 4),
    Values.MASK: (0, 1),
    Values.TOKENS: (0, 63),
}
_NARROW_FLOAT = r"torch\.(?:float16|bfloat16|float32)"


def namespace(device: torch.device) -> dict[str, Any]:
    """Return the global names for a program's source, with control flow in plain Python."""
    names = {name: getattr(runtime, name) for name in runtime.__all__}
    return names | {"torch": torch, "F": torch.nn.functional, "device": device}


def function(program: Program) -> str:
    body = [*map(str, program.lines), f"return [{', '.join(program.results)}]"]
    return "\n    ".join([f"def program({_parameters(program)}):", *body])


def input_lines(x: Input) -> list[str]:
    """Write the lines that make an input on the CPU, and copy it to `device`."""
    shape = x.layout.base_shape(x.shape)
    if x.values is Values.PERMUTATION:
        values = f"permutation({shape[0]}, seed={x.seed})"
    else:
        low, high = _RANGES.get(x.values) or (0, shape[0] - 1)
        values = f"whole_numbers({low}, {high}, {shape}, seed={x.seed})"
    values = f"with_special_values({values})" if x.values is Values.SPECIAL else values
    lines = [f"{x.memory} = {values}.to(torch.{x.dtype}).to(device)"]
    if x.layout is not DENSE:
        lines.append(f"{x.name} = {x.memory}{x.layout.source(x.shape)}")
    return [*lines, *([f"{x.name}.requires_grad_()"] if x.requires_grad else [])]


def call(program: Program, is_compiled: bool) -> list[str]:
    """Write the lines that make the inputs and call `compiled`, or else `program`.

    They leave each result in a variable of its own name, and the gradient of x0 in `x0_grad`.
    """
    lines = [line for x in program.inputs for line in input_lines(x)]
    if is_compiled:
        lines += [
            f"{torch_private.MARK_SYMBOLIC}({x.name}, {axis})"
            for x in program.inputs
            for axis in x.symbolic_axes
        ]
    results = f"[{', '.join(program.results)}]"
    made = f"{results} = {'compiled' if is_compiled else 'program'}({_parameters(program)})"
    lines += [autocast_line(program), f"    {made}"] if program.autocast else [made]
    return [*lines, *backward(program)]


def autocast_line(program: Program) -> str:
    return f"with torch.autocast(device.type, torch.{program.autocast}):"


def backward(program: Program) -> list[str]:
    inputs = [x.name for x in program.inputs if x.requires_grad]
    if not inputs:
        return []
    names = ", ".join(f"{name}_grad" for name in inputs)
    # A result's number is the same in a shared graph as in its own program.
    seeds = [int(name.rpartition("t")[2]) for name in program.results]
    arguments = f"[{', '.join(program.results)}], [{', '.join(inputs)}], seeds={seeds}"
    return [f"[{names}] = gradients({arguments})"]


def in_float64(text: str) -> str:
    """Make source compute in float64. A cast must still give a new tensor."""
    text = re.sub(rf"\.to\({_NARROW_FLOAT}\)", ".to(torch.float64, copy=True)", text)
    return re.sub(_NARROW_FLOAT, "torch.float64", text)


def _parameters(program: Program) -> str:
    return ", ".join(x.name for x in program.inputs)
