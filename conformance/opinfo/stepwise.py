"""Measures how far the rounding of its own steps can move a derivative.

A derivative is a chain of kernels whose terms may cancel. Moving the inputs does not show that,
since the terms move together, and the CPU's error is a single draw that may happen to be 0.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from conformance.devices import torch_private
from conformance.devices.call import Output
from conformance.numerics.dtypes import Array, DType
from conformance.numerics.nested import leaves
from conformance.opinfo import cpu
from conformance.opinfo.oracle import Oracle
from conformance.samples.sample import Operator, Sample

_RUNS = 4
_MOST_EPSILONS = 4  # with a bound's margin, the 16 that an elementwise function is allowed
_SOLVERS = re.compile("linalg_(?!.*norm)")


@dataclass(frozen=True, eq=False)
class Stepwise(Oracle):
    """An oracle whose bound also allows for an error in the result of each kernel."""

    def perturbed_runs(self, sample: Sample, precision: DType) -> list[list[Output]]:
        found = super().perturbed_runs(sample, precision)
        rounding = partial(_with_errors, np.random.default_rng(0), precision)
        for _ in range(_RUNS):
            with suppress(cpu.CpuRefusesError), torch_private.intercepting_kernels(rounding):
                found.append(cpu.in_double(sample))
        return found


def stepwise(op: Operator) -> Operator:
    """Return the operator, whose reference is an Oracle, with a Stepwise one in its place."""
    return replace(op, reference=Stepwise(**vars(op.reference)))


def _with_errors(
    rng: np.random.Generator, precision: DType, kernel: Any, args: Any, kwargs: Any
) -> Any:
    """Call the kernel, and round each of its results to `precision` with a random error."""

    def factors(x: torch.Tensor) -> Array:
        return np.asarray(1 + rng.uniform(-1, 1, x.shape) * _MOST_EPSILONS * precision.eps)

    if _SOLVERS.search(str(kernel)):  # a stable one is exact for a matrix near the given one
        args = [x * x.new_tensor(factors(x)) if _has_doubles(x) and x.ndim > 1 else x for x in args]
    result = kernel(*args, **kwargs)
    for x in () if kernel.is_view else filter(_has_doubles, leaves(result)):
        values = x.numpy(force=True)
        moved = precision.round(values * factors(x))
        # An exact value is kept, so that a maximum still equals the element that it came from.
        # So is one that overflows, such as the lowest float64 that stands for a logarithm of 0.
        np.copyto(values, moved, where=(precision.round(values) != values) & np.isfinite(moved))
    return result


def _has_doubles(x: Any) -> bool:
    return torch.is_tensor(x) and x.dtype is torch.float64 and x.is_cpu and x.data_ptr() != 0
