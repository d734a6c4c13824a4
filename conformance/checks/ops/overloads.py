"""Checks of public calls whose kernels OpInfo's samples never reach, as `list kernels` shows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops.random_ops import SHAPE, Quantile, band, discrete, normal
from conformance.numerics import tolerances
from conformance.numerics.dtypes import FLOAT32, INT32, DType
from conformance.numerics.expected import Expected
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.opinfo.oracle import by_oracle, gradient
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Function, Operator, Sample

_LENGTHS = (5, 1031, 70_001)
_MOST_FOR_A_GRADIENT = 1031

Calls = Callable[[Operator, InputGenerator, int], list[Sample]]


@dataclass(frozen=True)
class Overload:
    """Makes the calls of one operator at a length `n`."""

    op: Operator
    calls: Calls
    differentiated: tuple[int, ...] = ()  # the operands whose gradients are judged too


def _own(name: str, function: Function, bound: Bound, dtype: DType = FLOAT32) -> Operator:
    """Describe a function that OpInfo lacks, or one of this module's."""
    writes = (0,) if function.__name__.startswith("__i") else ()
    op = Operator(name, function, function, (dtype,), writes=writes, returns=not writes)
    return by_oracle(op, bound)


def _listed(name: str, bound: Bound = tolerances.exact) -> Operator:
    return operator(name, bound=bound, dtypes=(FLOAT32,))


def _shifts(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    return [op(data.whole(0, 999, n), by) for by in (3, data.whole(0, 9, n))]


def _whole_tensor(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    return [op(data.random(n)), op(data.random(n, 2))]


def _in_place(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    return [replace(op, writes=(0,), returns=False)(data.random(n) * 4, inplace=True)]


def _grid(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    """Quantise eighths with an odd numerator in steps of a half, so that none is a tie."""
    x = data.whole(-20, 20, 2, n) * 0.25 + 0.125
    if "tensor" in op.name:
        return [op(x, 0.5, 3, 0, 9)]
    zero_points = Operand.of([3, 5], INT32)
    return [op(x, data.tensor([0.5, 1]), zero_points, 0, 0, 9)]


def weight_norm(direction: torch.Tensor, length: torch.Tensor) -> torch.Tensor:
    layer = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1, 1, device="meta"))
    weight: torch.Tensor = layer.parametrizations.weight[0](length, direction)
    return weight


_OVERLOADS = [
    *(
        Overload(_own(name, getattr(torch.Tensor, name), tolerances.exact, INT32), _shifts)
        for name in ("__lshift__", "__rshift__", "__ilshift__", "__irshift__")
    ),
    *(Overload(_listed(name), _whole_tensor) for name in ("median", "nanmedian")),
    *(
        Overload(_listed(f"nn.functional.{name}", tolerances.elementwise), _in_place)
        for name in ("hardswish", "hardtanh")
    ),
    Overload(
        _listed("bucketize"), lambda op, data, n: [op(2.5, data.tensor(np.linspace(-7, 9, n)))]
    ),
    Overload(
        _listed("isin"),
        lambda op, data, n: [op(3.0, data.whole(0, 9, n)), op(data.whole(0, 9, n), 3.0)],
    ),
    Overload(_listed("remainder"), lambda op, data, n: [op(-23.0, data.whole(1, 9, n))]),
    Overload(
        _listed("unique_consecutive"),
        lambda op, data, n: [op(data.whole(0, 1, n, 2), return_counts=True, dim=0)],
    ),
    Overload(
        _listed("_foreach_add"),
        lambda op, data, n: [op([data.whole(0, 9, n), data.whole(0, 9, 3)], data.full(2), alpha=3)],
    ),
    Overload(
        _listed("_foreach_pow", tolerances.elementwise),
        lambda op, data, n: [op(1.5, [data.random(n), data.random(3)])],
    ),
    Overload(
        _own("nn.functional.interpolate", F.interpolate, tolerances.normwise),
        lambda op, data, n: [
            op(data.random(1, 2, 7, min(n, 67)), (3, 4), mode="bicubic", antialias=True)
        ],
        (0,),
    ),
    Overload(
        _own("nn.utils.weight_norm", weight_norm, tolerances.normwise),
        lambda op, data, n: [op(data.random(3, n), data.random(3, 1))],
        (0, 1),
    ),
    *(
        Overload(_own(each.__name__, each, tolerances.in_own_dtype), _grid)
        for each in (torch.fake_quantize_per_tensor_affine, torch.fake_quantize_per_channel_affine)
    ),
]
_BY_NAME = {each.op.name: each for each in _OVERLOADS}


@check(*(each.op for each in _OVERLOADS), dtypes=(FLOAT32, INT32), modes=EAGER)
def values(op: Operator, data: InputGenerator) -> Samples:
    """An overload that OpInfo leaves out, or keeps short, is right on short and long inputs."""
    overload = _BY_NAME[op.name]
    for n in _LENGTHS:
        for sample in overload.calls(op, data, n):
            yield sample
            if overload.differentiated and n <= _MOST_FOR_A_GRADIENT:
                yield gradient(sample, data, overload.differentiated)


def gamma(concentration: torch.Tensor) -> torch.Tensor:
    return torch.distributions.Gamma(concentration, 2.0).sample()


def beta(concentration: torch.Tensor) -> torch.Tensor:
    return torch.distributions.Beta(concentration, torch.ones_like(concentration)).sample()


def random_(like: torch.Tensor, below: int) -> torch.Tensor:
    return torch.empty_like(like).random_(below)


_POISSON = [math.exp(-2.5) * 2.5**k / math.factorial(k) for k in range(40)]
# For each function: its arguments, of which a float is a tensor's value, and its quantile function.
_LAWS: dict[Function, tuple[tuple[float, ...], Quantile]] = {
    torch.poisson: ((2.5,), discrete([*range(40)], _POISSON)),
    torch.binomial: ((2.0, 0.25), discrete([0, 1, 2], [9 / 16, 6 / 16, 1 / 16])),
    torch.normal: ((1, 2.5), normal(1, 2.5)),
    gamma: ((1.0,), lambda q: -np.log1p(-q) / 2),
    beta: ((2.0,), np.sqrt),
    random_: ((0.0, 7), lambda q: np.floor(7 * q)),
}


def _drawing(function: Function) -> Operator:
    def reference(*_: object) -> list[Expected]:
        return [band(_LAWS[function][1], FLOAT32)]

    return Operator(function.__name__, function, reference, canonical_form=canonical.ascending)


@check(*map(_drawing, _LAWS), dtypes=(FLOAT32,), modes=EAGER)
def distribution(op: Operator, data: InputGenerator) -> Samples:
    """The draws of a random function that OpInfo leaves out have the documented distribution."""
    arguments, _ = _LAWS[op.function]
    yield op(*(data.full(x, *SHAPE) if isinstance(x, float) else x for x in arguments))
