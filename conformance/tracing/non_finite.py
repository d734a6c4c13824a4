"""Tells whether tensors hold an infinity or a NaN, cheaply enough to ask after every call."""

from __future__ import annotations

import math
import operator
from enum import IntEnum
from functools import reduce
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
    numbers = [leaf for leaf in leaves(value) if isinstance(leaf, float)]
    tensors = [x for x in tensors_in(value) if x.is_floating_point() and x.numel()]
    if tensors and not _has_finite_sum(tensors):
        # A sum may overflow, and the device's kernels are in doubt, so the host decides.
        doubtful = (x for x in tensors if not _has_finite_sum([x]))
        numbers += [bound.item() for x in doubtful for bound in x.cpu().aminmax()]
    if any(map(math.isnan, numbers)):
        return Health.NAN
    return Health(any(map(math.isinf, numbers)))


def _has_finite_sum(tensors: list[torch.Tensor]) -> bool:
    """Wait for the device only once, however many tensors there are."""
    try:
        return math.isfinite(reduce(operator.add, (x.sum() for x in tensors)).item())
    except NotImplementedError:
        return False
