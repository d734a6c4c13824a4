"""Names an operator's function in a script, and copies it there if it is the kit's own."""

from __future__ import annotations

import ast
import inspect
import pkgutil
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from conformance.numerics.trial import Operator


def spelled(op: Operator) -> tuple[str, list[str]]:
    """The function's name, and the imports and definitions that the name needs."""
    name = op.function.__name__
    for path in (f"torch.{op.name}", f"torch.{name}", f"torch.Tensor.{name}"):
        with suppress(AttributeError, ImportError):
            if pkgutil.resolve_name(path) is op.function:
                return path, []
    return name, list(dict.fromkeys(_definitions(name, op.function)))


def _definitions(name: str, thing: Any) -> Iterator[str]:
    if isinstance(thing, ModuleType):
        yield _alias(f"import {thing.__name__}", thing.__name__, name)
    elif isinstance(thing, FunctionType) and thing.__module__.startswith("conformance."):
        for used in thing.__code__.co_names:
            if used in thing.__globals__ and used not in ("torch", name):
                yield from _definitions(used, thing.__globals__[used])
        yield _without_annotations(inspect.getsource(thing))
    else:
        yield _alias(f"from {thing.__module__} import {thing.__name__}", thing.__name__, name)


def _alias(statement: str, own_name: str, name: str) -> str:
    return statement if name == own_name else f"{statement} as {name}"


def _without_annotations(source: str) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    return ast.unparse(tree)
