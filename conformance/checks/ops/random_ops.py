"""Random operators, judged by the distribution of many draws."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.numerics.dtypes import FLOAT64, FLOATS, Array, DType
from conformance.numerics.expected import Anything, Expected
from conformance.numerics.layouts import STEP_SLICED, TRANSPOSED
from conformance.numerics.references.functions import F
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import DEVICE, Operator, Sample
from conformance.samples.variants import every_layout

SHAPE = (101, 199)
COUNT = math.prod(SHAPE)
FALSE_ALARM = 1e-12  # the chance that a correct device fails one call
# Dvoretzky, Kiefer and Wolfowitz: the share by which a rank may stray, save for that chance.
STRAY = math.sqrt(math.log(2 / FALSE_ALARM) / (2 * COUNT))
_FURTHEST = 1e-15  # the tail beyond which no draw is expected

Quantile = Callable[[Array], Array]


def normal(mean: float, spread: float) -> Quantile:
    return np.vectorize(NormalDist(mean, spread).inv_cdf)


def steps(values: list[float], chances: list[float]) -> Quantile:
    return lambda q: np.array(values)[np.searchsorted(np.cumsum(chances[:-1]), q)]


@dataclass(frozen=True)
class Law:
    quantile: Quantile
    call: Callable[[Operator, InputGenerator], Sample]
    in_place: bool = False


def on_ones(*args: Any, **options: Any) -> Callable[[Operator, InputGenerator], Sample]:
    return lambda op, data: op(data.full(1, *SHAPE), *args, **options)


def anew(*args: Any) -> Callable[[Operator, InputGenerator], Sample]:
    return lambda op, data: op(*args, SHAPE, dtype=data.dtype, device=DEVICE)


LAWS = {
    "uniform": Law(lambda q: 5 * q - 2, on_ones(-2, 3), in_place=True),
    "exponential": Law(lambda q: -np.log1p(-q) / 2.5, on_ones(2.5), in_place=True),
    "cauchy": Law(lambda q: 2 + 0.5 * np.tan(np.pi * (q - 0.5)), on_ones(2, 0.5), in_place=True),
    "geometric": Law(lambda q: np.ceil(np.log1p(-q) / np.log(0.7)), on_ones(0.3), in_place=True),
    "log_normal": Law(lambda q: np.exp(normal(0.5, 0.25)(q)), on_ones(0.5, 0.25), in_place=True),
    "normal": Law(normal(1, 2.5), on_ones(2.5)),
    "randn": Law(normal(0, 1), anew()),
    "randn_like": Law(normal(0, 1), on_ones()),
    "rand_like": Law(lambda q: q, on_ones()),
    "randint": Law(lambda q: np.floor(7 * q) + 2, anew(2, 9)),
    "randint_like": Law(lambda q: np.floor(7 * q) + 2, on_ones(2, 9)),
    "bernoulli": Law(steps([0, 1], [0.75, 0.25]), lambda op, data: op(data.full(0.25, *SHAPE))),
    "multinomial": Law(
        steps([1, 2, 4], [0.125, 0.625, 0.25]),
        lambda op, data: op(data.tensor([0, 1, 5, 0, 2, 0]), COUNT, replacement=True),
    ),
    f"{F}dropout": Law(steps([0, 4 / 3], [0.25, 0.75]), on_ones(0.25)),
    f"{F}rrelu": Law(
        lambda q: 0.25 * q - 0.5,
        lambda op, data: op(data.full(-1, *SHAPE), 0.25, 0.5, training=True),
    ),
}


def band(quantile: Quantile, dtype: DType) -> Expected:
    """Where each of the sorted draws may lie."""
    ranks = (np.arange(COUNT) + 0.5) / COUNT
    stray = STRAY + 1 / COUNT + dtype.eps  # a narrow type has few uniform numbers to start from
    low, high = (
        quantile(np.clip(ranks + shift, _FURTHEST, 1 - _FURTHEST)) for shift in (-stray, stray)
    )
    low, high = low - np.abs(low) * 2 * dtype.eps, high + np.abs(high) * 2 * dtype.eps
    middle, reach = (low + high) / 2, (high - low) / 2
    expected = Expected(FLOAT64, middle, reach + 16 * _FURTHEST * (reach + np.abs(middle) + 1))
    return expected.or_else(
        Anything(FLOAT64, middle), where=np.maximum(-low, high) > dtype.limits[1]
    )


def _operator(name: str, law: Law) -> Operator:
    def reference(*args: Any, **options: Any) -> list[Expected]:
        dtype = options.get("dtype") or args[0].dtype
        return [band(law.quantile, dtype), *[Anything(dtype, np.zeros(SHAPE))] * law.in_place]

    own = {"function": getattr(torch.Tensor, f"{name}_"), "writes": (0,)} if law.in_place else {}
    return operator(name, reference, canonical_form=canonical.ascending, **own)


@check(*(_operator(name, law) for name, law in LAWS.items()), dtypes=FLOATS, modes=EAGER)
def distribution(op: Operator, data: InputGenerator) -> Samples:
    """The draws have the documented distribution, for every parameter and in every element."""
    sample = LAWS[op.name].call(op, data)
    yield sample
    yield from every_layout(sample, (TRANSPOSED, STEP_SLICED))
