"""Describes a call in the few words by which defects and reproducers tell calls apart."""

from __future__ import annotations

from collections.abc import Iterable

from conformance.devices.call import geometry_of
from conformance.numerics.layouts import DENSE
from conformance.numerics.operand import Operand
from conformance.numerics.trial import Trial


def traits_of(trial: Trial) -> list[str]:
    """List those of `config.defects.TRAITS` that the call has, but for `huge`."""
    out = "out" in trial.kwargs
    traits = {
        "out": out,
        "in-place": bool(trial.written) and not out,
        "gradient": trial.cotangent is not None,
        "strided-input": _any_strided(x for x in trial.operands if x not in trial.written),
        "strided-target": _any_strided(trial.written),
        "strided-grad-output": _any_strided(filter(None, [trial.cotangent])),
    }
    return [name for name, present in traits.items() if present]


def manner_of(trial: Trial) -> str:
    """Name the form of a call. Calls that differ in this mostly reach different kernels."""
    traits = {
        trial.op.function.__name__: True,
        "out=": "out" in trial.kwargs,
        "gradient": trial.cotangent is not None,
        "strided": any(x.layout is not DENSE for x in trial.operands),
        **{form: trial.kwargs.get(form) is True for form in ("foreach", "fused")},
    }
    return ", ".join(name for name, present in traits.items() if present)


def is_strided(x: Operand) -> bool:
    return x.layout is not DENSE and not geometry_of(x).is_contiguous()


def _any_strided(operands: Iterable[Operand]) -> bool:
    return any(map(is_strided, operands))
