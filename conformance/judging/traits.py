"""Classifies calls, so that a defect's scope can select them and reproducers can be shared."""

from __future__ import annotations

from collections.abc import Iterable

from conformance.devices.call import geometry_of
from conformance.numerics.layouts import DENSE
from conformance.numerics.operand import Operand
from conformance.samples.sample import Sample


def traits_of(sample: Sample) -> list[str]:
    """List the call's traits from `config.defects.TRAITS`. The caller adds `huge`."""
    out = "out" in sample.kwargs
    traits = {
        "out": out,
        "in-place": bool(sample.written) and not out,
        "gradient": sample.grad_output is not None,
        "strided-input": _any_strided(x for x in sample.operands if x not in sample.written),
        "strided-target": _any_strided(sample.written),
        "strided-grad-output": _any_strided(filter(None, [sample.grad_output])),
    }
    return [name for name, present in traits.items() if present]


def call_form(sample: Sample) -> str:
    """Name the variant of a call, such as out= or strided. Variants tend to differ in kernel."""
    traits = {
        sample.op.function.__name__: True,
        "out=": "out" in sample.kwargs,
        "gradient": sample.grad_output is not None,
        "strided": any(x.layout is not DENSE for x in sample.operands),
        **{form: sample.kwargs.get(form) is True for form in ("foreach", "fused")},
    }
    return ", ".join(name for name, present in traits.items() if present)


def is_strided(x: Operand) -> bool:
    return x.layout is not DENSE and not geometry_of(x).is_contiguous()


def _any_strided(operands: Iterable[Operand]) -> bool:
    return any(map(is_strided, operands))
