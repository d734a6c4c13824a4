"""Works out what a network must compute, from the CPU in float64, and how far rounding moves that.

The network runs once as it is, and several times with the operands of every kernel rounded to the
case's dtype. Each such run rounds to a grid of its own, and so stands for another correct device.
With `change` a tensor's distance from its initial value, if it has one, and else the tensor itself:

    spread = the largest |rounded run - reference|, over the runs and the tensor's elements
    bound  = 4 * spread + 2 * eps * max|change| + 16 * (float32's eps) * max|reference|

So each tensor is judged on its own scale, however small that is.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from conformance.checks.kinds.network_job import Job, Tensors
from conformance.devices import torch_private
from conformance.opinfo import cpu

Body = Callable[[Job], Tensors]
Architecture = Callable[[], Any]

_CPU = torch.device("cpu")
_GRIDS = (1.07, 1.19, 1.37, 1.53, 1.71, 1.87)  # a run rounds x as `round(x * grid) / grid`
_MARGIN = 4  # a safety factor, since the rounded runs are only samples
# A 16-bit kernel computes in float32, and rounds once. A float32 kernel rounds at each step of its
# sums and its functions, and so gets up to 16 ULPs.
_ROUNDINGS_IN_A_FLOAT32_KERNEL = 32
_FLOAT32_ERROR = _ROUNDINGS_IN_A_FLOAT32_KERNEL * torch.finfo(torch.float32).eps / 2


@dataclass(frozen=True)
class Target:
    """The right values of one tensor, and the error that each of its elements may have."""

    values: torch.Tensor
    bound: float


@dataclass(frozen=True)
class Precision:
    """How coarsely a correct device may compute in one case. A 16-bit dtype is that of autocast."""

    dtype: torch.dtype
    flushes: bool = False  # whether its profile declares that it flushes subnormal numbers

    @property
    def autocast(self) -> torch.dtype | None:
        return None if self.dtype is torch.float32 else self.dtype

    def rounded(self, x: torch.Tensor, grid: float) -> torch.Tensor:
        """Round float64 values as the dtype would, but to another grid.

        Random noise would not do. Equal values round alike, so their errors add up.
        """
        error = ((x * grid).to(self.dtype).double() / grid - x).nan_to_num()  # infinities are exact
        x = x.add(error, alpha=1 if self.autocast else _ROUNDINGS_IN_A_FLOAT32_KERNEL)
        return x.masked_fill_(x.abs() < torch.finfo(self.dtype).tiny, 0) if self.flushes else x


def targets(body: Body, architecture: Architecture, precision: Precision) -> dict[str, Target]:
    """Return what is expected of each of the body's results, and of the network's final state."""
    start = _in_float64(lambda job: {}, architecture, nullcontext())
    right = _in_float64(body, architecture, nullcontext())
    runs = [rounded_run(body, architecture, precision, grid) for grid in _GRIDS]
    eps = torch.finfo(precision.dtype).eps

    def bound(name: str) -> float:
        spread = max(largest(run[name] - right[name]) for run in runs)
        change = largest(right[name] - start.get(name, 0))
        return _MARGIN * spread + 2 * eps * change + _FLOAT32_ERROR * largest(right[name])

    return {name: Target(values, bound(name)) for name, values in right.items()}


def largest(x: torch.Tensor) -> float:
    return float(x.abs().max())


def rounded_run(
    body: Body, architecture: Architecture, precision: Precision, grid: float
) -> Tensors:
    """Run the body in float64, but round all that each kernel reads."""
    handler = partial(_with_rounded_operands, partial(precision.rounded, grid=grid))
    # Autocast leaves float64 alone, but the body scales its loss as it does on the device.
    return _in_float64(
        body, architecture, torch_private.intercepting_kernels(handler), precision.autocast
    )


def functions_called(body: Body, architecture: Architecture) -> list[str]:
    """Return the names of the functions of torch that the body calls."""
    names = set()

    class Listing(TorchFunctionMode):
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            names.add(function.__name__.strip("_"))
            return function(*args, **kwargs or {})

    _in_float64(body, architecture, Listing())
    return sorted(names)


def _in_float64(
    body: Body,
    architecture: Architecture,
    mode: AbstractContextManager[Any],
    autocast: torch.dtype | None = None,
) -> Tensors:
    with cpu.reference_work():
        job = Job(architecture, _CPU, torch.float64, autocast)
        with mode:
            found = body(job)
        return job.results(found)


def _with_rounded_operands(
    rounded: Callable[[torch.Tensor], torch.Tensor], kernel: Any, args: Any, kwargs: Any
) -> Any:
    name = kernel.overloadpacket.__name__
    if kernel.is_view or name.endswith("_"):  # it must reach the operand's own memory
        return kernel(*args, **kwargs)
    # Batch norm writes to its running statistics, though its name does not say so.
    written = (3, 4) if name == "native_batch_norm" else ()
    operands = (
        rounded(x) if torch.is_tensor(x) and x.dtype is torch.float64 and n not in written else x
        for n, x in enumerate(args)
    )
    return kernel(*operands, **kwargs)
