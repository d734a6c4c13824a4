"""Names a call's arguments as PyTorch's documentation does."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from typing import Any

import torch

from conformance.devices import torch_private
from conformance.numerics.operand import Operand
from conformance.samples.sample import Function, Sample

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def arguments_by_name(sample: Sample) -> dict[str, Any]:
    """Return the call's arguments, leaving out positional ones whose names are not known."""
    return dict(zip(_parameters(sample.op.function), sample.args, strict=False)) | sample.kwargs


def operand_names(sample: Sample) -> dict[Operand, str]:
    """Name each operand by its parameter, as in `running_var` or `tensors[1]`, or else `x2`."""
    known: dict[Operand, str] = {}
    for name, value in arguments_by_name(sample).items():
        known = dict(_within(name, value)) | known
    return {x: known.get(x, f"x{n}") for n, x in enumerate(dict.fromkeys(sample.operands))}


def _within(name: str, value: Any) -> Iterator[tuple[Operand, str]]:
    if isinstance(value, Operand):
        yield value, name
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _within(f"{name}[{position}]", item)


@cache
def _parameters(function: Function) -> list[str]:
    if schema := torch_private.schema_of(function):
        return ["input" if name == "self" else name for name in schema.parameters]
    # A native function has no signature, but torch lists a stand-in that has its parameters.
    described = function if inspect.isfunction(function) else _stand_ins().get(function)
    parameters = inspect.signature(described).parameters.values() if described else ()
    names = [each.name for each in parameters if each.kind in _POSITIONAL]
    return [
        "input" if name == "self" else name for name in takewhile(lambda name: name != "out", names)
    ]


@cache
def _stand_ins() -> dict[Function, Function]:
    documented = {torch.where: lambda condition, input, other: None}  # torch's says x and y
    return {**torch.overrides.get_testing_overrides(), **documented}
