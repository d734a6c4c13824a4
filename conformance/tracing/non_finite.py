"""Tells whether tensors hold an infinity or a NaN, cheaply enough to ask after every call."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any

import torch

from conformance.numerics.nested import leaves
from conformance.tracing.kernels import tensors_in


class Health(IntEnum):
    """The worst number in some tensors."""

    FINITE = 0
    INFINITY = 1
    NAN = 2

    def __str__(self) -> str:
        return ("", "infinity", "NaN")[self]


def health_of(value: Any) -> Health:
    """Return the worst number among the tensors and the floats in a value."""
    numbers = (Health.NAN if math.isnan(x) else Health(math.isinf(x)) for x in _floats(value))
    return max([*numbers, *map(_health, tensors_in(value))], default=Health.FINITE)


def _floats(value: Any) -> list[float]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, float)]


def _health(x: torch.Tensor) -> Health:
    if not x.is_floating_point() or not x.numel():
        return Health.FINITE
    try:
        if math.isfinite(x.sum().item()):
            return Health.FINITE
    except NotImplementedError:
        pass
    # A sum may overflow, and the device's kernels are in doubt, so the host decides.
    low, high = (bound.item() for bound in x.cpu().aminmax())
    return Health.NAN if math.isnan(high) else Health(math.isinf(low) or math.isinf(high))
