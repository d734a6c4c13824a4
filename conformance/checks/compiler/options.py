"""Chooses a few of an operator's samples that together give each option a value that matters.

An option matters in a call if the CPU gives another result without it. So `ceil_mode=True` counts
only where it adds a window, and `non_blocking=True` never does.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from types import FunctionType
from typing import Any

from conformance.checks.ops.opinfo import size_of
from conformance.devices import torch_private
from conformance.numerics import tolerances
from conformance.numerics.dtypes import DType
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.opinfo import cpu, database
from conformance.samples.sample import Sample

Key = int | str  # an argument's position or keyword
Feature = tuple[str, Hashable]  # a parameter's name, and the kind of value that it has

_NO_DEFAULT = inspect.Parameter.empty
_AMPLE, _LARGE = 200, 5000  # elements in all of a sample's operands
_MOST_TRIED = 12  # samples that are run on the CPU for each one that is chosen
_FACTORS = ("alpha", "beta", "value")  # at 0, each hides an operand
# Each of these changes what the call writes or returns, and the kit's description of it would not
# follow.
_NEVER_SUPPLIED = ("inplace", "sorted", "return_indices", "get_infos", "compute_uv")


def covering(
    samples: Sequence[Sample], dtype: DType, is_usable: Callable[[Sample], bool]
) -> Iterator[Sample]:
    """Yield usable samples, each with the most features that no earlier one has, while any has one.

    A scalar option that all the samples leave at its default is supplied.
    """
    ranked = sorted(samples, key=worth, reverse=True)
    ranked = [*_with_omitted_options(ranked, dtype), *ranked]
    # Each sample's features are an upper bound until it has been run on the CPU.
    features = {sample: set(_features(sample).values()) for sample in ranked}
    confirmed: set[Sample] = set()
    covered: set[Feature] = set()
    tried, is_first = 0, True
    while features:
        among = confirmed & features.keys() if tried >= _MOST_TRIED else set()
        candidates = [sample for sample in features if sample in among or not among]
        best = max(candidates, key=lambda sample: len(features[sample] - covered))
        if not is_first and features[best] <= covered:
            return
        if best in confirmed:
            own = features.pop(best)
            if is_usable(best):
                yield best
                covered |= own
                tried, is_first = 0, False
        elif (result := _result(best)) is None:
            del features[best]
        else:
            found = _features(best).items()
            features[best] = {each for key, each in found if _matters(best, key, result)}
            confirmed.add(best)
            tried += 1


def worth(sample: Sample) -> tuple[int, ...]:
    """Rank a sample by how much can go wrong in it, short of being slow."""
    size, shapes = size_of(sample), {x.values.shape for x in sample.operands}
    is_filled = all(x.values.size for x in sample.operands)
    is_weighted = all(sample.kwargs.get(name) != 0 for name in _FACTORS)
    return is_filled and is_weighted, size <= _LARGE, min(size, _AMPLE), len(shapes)


def _with_omitted_options(samples: Sequence[Sample], dtype: DType) -> Iterator[Sample]:
    """Yield a sample of each overload with any scalar options that no sample sets."""
    if not samples:
        return
    features = {sample: frozenset(_features(sample).values()) for sample in samples}
    given = {name for each in features.values() for name, _ in each} | {*_NEVER_SUPPLIED}
    omitted = {
        name: value
        for signature in _signatures(samples[0].op.name)
        for name, parameter in signature.parameters.items()
        if name not in given and (value := _other_value(parameter, dtype)) is not None
    }
    if not omitted:
        return
    firsts = {features[sample]: sample for sample in reversed(samples)}
    distinct = [sample for sample in samples if firsts[features[sample]] is sample]
    for original in distinct[:_MOST_TRIED]:
        sample = original
        for name, value in omitted.items():
            state, changed = cpu.generator_state(), sample.changing(**{name: value})
            result = _result(changed)
            is_another = result and state == cpu.generator_state() and result != _result(sample)
            if is_another and not cpu.refuses(changed):  # `_result` stands in for 16-bit kernels
                sample = changed
        if sample is not original:
            yield sample


def _other_value(parameter: inspect.Parameter, dtype: DType) -> bool | float | None:
    """Return a value other than the default for a bool, float or Scalar option, or else None."""
    default = parameter.default
    if isinstance(default, bool):
        return not default
    if isinstance(default, float):
        return 0.375 if 0 <= default < 1 else 2.5
    if isinstance(default, int) and parameter.annotation == "number":
        return 2.5 if dtype.is_inexact else 3
    return None


@cache
def _signatures(name: str) -> list[inspect.Signature]:
    """Return the signature of the operator's Python function, if any, and those of ATen."""
    function = database.public(f"torch.{name}")
    own = [inspect.signature(function)] if isinstance(function, FunctionType) else []
    aten_name = name.removeprefix("nn.functional.").replace(".", "_")
    named = [each for each in own if "args" not in each.parameters]
    return [*named, *torch_private.aten_signatures(aten_name)]


def _parameters(sample: Sample) -> dict[Key, inspect.Parameter]:
    """Return the parameters of the first signature that takes the call, by position and by name."""
    for signature in _signatures(sample.op.name):
        with suppress(TypeError):
            signature.bind(*sample.args, **sample.kwargs)
            by_position: dict[Key, inspect.Parameter] = {}
            by_position.update(enumerate(signature.parameters.values()))
            return by_position | dict(signature.parameters.items())
    return {}


def _features(sample: Sample) -> dict[Key, Feature]:
    """Describe each argument that is not at its default."""
    parameters = _parameters(sample)
    arguments: list[tuple[Key, Any]] = [*enumerate(sample.args), *sample.kwargs.items()]
    return {
        key: (parameters[key].name if key in parameters else str(key), _kind(value))
        for key, value in arguments
        if value is not None and not (key in parameters and value == parameters[key].default)
    }


def _kind(value: Any) -> Hashable:
    """Return a key that is equal for values which usually take one path through a compiler."""
    if isinstance(value, list | tuple):
        return frozenset(map(_kind, leaves(value)))
    if isinstance(value, Operand):
        return "tensor"
    if isinstance(value, bool | str):
        return value
    return "number" if isinstance(value, int | float | complex) else type(value).__name__


def _matters(sample: Sample, key: Key, result: Hashable) -> bool:
    """Return whether the CPU gives another result, or none, with that argument at its default."""
    if isinstance(key, str):
        kwargs = {name: value for name, value in sample.kwargs.items() if name != key}
        return _result(replace(sample, kwargs=kwargs)) != result
    parameter = _parameters(sample).get(key)
    if parameter is None or parameter.default is _NO_DEFAULT:
        return True
    args = (*sample.args[:key], parameter.default, *sample.args[key + 1 :])
    return _result(replace(sample, args=args)) != result


def _result(sample: Sample) -> Hashable:
    """Return the CPU's result in a form that can be compared, or None if it refuses the call.

    Random and uninitialised values are left out, so that every process chooses the same samples.
    """
    state, reference = cpu.generator_state(), sample.op.reference
    try:
        outputs = cpu.in_own_dtypes(sample)
    except cpu.CpuRefusesError:
        return None
    is_unspecified = getattr(reference, "bound", None) is tolerances.dtype_and_shape_only
    has_values = state == cpu.generator_state() and not is_unspecified
    return tuple((x.dtype, x.values.shape, has_values and x.values.tobytes()) for x in outputs)
