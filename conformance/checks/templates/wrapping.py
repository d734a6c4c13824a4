"""Defines a function around a sample's call, from source that a reproducer can copy."""

from __future__ import annotations

import linecache
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import torch

from conformance.numerics.dtypes import DType
from conformance.numerics.operand import Operand
from conformance.repro import functions
from conformance.samples.sample import Function, Sample, Source


def operand_paths(sample: Sample) -> dict[Operand | DType, str]:
    """Map each operand and dtype to the expression that selects it from a wrapper's arguments."""
    return dict(_paths("args", sample.args)) | dict(_paths("kwargs", sample.kwargs))


def call_source(sample: Sample, spelled: Callable[[Operand], str]) -> str:
    """Write the call within a wrapper. A dtype is passed on, so that the reference can widen it."""
    paths, (function, _) = operand_paths(sample), functions.spelled(sample.op)
    passing = sample.mapped(lambda x: Source(paths[x]) if isinstance(x, DType) else x)
    return passing.source(function, spelled)


def wrapper(name: str, sample: Sample, lines: Sequence[str]) -> Function:
    """Define `name(*args, **kwargs)` with those lines, which may call the sample's function."""
    source = "\n    ".join([f"def {name}(*args, **kwargs):", *lines]) + "\n"
    inner, definitions = functions.spelled(sample.op)
    return _defined(name, source, (inner, sample.op.function), tuple(definitions))


def respelled(name: str, sample: Sample, templates: dict[Operand, str]) -> Sample:
    """Return the call of a wrapper that first passes those operands through their templates."""
    paths = operand_paths(sample)
    call = call_source(sample, lambda x: templates.get(x, "{}").format(paths[x]))
    op = replace(sample.op, function=wrapper(name, sample, [f"return {call}"]))
    return replace(sample, op=op)


def _paths(path: str, value: Any) -> Iterator[tuple[Operand | DType, str]]:
    if isinstance(value, Operand | DType):
        yield value, path
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(f"{path}[{key!r}]", item)


@cache
def _defined(
    name: str, source: str, inner: tuple[str, Function], definitions: tuple[str, ...]
) -> Function:
    """Define the function, with its source where Dynamo's messages and a reproducer look for it."""
    file = f"<{name} {zlib.crc32(source.encode())}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names: dict[str, Any] = dict([("torch", torch), inner])
    exec(compile(source, file, "exec"), names)
    names[name].source = "\n".join([*definitions, source.rstrip()])
    return names[name]
