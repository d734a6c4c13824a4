"""Checks of random operators, by the distribution of many draws: the family `draws`."""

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
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import DEVICE, Operator, Sample
from conformance.samples.variants import every_layout

SHAPE = (101, 199)
COUNT = math.prod(SHAPE)
FALSE_ALARM = 1e-12  # the chance that a correct device fails one call
# By the Dvoretzky-Kiefer-Wolfowitz inequality, the empirical distribution function of COUNT correct
# draws is within this of the true one, except with probability FALSE_ALARM.
MAX_DEVIATION = math.sqrt(math.log(2 / FALSE_ALARM) / (2 * COUNT))
_FURTHEST = 1e-15  # no draw is expected in a tail of this probability

Quantile = Callable[[Array], Array]


def normal(mean: float, spread: float) -> Quantile:
    return np.vectorize(NormalDist(mean, spread).inv_cdf)


def discrete(values: list[float], chances: list[float]) -> Quantile:
    """Return the quantile function of a distribution over those values."""
    return lambda q: np.array(values)[np.searchsorted(np.cumsum(chances[:-1]), q)]


@dataclass(frozen=True)
class Distribution:
    """Holds a random operator's quantile function, and makes the call that should follow it."""

    quantile: Quantile
    call: Callable[[Operator, InputGenerator], Sample]
    in_place: bool = False


def on_ones(*args: Any, **options: Any) -> Callable[[Operator, InputGenerator], Sample]:
    """Return a maker of the call on a tensor of ones, with those further arguments."""
    return lambda op, data: op(data.full(1, *SHAPE), *args, **options)


def from_shape(*args: Any) -> Callable[[Operator, InputGenerator], Sample]:
    """Return a maker of the call for a factory function, which takes a shape and a dtype."""
    return lambda op, data: op(*args, SHAPE, dtype=data.dtype, device=DEVICE)


DISTRIBUTIONS = {
    "uniform": Distribution(lambda q: 5 * q - 2, on_ones(-2, 3), in_place=True),
    "exponential": Distribution(lambda q: -np.log1p(-q) / 2.5, on_ones(2.5), in_place=True),
    "cauchy": Distribution(
        lambda q: 2 + 0.5 * np.tan(np.pi * (q - 0.5)), on_ones(2, 0.5), in_place=True
    ),
    "geometric": Distribution(
        lambda q: np.ceil(np.log1p(-q) / np.log(0.7)), on_ones(0.3), in_place=True
    ),
    "log_normal": Distribution(
        lambda q: np.exp(normal(0.5, 0.25)(q)), on_ones(0.5, 0.25), in_place=True
    ),
    "normal": Distribution(normal(1, 2.5), on_ones(2.5)),
    "randn": Distribution(normal(0, 1), from_shape()),
    "randn_like": Distribution(normal(0, 1), on_ones()),
    "rand_like": Distribution(lambda q: q, on_ones()),
    "randint": Distribution(lambda q: np.floor(7 * q) + 2, from_shape(2, 9)),
    "randint_like": Distribution(lambda q: np.floor(7 * q) + 2, on_ones(2, 9)),
    "bernoulli": Distribution(
        discrete([0, 1], [0.75, 0.25]), lambda op, data: op(data.full(0.25, *SHAPE))
    ),
    "multinomial": Distribution(
        discrete([1, 2, 4], [0.125, 0.625, 0.25]),
        lambda op, data: op(data.tensor([0, 1, 5, 0, 2, 0]), COUNT, replacement=True),
    ),
    f"{FUNCTIONAL}dropout": Distribution(discrete([0, 4 / 3], [0.25, 0.75]), on_ones(0.25)),
    f"{FUNCTIONAL}rrelu": Distribution(
        lambda q: 0.25 * q - 0.5,
        lambda op, data: op(data.full(-1, *SHAPE), 0.25, 0.5, training=True),
    ),
}


def band(quantile: Quantile, dtype: DType) -> Expected:
    """Return the interval in which each of the sorted draws must lie."""
    ranks = (np.arange(COUNT) + 0.5) / COUNT
    stray = (
        MAX_DEVIATION + 1 / COUNT + dtype.eps
    )  # eps, since a narrow dtype has few uniform values
    low, high = (
        quantile(np.clip(ranks + shift, _FURTHEST, 1 - _FURTHEST)) for shift in (-stray, stray)
    )
    low, high = low - np.abs(low) * 2 * dtype.eps, high + np.abs(high) * 2 * dtype.eps
    middle, reach = (low + high) / 2, (high - low) / 2
    expected = Expected(FLOAT64, middle, reach + 16 * _FURTHEST * (reach + np.abs(middle) + 1))
    return expected.or_else(
        Anything(FLOAT64, middle), where=np.maximum(-low, high) > dtype.limits[1]
    )


def _operator(name: str, law: Distribution) -> Operator:
    def reference(*args: Any, **options: Any) -> list[Expected]:
        dtype = options.get("dtype") or args[0].dtype
        expected = [band(law.quantile, dtype)]
        if law.in_place:  # the tensor that is written holds the same draws, unsorted
            expected.append(Anything(dtype, np.zeros(SHAPE)))
        return expected

    own = {"function": getattr(torch.Tensor, f"{name}_"), "writes": (0,)} if law.in_place else {}
    return operator(name, reference, canonical_form=canonical.ascending, **own)


@check(*(_operator(name, law) for name, law in DISTRIBUTIONS.items()), dtypes=FLOATS, modes=EAGER)
def distribution(op: Operator, data: InputGenerator) -> Samples:
    """The draws have the documented distribution, for every parameter and in every element."""
    sample = DISTRIBUTIONS[op.name].call(op, data)
    yield sample
    yield from every_layout(sample, (TRANSPOSED, STEP_SLICED))
