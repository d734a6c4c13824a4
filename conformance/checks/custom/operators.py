"""Makes an Operator of a vendor's function and its formula."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from conformance.config.errors import suggestion
from conformance.devices.transfer import dtype_name
from conformance.model import COMMON_DTYPE_NAMES
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DTYPES, DType
from conformance.numerics.operand import Operand
from conformance.numerics.references import composed
from conformance.numerics.tolerances import Bound
from conformance.opinfo.oracle import by_oracle
from conformance.samples.sample import Function, Operator

_NAME = re.compile(r"\w+(\.\w+)*", re.ASCII)
_TOLERANCES = {name: getattr(tolerances, name) for name in ("normwise", "elementwise", "exact")}
_FUNCTIONS: dict[str, Function] = {}


def operator(
    name: str,
    function: Function,
    formula: Function,
    *,
    derived: Function | None = None,
    tolerance: str = "normwise",
    dtypes: Sequence[torch.dtype] = (torch.float32, torch.float16, torch.bfloat16),
    writes: Sequence[int | str] = (),
    returns: bool = True,
) -> Operator:
    """Describe a custom operator. `function` is any callable, and only runs on the device.

    `formula` takes the same arguments, and computes the same in plain PyTorch. It only runs on the
    CPU. Its result in float64 is the reference, within the calibrated `tolerance`.

    `derived` is the formula once more, on values as `exact` gives them. If it is given, outputs are
    held to the bound that follows from it.

    `writes` lists the arguments that the function changes, by position or name. With
    `returns=False`, only those are judged.
    """
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(
            f"an operator's name has letters, digits, _ and dots, as in 'acme.linear_gelu', "
            f"and cannot be {name!r}"
        )
    for role, given in {"function": function, "formula": formula}.items():
        if not callable(given):
            raise TypeError(f"the {role} of {name} must be callable, and is {given!r:.60}")
    _FUNCTIONS[name] = function
    described = Operator(
        name,
        _named(name, function),
        reference=formula,
        dtypes=dtypes_of(dtypes),
        writes=tuple(writes),
        returns=returns,
        formula=_named(name, formula),
        spelling=partial(_spelling, name, function, sys._getframe(1).f_globals["__name__"]),
    )
    op = by_oracle(described, tolerance_named(tolerance))
    return replace(op, reference=partial(_derive, op, derived)) if derived else op


def dtypes_of(dtypes: Sequence[torch.dtype]) -> tuple[DType, ...]:
    """Convert torch's dtypes to the kit's. Raise a ValueError for one that no case can have."""
    names = [dtype_name(each) if isinstance(each, torch.dtype) else str(each) for each in dtypes]
    for name in names:
        if name not in COMMON_DTYPE_NAMES:
            raise ValueError(
                f"a check has no cases in {name}; it may have {', '.join(COMMON_DTYPE_NAMES)}"
            )
    return tuple(DTYPES[name] for name in dict.fromkeys(names))


def tolerance_named(name: str) -> Bound:
    if name not in _TOLERANCES:
        raise ValueError(f"unknown tolerance {name!r}; {suggestion(name, _TOLERANCES)}")
    return _TOLERANCES[name]


def function_of(name: str) -> Function:
    """Return the function of the operator with that name, for a reproducer."""
    return _FUNCTIONS[name]


def _named(name: str, function: Function) -> Function:
    """Wrap a callable, which may have no name of its own, for the kit's messages."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    call.__name__ = name
    return call


def _derive(op: Operator, derived: Function, *args: Any, **kwargs: Any) -> Any:
    """Call the derived formula. It gets tensors of integers or bool as NumPy arrays."""

    def wrapped(x: Any) -> Any:
        if not isinstance(x, Operand):
            return x
        return composed.exact(x) if x.dtype.is_float else x.values

    args, kwargs = op(*args, **kwargs).arguments(wrapped)
    return derived(*args, **kwargs)


def _spelling(name: str, function: Function, owner: str) -> tuple[str, list[str]]:
    """Return an expression for the function in a script, and the imports that it needs.

    That is the first module's global that holds it. Modules are listed as their imports end, so
    the one that defines the function comes before those that import it. Failing that, as for a
    lambda, the script asks the kit, after it has imported `owner`, which described the operator.
    """
    for module_name, module in list(sys.modules.items()):
        is_importable = _NAME.fullmatch(module_name) and not module_name.startswith("__")
        for attribute, value in vars(module).items() if module and is_importable else ():
            if value is function:
                return f"{module_name}.{attribute}", [f"import {module_name}"]
    lines = [f"import {owner}", f"from {__name__} import function_of"]
    return "operator", [*lines, f"operator = function_of({name!r})"]
