"""The ways to make a failing call plainer. Each takes away one condition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from conformance.model import Condition
from conformance.numerics.dtypes import BOOL, INT64, Array
from conformance.numerics.layouts import DENSE
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.samples.sample import Operator, Sample

Simplification = tuple[str, Sample]  # a condition, and the call without it

# Without these the operator does something else, and is not just given a default.
_NOT_OPTIONS = ("out", "dim")
_SPECIAL: dict[Condition, Callable[[Operand], Array]] = {
    Condition.NAN: lambda x: np.isnan(x.values),
    Condition.INFINITY: lambda x: np.isinf(x.values),
    Condition.SUBNORMAL: lambda x: (x.values != 0) & (abs(x.values) < x.dtype.real.smallest_normal),
}


def of_the_form(latest: Callable[[], Sample], op: Operator) -> Iterator[Simplification]:
    """Yield the call without a gradient, a target, strides or an option.

    `latest` gives the plainest call so far that fails, so that each step builds on those before.
    """
    if latest().grad_output is not None:
        yield Condition.BACKWARD, replace(latest(), grad_output=None).judged_by(op.reference)
    if "out" in (sample := latest()).kwargs:
        returning = replace(sample, op=replace(sample.op, returns=True))
        yield Condition.OUT, _without_option(returning, "out")
    if (sample := latest()).op.function is op.in_place:
        yield Condition.IN_PLACE, replace(sample, op=replace(op, reference=sample.op.reference))
    if any(x.layout is not DENSE for x in latest().tensors):
        yield Condition.STRIDED, _changed(latest(), lambda x: replace(x, layout=DENSE))
    for name in [name for name in latest().kwargs if name not in _NOT_OPTIONS]:
        yield f"given {name}=", _without_option(latest(), name)


def of_special_values(latest: Callable[[], Sample]) -> Iterator[Simplification]:
    """Yield the call without its NaNs, its infinities or its subnormals, if it has any."""
    for condition, find in _SPECIAL.items():
        floats = [x for x in latest().operands if x.dtype.is_inexact]
        if found := {x: x.put(find(x), _ordinary(x)[find(x)]) for x in floats if find(x).any()}:
            yield condition, latest().replacing(found)


def with_ordinary_values(sample: Sample) -> Sample:
    """Return the call on random floats near 1 or small integers. What may be an index is kept."""
    has_floats = any(x.dtype.is_inexact for x in sample.operands)
    indices = [x for x in sample.operands if not x.dtype.is_inexact and has_floats]
    indices += [x for x in sample.operands[1:] if x.dtype is INT64]
    kept = [*indices, *leaves([sample.kwargs.get("out")])]
    data = (x for x in sample.operands if x not in kept)
    return sample.replacing({x: x.put(..., _ordinary(x)).laid_out(x.layout) for x in data})


def _ordinary(x: Operand) -> Array:
    """Draw values for the operand, which are negative only if some of its own are."""
    rng, shape = np.random.default_rng(x.values.size), x.values.shape
    magnitudes: Array
    if x.dtype.is_inexact:
        magnitudes = rng.uniform(0.5, 2, shape)
    else:
        magnitudes = rng.integers(0, 2, shape) if x.dtype is BOOL else rng.integers(1, 100, shape)
    return np.asarray(magnitudes * rng.choice((1, -1 if (x.values.real < 0).any() else 1), shape))


def _without_option(sample: Sample, name: str) -> Sample:
    return replace(sample, kwargs={key: x for key, x in sample.kwargs.items() if key != name})


def _changed(sample: Sample, change: Callable[[Operand], Operand]) -> Sample:
    changed = sample.replacing({x: change(x) for x in sample.operands})
    return replace(changed, grad_output=sample.grad_output and change(sample.grad_output))
