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
from functools import lru_cache, partial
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


def targets(body: Body, architecture: Architecture, dtype: torch.dtype) -> dict[str, Target]:
    """Return what is expected of each result of the body, if it runs in `dtype` or is autocast."""
    start, right = _exactly(_nothing, architecture), _exactly(body, architecture)
    runs = [in_float64(body, architecture, rounding(dtype, grid)) for grid in _GRIDS]

    def bound(name: str) -> float:
        spread = max(largest(run[name] - right[name]) for run in runs)
        change = largest(right[name] - start.get(name, 0))
        floor = 2 * torch.finfo(dtype).eps * change + _FLOAT32_ERROR * largest(right[name])
        return _MARGIN * spread + floor

    return {name: Target(values, bound(name)) for name, values in right.items()}


def largest(x: torch.Tensor) -> float:
    return float(x.abs().max())


def in_float64(
    body: Body, architecture: Architecture, mode: AbstractContextManager[Any]
) -> Tensors:
    """Run the body on the CPU in float64, within `mode`."""
    with cpu.reference_work():
        job = Job(architecture, _CPU, torch.float64)
        with mode:
            found = body(job)
        return job.results(found)


def rounding(dtype: torch.dtype, grid: float) -> AbstractContextManager[Any]:
    """Within the block, round what each kernel reads as `dtype` would, but to another grid.

    Random noise would not do. Equal values round alike, so their errors add up and do not cancel.
    """
    return torch_private.intercepting_kernels(partial(_with_rounded_operands, dtype, grid))


def functions_called(body: Body, architecture: Architecture) -> list[str]:
    """Return the names of the functions of torch that the body calls."""
    names = set()

    class Listing(TorchFunctionMode):
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            names.add(function.__name__.strip("_"))
            return function(*args, **kwargs or {})

    in_float64(body, architecture, Listing())
    return sorted(names)


@lru_cache(maxsize=4)
def _exactly(body: Body, architecture: Architecture) -> Tensors:
    return in_float64(body, architecture, nullcontext())


def _nothing(job: Job) -> Tensors:
    return {}


def _with_rounded_operands(
    dtype: torch.dtype, grid: float, kernel: Any, args: Any, kwargs: Any
) -> Any:
    name = kernel.overloadpacket.__name__
    if kernel.is_view or name.endswith("_"):  # it must reach the operand's own memory
        return kernel(*args, **kwargs)
    roundings = _ROUNDINGS_IN_A_FLOAT32_KERNEL if dtype is torch.float32 else 1

    def rounded(x: Any) -> Any:
        if not isinstance(x, torch.Tensor) or x.dtype is not torch.float64:
            return x
        error = ((x * grid).to(dtype).double() / grid - x).nan_to_num()  # an infinity is exact
        return x.add(error, alpha=roundings)

    # Batch norm writes to its running statistics, though its name does not say so.
    written = (3, 4) if name == "native_batch_norm" else ()
    return kernel(*(x if n in written else rounded(x) for n, x in enumerate(args)), **kwargs)
