"""Compares a compiled function with the same function run eagerly, forward and backward.

The bound comes from further eager runs in which each result is moved by a random rounding error.
They come in pairs of opposite errors, so that one of the two crosses any nearby step, as of a ReLU.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from conformance.devices import torch_private
from conformance.devices.transfer import dtype_name
from conformance.numerics.dtypes import DTYPES, FLOAT32
from conformance.tracing.accuracy import Settings, accuracy_of
from conformance.tracing.arguments import oddity_of
from conformance.tracing.kernels import kernel_of, tensors_in
from conformance.tracing.references.reference import SELECTING, STEPWISE

Results = dict[str, torch.Tensor]

_ROUNDINGS = 16
_WIDE_ROUNDINGS = 64  # a wide type's noise also stands for sums in another order
_MARGIN = 4
_MOST_PAIRS = 6
_PERIOD = 65537  # of the noise; a prime, so that no two rows get the same


def results_of(function: Callable[..., Any], inputs: Sequence[Any]) -> Results:
    """Run the function on copies, and return its outputs, its inputs afterwards and gradients."""

    def copy(x: torch.Tensor) -> torch.Tensor:
        if 0 in x.stride():
            return x
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device).copy_(x)

    tensors = {n: x for n, x in enumerate(inputs) if torch.is_tensor(x)}
    leaves = {n: x.detach().requires_grad_(x.requires_grad) for n, x in tensors.items()}
    copies = {n: copy(x) for n, x in leaves.items()}
    returned = function(*(copies.get(n, x) for n, x in enumerate(inputs)))
    outputs = {f"output {n}": y for n, y in enumerate(returned) if torch.is_tensor(y)}
    results = outputs | {f"input {n}": x for n, x in copies.items() if not x.requires_grad}
    results = {name: x.detach().to("cpu", copy=True) for name, x in results.items()}
    ends = [y for y in outputs.values() if y.requires_grad]
    starts = {n: x for n, x in leaves.items() if x.requires_grad}
    if ends and starts:
        generator = torch.Generator().manual_seed(0)
        grads = [torch.randn(y.shape, generator=generator, device="cpu").to(y) for y in ends]
        with torch.autocast(ends[0].device.type, enabled=False):
            found = torch.autograd.grad(ends, [*starts.values()], grads, materialize_grads=True)
        results |= {f"gradient of input {n}": g.cpu() for n, g in zip(starts, found, strict=True)}
    return results


def distance(got: torch.Tensor, right: torch.Tensor) -> tuple[float, float]:
    """Return the root mean square and the largest of the differences, where `right` is finite."""
    if (got.shape, got.dtype) != (right.shape, right.dtype):
        return math.inf, math.inf
    if not (right.is_floating_point() or right.is_complex()):
        differences = (got != right).double()
    else:
        wide = torch.promote_types(right.dtype, torch.float32)
        differences = (got.to(wide) - right).abs().where(right.isfinite(), 0)
    largest = differences.max().item() if differences.numel() else 0
    if not 0 < largest < math.inf:
        return (0, 0) if largest == 0 else (math.inf, math.inf)
    return largest * (differences / largest).square().mean().sqrt().item(), largest


@dataclass(frozen=True)
class Difference:
    """How far one result of the compiled function lies from the eager one."""

    name: str
    norm: int  # which of the numbers that `distance` returns
    size: float
    bound: float

    @property
    def share(self) -> float:
        if self.size <= self.bound:
            return self.size / self.bound if 0 < self.bound < math.inf else 0
        return self.size / self.bound if self.bound else math.inf

    @property
    def is_wrong(self) -> bool:
        return self.size > self.bound

    def __str__(self) -> str:
        if self.size == math.inf:
            return f"{self.name} has a NaN, an infinity, a shape or a dtype that it has not eagerly"
        measure = ("in root mean square", "at most")[self.norm]
        return f"{self.name} is off by {self.size:.3g} {measure}, bound {self.bound:.3g}"


def worst_difference(
    compiled: Results, eager: Results, rerun: Callable[[], Results], settings: Settings
) -> Difference | None:
    """Return the result that is nearest its bound, or furthest beyond. `rerun` runs eagerly."""
    names = [name for name in eager if name in compiled]
    sizes = np.array([distance(compiled[name], eager[name]) for name in names]).reshape(-1, 2)
    floors = np.array([_floor(eager[name]) for name in names]).reshape(-1, 2)
    moved = np.zeros_like(sizes)
    for seed in range(_MOST_PAIRS):
        if not (doubtful := np.flatnonzero((sizes > floors + _MARGIN * moved).any(axis=1))).size:
            break
        for sign in (1, -1):
            with torch_private.intercepting_kernels(_Noise(seed, sign, settings)):
                noisy = rerun()
            for n in doubtful:
                moved[n] = np.maximum(moved[n], distance(noisy[names[n]], eager[names[n]]))
    bounds = floors + _MARGIN * moved
    differences = (
        Difference(name, norm, float(sizes[n, norm]), float(bounds[n, norm]))
        for n, name in enumerate(names)
        for norm in (0, 1)
    )
    return max(differences, key=lambda each: each.share, default=None)


def _floor(result: torch.Tensor) -> tuple[float, float]:
    dtype = DTYPES[dtype_name(result)].real
    if not dtype.is_float:
        return 0, 0
    share = max(_ROUNDINGS * dtype.accumulator.eps, dtype.eps)
    tiny = max(dtype.accumulator.smallest_normal, dtype.smallest_subnormal)
    mean, largest = distance(torch.zeros_like(result), result)
    return share * mean + tiny, share * largest + tiny


class _Noise:
    """Runs each kernel, and moves its results as other roundings would."""

    def __init__(self, seed: int, sign: int, settings: Settings) -> None:
        self._rng = np.random.default_rng(seed)
        self._numbers = torch.from_numpy(sign * self._rng.standard_normal(_PERIOD, np.float32))
        self._settings = settings

    def __call__(self, overload: Any, args: Any, kwargs: Any) -> Any:
        returned, kernel = overload(*args, **kwargs), kernel_of(overload)
        if kernel is None or kernel.not_judged or oddity_of(returned):
            return returned
        if kernel.is_one_of(f"{SELECTING}|{STEPWISE}") and not kernel.is_one_of("_to_copy|copy"):
            return returned
        outputs = [*tensors_in(returned if returned is not None else args[0])]
        has_scratch = not (kernel.takes_lists or "backward" in kernel.name)
        for x in outputs[:1] if has_scratch else outputs:
            is_home = kernel.is_one_of("_to_copy") and x.device != args[0].device and x.is_cpu
            if (x.is_floating_point() or x.is_complex()) and 0 not in x.stride() and not is_home:
                dtype = DTYPES[dtype_name(x)].real
                eps = accuracy_of(kernel, dtype, self._settings).operands
                self._move(x, eps * (_WIDE_ROUNDINGS if eps <= FLOAT32.eps else 1))
        return returned

    def _move(self, x: torch.Tensor, size: float) -> None:
        numbers = self._numbers.roll(int(self._rng.integers(_PERIOD)))[: x.numel()].to(x.device)
        noise = numbers.repeat(-(-x.numel() // _PERIOD))[: x.numel()].view(x.shape)
        moved = x + x * (noise * size)
        # A whole number is most likely exact, and may become an index.
        x.copy_(moved if x.is_complex() else torch.where(x == x.round(), x, moved))
