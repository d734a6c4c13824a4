"""Puts a failure into words: the call, its inputs, and what was wrong."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conformance.config.conventions import Convention
from conformance.devices.call import Output, Strides
from conformance.judging.parameters import arguments_by_name, operand_names
from conformance.numerics.dtypes import DTYPES, Array
from conformance.numerics.expected import Comparison, Expected
from conformance.numerics.layouts import DENSE
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample

_MOST_OPERANDS_SHOWN = 6
_LONGEST_CALL = 400
_INDEX_OUTPUTS = {"argmax": 0, "argmin": 0, "max": 1, "min": 1}  # by their position


def failure(sample: Sample, summary: str, *details: str) -> str:
    """Return the summary and the details, followed by the call and its inputs."""
    names = operand_names(sample)
    call = _call(sample, names.__getitem__)
    lines = [summary, *details, f"call:      {call}"]
    lines += [f"  {name} = {_operand(x)}" for x, name in list(names.items())[:_MOST_OPERANDS_SHOWN]]
    if sample.op.program:
        lines.append(f"  program: {sample.op.program}")
    if sample.grad_output is not None:
        grad_inputs = ", ".join(names[sample.operands[number]] for number in sample.grad_inputs)
        lines.append(f"  gradient for {grad_inputs}, given {_operand(sample.grad_output)}")
    elif sample.op.canonical_form and sample.op.canonical_form.__doc__:
        lines.append(f"  the outputs judged: {sample.op.canonical_form.__doc__}")
    return "\n".join(lines)


def mismatch(expected: Sequence[Expected], outputs: Sequence[Output], device_type: str) -> str:
    """Describe a wrong count, dtype, shape or device of the outputs, or return ""."""
    if len(outputs) != len(expected):
        return f"the call gave {len(outputs)} tensors, expected {len(expected)}"
    for position, (wanted, output) in enumerate(zip(expected, outputs, strict=True)):
        if wrong_form := output.wrong_form(wanted, device_type):
            return f"output {position} {wrong_form}"
    return ""


def wrong_values(
    sample: Sample, outputs: Sequence[Output], position: int, worst: Comparison
) -> str:
    output = outputs[position].values
    names = operand_names(sample)
    returned = len(outputs) - len(sample.written)
    label = (
        f"output {position}" if position < returned else names[sample.written[position - returned]]
    )
    details = [f"expected:  {_number(worst.expected)}", f"actual:    {_number(worst.actual)}"]
    if DTYPES[outputs[position].dtype].is_inexact:
        size = f"{worst.error:.3g} ULP" if math.isfinite(worst.error) else "unbounded"
        details.append(f"error:     {size}, bound {worst.bound:.3g} ULP")
    if position < returned:
        details += _row_that_failed(sample, position, outputs[position], worst)
    beside = [(name, x) for x, name in names.items() if x.values.shape == output.shape]
    if beside:
        shown = beside[:_MOST_OPERANDS_SHOWN]
        there = ", ".join(f"{name} = {_number(x.values[worst.index])}" for name, x in shown)
        details.append(f"inputs there: {there}")
    summary = f"{label} is wrong in {worst.wrong} of {output.size} elements"
    return failure(sample, f"{summary}, worst at {list(worst.index)}", *details)


def _row_that_failed(sample: Sample, position: int, output: Output, worst: Comparison) -> list[str]:
    """Show the first operand's row along `dim` that the wrong element comes from."""
    dim = arguments_by_name(sample).get("dim")
    if not sample.operands or type(dim) is not int or not sample.operands[0].ndim:
        return []
    x, name = next(iter(operand_names(sample).items()))
    axis, shape = dim % x.ndim, output.values.shape
    after = axis + (len(shape) == x.ndim)
    if (*shape[:axis], *shape[after:]) != (*x.values.shape[:axis], *x.values.shape[axis + 1 :]):
        return []
    row = np.moveaxis(x.values, axis, -1)[worst.index[:axis] + worst.index[after:]]
    place = ", ".join(map(str, (*worst.index[:axis], ":", *worst.index[after:])))
    lines = [f"row:       {name}[{place}] = {_values(row)}"]
    if _INDEX_OUTPUTS.get(sample.op.name) == position and sample.grad_output is None:
        inside = (int(n) for n in (worst.expected, worst.actual) if 0 <= n < row.size)
        lines.append(
            f"           it has {' and '.join(f'{_number(row[n])} at {n}' for n in inside)}"
        )
    return lines


def damage(sample: Sample, operand: Operand) -> str:
    if operand is sample.grad_output:
        return failure(sample, "the backward pass changed the gradient that it was given")
    name = operand_names(sample)[operand]
    if operand in sample.written:
        return failure(
            sample, f"the call wrote outside {name}, into the tensor that it is a view of"
        )
    return failure(sample, f"the call changed its input {name}")


def view(sample: Sample, position: int, operand: Operand) -> str:
    name = operand_names(sample)[operand]
    return failure(sample, f"output {position} is no new tensor: it shares the memory of {name}")


def missing_view(sample: Sample, position: int, operand: Operand) -> str:
    name = operand_names(sample)[operand]
    return failure(sample, f"output {position} is a copy, and the eager call's is a view of {name}")


def strides(sample: Sample, outputs: Sequence[Output], position: int, right: Strides) -> str:
    model = "the eager call's" if sample.strides == "eager" else "its input's"
    got = outputs[position].strides
    return failure(sample, f"output {position} has the strides {got}, and {model} are {right}")


def convention(
    of: Convention, declared: Sequence[str], matching: Sequence[str], detail: str
) -> str:
    """Describe what the device does under a convention, and what the profile declares.

    For example: "renorm_epsilon: the device adds 2e-7 to the norm, which matches no ...".
    """
    matches = f"matches {' or '.join(matching) or 'no named value'}"
    seen = f"{detail}, which {matches}" if detail else f"the device {matches}"
    says = " or ".join(f"{value} ({of.values[value]})" for value in declared)
    return f"{of.name}: {seen}; the profile says {says or 'nothing'}"


def brief_call(sample: Sample) -> str:
    """Write the call in one line, with each operand's dtype, shape and layout."""
    return _call(sample, lambda x: _form(x).replace("], ", "] "))


def finite_figure(ulps: float) -> float | None:
    """Round a figure for a report. Return None if it is not finite, which JSON cannot hold."""
    return float(f"{ulps:.4g}") if math.isfinite(ulps) else None


def _call(sample: Sample, name_of: Callable[[Operand], str]) -> str:
    call = sample.source(
        sample.op.function.__name__,
        lambda x: name_of(x) if isinstance(x, Operand) else repr(float(x)),
    )
    if len(call) > _LONGEST_CALL:
        return f"{call[: _LONGEST_CALL // 2]} ... {call[-_LONGEST_CALL // 2 :]}"
    return call


def _form(x: Operand) -> str:
    layout = "" if x.layout is DENSE else f", {x.layout.name}"
    return f"{x.dtype}{list(x.values.shape)}{layout}"


def _operand(x: Operand) -> str:
    return f"{_form(x)}: {_values(x.values.ravel())}"


def _values(flat: Array) -> str:
    parts = [flat] if flat.size <= 8 else [flat[:4], flat[-3:]]
    return f"[{', ..., '.join(', '.join(map(_number, part)) for part in parts)}]"


def _number(value: Any) -> str:
    return str(float(value) if isinstance(value, np.longdouble) else value)
