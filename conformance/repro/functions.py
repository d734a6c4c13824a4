"""Names an operator's function in a script, and copies it there if it is the kit's own."""

from __future__ import annotations

import ast
import dis
import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from conformance.samples.sample import Function, Operator


def spelled(op: Operator) -> tuple[str, list[str]]:
    """Return the name of the operator's function, and the imports and definitions that it needs."""
    if op.spelling:
        return op.spelling()
    name = op.function.__name__
    modules = ("torch", "torch.Tensor", "torch.nn.functional")
    for path in (f"torch.{op.name}", *(f"{module}.{name}" for module in modules)):
        with suppress(AttributeError, ImportError, ValueError):
            if pkgutil.resolve_name(path) is op.function:
                return path, []
    return name, definitions(op.function)


def definitions(function: Function) -> list[str]:
    """Return the source of a function or class, after that of all the globals that it uses."""
    if borrowed := getattr(function, "source", None):  # from torch's operator database
        return [borrowed]
    return list(dict.fromkeys(_definitions(function.__name__, function)))


def _definitions(name: str, thing: Any) -> Iterator[str]:
    if isinstance(thing, ModuleType):
        yield _alias(f"import {thing.__name__}", thing.__name__, name)
    elif isinstance(thing, FunctionType | type) and thing.__module__.startswith("conformance."):
        members = vars(thing).values() if isinstance(thing, type) else [thing]
        for function in (each for each in members if isinstance(each, FunctionType)):
            for used in _names_in(function.__code__):
                if used in function.__globals__ and used not in ("torch", name):
                    yield from _definitions(used, function.__globals__[used])
        yield _without_annotations(inspect.getsource(thing))
    else:
        yield _alias(f"from {thing.__module__} import {thing.__name__}", thing.__name__, name)


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the globals that the code reads. `co_names` would have its attributes' names too."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _alias(statement: str, own_name: str, name: str) -> str:
    return statement if name == own_name else f"{statement} as {name}"


def _without_annotations(source: str) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
            node.decorator_list = []  # such as the one that registers a check
    return ast.unparse(tree)
