"""Wraps a sample's call in a function that makes its operands or reduces its results.

The wrapper takes the call's own arguments, so the scopes of known defects read them as usual.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.checks.templates.wrapping import operand_paths, wrapper
from conformance.numerics.operand import Operand
from conformance.opinfo.oracle import by_oracle
from conformance.repro import functions
from conformance.samples.sample import Sample

_MOST_LISTED = 8  # Inductor inlines a constant of up to this many elements


def with_constants(sample: Sample, constants: Sequence[Operand]) -> Sample:
    """Return the sample with those operands made in the graph, where a compiler may fold them.

    A short operand is written out, and a longer one is filled with its largest value. The function
    still takes each one, for its dtype and device, and the reference reads its values.
    """
    filled = {x: _uniform(x) if x.values.size > _MOST_LISTED else x for x in constants}
    sample = sample.replacing(filled)
    paths = operand_paths(sample)

    def spelled(x: Operand) -> str:
        if x not in filled.values():
            return paths[x]
        like = f"dtype={paths[x]}.dtype, device=device"
        if x.values.size > _MOST_LISTED:
            return f"torch.full({x.values.shape}, {_source(x.values.max())}, {like})"
        return f"torch.tensor({_source(x.values)}, {like})"

    name, _ = functions.spelled(sample.op)
    lines = f"device = {paths[sample.operands[0]]}.device", f"return {sample.source(name, spelled)}"
    return replace(sample, op=replace(sample.op, function=wrapper("on_constants", sample, lines)))


def summed(sample: Sample) -> Sample:
    """Return the call of a function that sums the first result that has a gradient."""
    name, _ = functions.spelled(sample.op)
    lines = (
        f"result = {name}(*args, **kwargs)",
        "results = [result] if torch.is_tensor(result) else filter(torch.is_tensor, result)",
        "floats = [x for x in results if x.is_floating_point() or x.is_complex()]",
        "return ([x for x in floats if x.requires_grad] or floats)[0].sum()",
    )
    function = wrapper("summed", sample, lines)
    op = replace(sample.op, function=function, canonical_form=None, returns_list=False)
    return replace(sample, op=by_oracle(op))


def with_one_result(backward: Sample) -> Sample:
    """Return the gradient sample of a function that returns only the result to differentiate.

    A compiled backward pass takes zeros for the gradients of the other results, where the eager one
    skips them. The two differ wherever their derivative is not finite, as PyTorch intends.
    """
    name, _ = functions.spelled(backward.op)
    line = f"return [*filter(torch.is_tensor, {name}(*args, **kwargs))][{backward.output}]"
    op = replace(backward.op, function=wrapper("one_result", backward, [line]), returns_list=False)
    return replace(backward, op=op, output=0)


def _uniform(x: Operand) -> Operand:
    return Operand.of(np.full(x.values.shape, x.values.max()), x.dtype)


def _source(values: Any) -> str:
    return repr(values.tolist()).replace("inf", "torch.inf").replace("nan", "torch.nan")
