"""Reads the declarations of ATen's operators."""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from typing import Any

import torch

from conformance.devices.torch_private.errors import private_api


@dataclass(frozen=True)
class Schema:
    """The declaration of one overload of an operator."""

    namespace: str
    parameters: tuple[str, ...]
    positional: int  # how many of the parameters may be given by position
    defaults: dict[str, Any]
    written: tuple[str, ...]  # the parameters that it changes, without the out= ones
    outs: tuple[str, ...]
    returns_a_view: bool
    returns_new_tensors: bool


@private_api("read an operator's schema")
def schema_of(overload: Any) -> Schema | None:
    """Return the overload's schema, or None for anything else, such as a higher-order operator."""
    if not isinstance(overload, torch._ops.OpOverload):
        return None
    arguments, returns = overload._schema.arguments, overload._schema.returns
    return Schema(
        overload.namespace,
        tuple(each.name for each in arguments),
        sum(not each.kwarg_only for each in arguments),
        {each.name: each.default_value for each in arguments if each.has_default_value()},
        tuple(a.name for a in arguments if a.alias_info and a.alias_info.is_write and not a.is_out),
        tuple(each.name for each in arguments if each.is_out),
        any(each.alias_info and not each.alias_info.is_write for each in returns),
        any("Tensor" in str(each.type) and not each.alias_info for each in returns),
    )


@private_api("read an operator's schema")
def parameter_types(overload: Any) -> list[str]:
    return [str(each.type) for each in overload._schema.arguments]


@private_api("read an operator's schemas")
def aten_signatures(name: str) -> list[inspect.Signature]:
    """Return a signature for each overload of the ATen operator, without the out= ones.

    A parameter's annotation is the name of its type, such as "number" for a Scalar.
    """
    make = inspect.Parameter
    found = []
    for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
        if not any(argument.is_out for argument in schema.arguments):
            with suppress(ValueError):  # Python cannot express a parameter such as `from`
                parameters = [
                    make(
                        each.name,
                        make.KEYWORD_ONLY if each.kwarg_only else make.POSITIONAL_OR_KEYWORD,
                        default=each.default_value if each.has_default_value() else make.empty,
                        annotation=str(each.type),
                    )
                    for each in schema.arguments
                ]
                found.append(inspect.Signature(parameters))
    return found


@private_api("read the table of ATen's operators")
def native_functions() -> str:
    """Return the YAML text that declares ATen's overloads. Every build of torch has it whole."""
    path = resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    return path.read_text(encoding="utf-8")
