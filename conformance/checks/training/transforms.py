"""Wraps a sample's call in torch.func's transforms, or in a checkpoint.

A wrapper takes the call's own arguments, so the scopes of known defects read them as usual.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conformance.checks.templates.wrapping import call_source, operand_paths, wrapper
from conformance.numerics import tolerances
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo import canonical
from conformance.opinfo.oracle import by_oracle
from conformance.opinfo.stepwise import stepwise
from conformance.samples.sample import Operator, Sample

# Each line defines a function of the differentiated operands from the function `f` before it.
_FORWARD = "f = lambda *x, f=f: torch.func.jvp(f, x, kwargs[{0!r}])[1]"
_REVERSE = "f = lambda *x, f=f: torch.func.vjp(f, *x)[1](kwargs[{0!r}])"


def primals_of(sample: Sample) -> list[Operand]:
    return [sample.operands[number] for number in sample.grad_inputs]


def differentiated(name: str, sample: Sample, **steps: Sequence[Operand]) -> Sample:
    """Return the call of a derivative of the sample's real results. With no steps, of those.

    The steps are applied in order. One whose name ends in `cotangents` is in reverse mode, and any
    other in forward mode. Its operands become a keyword argument of that name.
    """
    lines = [(_REVERSE if step.endswith("cotangents") else _FORWARD).format(step) for step in steps]
    call = _around(name, sample, primals_of(sample), [*lines, "return f(*x)"], tolerances.derived)
    call = replace(call, op=stepwise(call.op))
    return call.changing(**{step: tuple(operands) for step, operands in steps.items()})


def checkpointed(sample: Sample) -> Sample:
    """Return the call of the sample's real results under a checkpoint."""
    lines = ["from torch.utils.checkpoint import checkpoint"]
    lines += ["return checkpoint(f, *x, use_reentrant=False)"]
    return _around("checkpointed", sample, primals_of(sample), lines, tolerances.derived)


def batched(
    sample: Sample, mapped: Sequence[Operand], axis: int, bound: Bound
) -> tuple[Sample, Sample]:
    """Return the call under vmap, and the same call as a loop, over two values of `mapped`."""
    batches = {x: _batch(x, axis) for x in mapped}
    sample, mapped = sample.replacing(batches), [*batches.values()]
    results = f"(f(*(each.select({axis}, n) for each in x)) for n in range(2))"
    vmap, loop = (
        _around(name, sample, mapped, [line], bound, only_real=bool(sample.op.canonical_form))
        for name, line in (
            ("batched", f"return torch.vmap(f, in_dims={axis})(*x)"),
            ("looped", f"return [*map(torch.stack, zip(*{results}))]"),
        )
    )
    return vmap, loop


def _batch(x: Operand, axis: int) -> Operand:
    """Scale the second value, which keeps a matrix definite and a probability valid."""
    other = x.values * 0.75 if x.dtype.is_inexact else x.values
    return Operand.of(np.stack([x.values, other], axis), x.dtype)


def _around(
    name: str,
    sample: Sample,
    varied: Sequence[Operand],
    lines: Sequence[str],
    bound: Bound,
    only_real: bool = True,
) -> Sample:
    """Return the call of a wrapper whose lines have `x`, the varied operands, and `f(*x)`."""
    paths = operand_paths(sample)

    def spelled(x: Operand) -> str:
        source = f"x[{varied.index(x)}]" if x in varied else paths[x]
        return f"{source}.clone()" if x in sample.written else source  # `f` may run several times

    is_wanted = "torch.is_tensor(y)" + (" and y.is_floating_point()" if only_real else "")
    most = "[:1]" if sample.op.canonical_form is canonical.first else ""
    opening = [
        f"x = {', '.join(paths[x] for x in varied)},",
        "device = x[0].device",
        "def f(*x):",
        f"    result = {call_source(sample, spelled)}",
        "    results = result if isinstance(result, (list, tuple)) else [result]",
        f"    return tuple(y for y in results{most} if {is_wanted})",
    ]
    op = Operator(
        sample.op.name,
        wrapper(name, sample, [*opening, *lines]),
        sample.op.reference,
        returns_list=True,
    )
    return replace(sample, op=by_oracle(op, bound))
