"""Evaluates the scope of a known defect: which calls it affects, and which of their elements.

docs/developing.md lists the names that a scope's `if` and `where` can use.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from types import CodeType
from typing import Any

import numpy as np

from conformance.config.defects import Scope
from conformance.config.selector import ANYTHING
from conformance.devices.call import geometry_of
from conformance.judging.failures import WrongElements
from conformance.judging.traits import is_strided
from conformance.numerics.approx import documented
from conformance.numerics.dtypes import Array
from conformance.numerics.expected import identical
from conformance.numerics.layouts import DENSE
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample
from conformance.samples.sparse import layout_of, shape_of

_ALIGNMENT = 16  # bytes, of the widest load


def _is_unaligned(x: Operand) -> bool:
    view = geometry_of(x)
    steps = (view.storage_offset(), *view.stride()[:-1])
    return x.layout is not DENSE and any(n * x.dtype.itemsize % _ALIGNMENT for n in steps)


_NAMES = {**vars(np), "strided": is_strided, "unaligned": _is_unaligned, "geometry": geometry_of}
_NAMES |= {"layout_of": layout_of, "shape_of": shape_of}


def reaches(scope: Scope, sample: Sample | None, traits: Sequence[str]) -> bool:
    """Return whether the scope covers the call. The caller has checked that it covers the case."""
    if not set(scope.calls) <= set(traits):
        return False
    # A scope describes the operator's own outputs. It does not carry over to the operator's
    # gradient, or to a fused program that contains it.
    if scope.where and "gradient" in traits and "gradient" not in scope.calls:
        return False
    if sample and sample.op.program and scope.check == ANYTHING:
        return False
    if not scope.condition:
        return True
    return sample is not None and bool(_evaluated(scope.condition, _about(sample, 0), ()))


def covered(scope: Scope, sample: Sample, part: WrongElements) -> Array:
    """Return the mask of the elements that match the scope's `where` expression."""
    if not scope.where:
        return np.ones(part.got.shape, bool)
    dtype = part.expected.dtype

    def near(a: Array, b: Array, ulps: float = 2) -> Array:
        rounded = dtype.round(b)
        slack = ulps * dtype.real.ulp(np.abs(rounded)) if dtype.is_inexact else 0
        return np.asarray((a == rounded) | (np.isnan(a) & np.isnan(b)) | (abs(a - b) <= slack))

    names = _about(sample, part.position) | {
        "output": part.position,
        "got": part.got,
        "right": part.expected.value,
        "before": part.before,
        "unchanged": part.before is not None and identical(part.got, part.before),
        "near": near,
        "misplaced": lambda: _holds_a_result(sample, part.got),
        "dtype": dtype,
        "largest": dtype.real.limits[1],
    }
    return _evaluated(scope.where, names, part.got.shape)


def _about(sample: Sample, position: int) -> dict[str, Any]:
    """Return the names that a scope's expressions can use, for the output at that position."""

    def values(number: int) -> Any:
        arg = sample.args[number] if number < len(sample.args) else None
        if isinstance(arg, list) and position < len(arg) and isinstance(arg[position], Operand):
            arg = arg[position]  # a foreach operator has an input for each output
        return arg.values if isinstance(arg, Operand) else arg

    second = values(1)
    axis = sample.kwargs.get("dim", second if isinstance(second, int | tuple | list) else None)
    return _NAMES | {
        "args": sample.args,
        "kwargs": sample.kwargs,
        "operands": sample.operands,
        "grad_output": sample.grad_output,
        "program": sample.op.program,
        "has": lambda *patterns: all(re.search(each, sample.op.program) for each in patterns),
        "function": sample.op.function.__name__,
        "x": values(0),
        "y": second,
        "axis": tuple(axis) if isinstance(axis, list) else axis,
        "keepdim": bool(sample.kwargs.get("keepdim")),
    }


def _holds_a_result(sample: Sample, got: Array) -> Array:
    """Return the mask of the elements whose value is right for some element of any output."""
    found = np.zeros(got.shape, bool)
    for expected in (each.final for each in documented(sample.expectation())):
        if not expected.value.size:
            continue
        order = np.argsort(expected.value, axis=None)
        values = expected.value.ravel()[order]
        errors = np.broadcast_to(expected.error, expected.value.shape).ravel()[order]
        above = np.searchsorted(values, got)
        for near in (above - 1, above):
            value, error = values.take(near, mode="clip"), errors.take(near, mode="clip")
            found |= type(expected)(expected.dtype, value, error).accepts(got)
    return found


def _evaluated(expression: str, names: dict[str, Any], shape: tuple[int, ...]) -> Array:
    try:
        return np.broadcast_to(eval(_compiled(expression), names), shape).astype(bool)
    except (AttributeError, LookupError, TypeError, ValueError):
        return np.zeros(shape, bool)  # the call is not of the form that the scope describes


@cache
def _compiled(expression: str) -> CodeType:
    return compile(f"({expression})", "<the scope of a defect>", "eval")
