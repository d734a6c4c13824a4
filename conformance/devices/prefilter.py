"""Runs a function on every float32 value, and keeps the results that look worst.

The prefilter only ranks results, against the same operator in float64. The results that it keeps
are then judged on the host against the real reference.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from conformance.devices.call import Output, on_device
from conformance.devices.transfer import download, dtype_name
from conformance.numerics.dtypes import FLOAT32, Array
from conformance.numerics.nested import leaves
from conformance.system import host_work

Unary = Callable[[torch.Tensor], object]

RUN = 2**16  # the inputs in one run of consecutive floats, over which a bound hardly changes
_EXPONENT_BITS, _ONE = 0x7F800000, 0x3F800000
# Finite replacements for NaN and the infinities, so that a wrong one is a large absolute error.
_STAND_INS = (1.2345e38, 2.3456e38, -2.3456e38)


@dataclass(frozen=True)
class Candidates:
    """The results kept from each run: for its first input, a random one, and the worst errors."""

    screened: int  # how many inputs were scanned
    inputs: Array
    outputs: list[Output]
    references: list[Array]  # the float64 results that the outputs were ranked against


def chunk_size(scratch_device: torch.device) -> int:
    """Return how many inputs to scan at once: enough to fill a GPU, or few for a CPU's cache."""
    if scratch_device.type != "cpu":
        return 2**24
    return RUN << min(torch.get_num_threads().bit_length(), 6)


def chunk_starts(size: int) -> Sequence[int]:
    """Return the bits of each chunk's first input, as an int32."""
    return range(-(2**31), 2**31, size)


@dataclass(frozen=True)
class Prefilter:
    """Scans all float32 inputs of a unary function for the results most likely to be wrong."""

    torch_device: torch.device  # runs the function under test
    scratch_device: torch.device  # runs the float64 reference and the ranking; may be the CPU
    rng: np.random.Generator
    heartbeat: Callable[[], None]  # is called after each chunk

    def scan(self, tested: Unary, reference: Unary) -> Candidates:
        size = chunk_size(self.scratch_device)
        return self._scan(tested, reference, chunk_starts(size), size)

    def works_for(self, reference: Unary) -> bool:
        """Return whether the scratch device can run `reference` and rank errors correctly.

        It has to find a planted NaN, and a planted error that is too small for float32 to show.
        """
        tiny_errors, nan_error = torch.zeros(2 * RUN, dtype=torch.float64), torch.zeros(2 * RUN)
        tiny_errors[1], tiny_errors[RUN - 4], nan_error[RUN + 5] = 2.0**-40, 2.0**-39, math.nan
        try:
            self._scan(reference, reference, [_ONE], RUN)
            candidates = self._scan(
                lambda x: x + nan_error.to(x.device),
                lambda x: x + tiny_errors.to(x.device),
                [_ONE],
                2 * RUN,
            )
        except Exception:
            return False
        return {RUN - 4, RUN + 5} <= {*(candidates.inputs[-4:].view(np.int32) - _ONE)}

    def _scan(
        self, tested: Unary, reference: Unary, starts: Sequence[int], size: int
    ) -> Candidates:
        offsets = torch.arange(size, dtype=torch.int32).to(self.scratch_device)
        firsts = torch.arange(0, size, RUN).to(self.scratch_device)
        samples = torch.tensor(self.rng.integers(0, RUN, (len(starts), len(firsts)))).to(
            self.scratch_device
        )
        kept: list[torch.Tensor] = []
        for number, start in enumerate(starts):
            x = (offsets + start).view(torch.float32)
            with host_work.in_progress() if self.scratch_device.type == "cpu" else nullcontext():
                fp64_result = list(leaves(reference(x.double())))
            with on_device():
                actual = [
                    each.to(self.scratch_device) for each in leaves(tested(x.to(self.torch_device)))
                ]
            worst = [
                pick for pair in zip(actual, fp64_result, strict=True) for pick in _worst(*pair)
            ]
            picks = torch.cat([firsts, *(firsts + each for each in (samples[number], *worst))])
            columns = [picks + start, *(tensor[picks] for tensor in (*actual, *fp64_result))]
            # Filled in place, since small tensors kept between large ones fragment the heap.
            kept = kept or [column.new_empty(len(starts), len(picks)) for column in columns]
            for table, column in zip(kept, columns, strict=True):
                table[number] = column
            self.heartbeat()
        bits, *results = (download(table).ravel() for table in kept)
        outputs = [
            Output(results[n], dtype_name(y), self.torch_device.type) for n, y in enumerate(actual)
        ]
        inputs = bits.astype(np.int32).view(np.float32)
        return Candidates(len(starts) * size, inputs, outputs, results[len(actual) :])


def _worst(actual: torch.Tensor, fp64_result: torch.Tensor) -> list[torch.Tensor]:
    """Return the index in each run of the largest error in ULPs, and of the largest absolute error.

    Near a zero of the function, the first may be within an absolute bound that the second is not.
    """
    if (actual.dtype, fp64_result.dtype) != (torch.float32, torch.float64):  # nothing is rounded
        fp64_result = fp64_result.to(actual.dtype)
        differs = (actual != fp64_result) & ((actual == actual) | (fp64_result == fp64_result))
        return [_largest(differs.float())]
    rounded = fp64_result.float()
    power_of_two = (rounded.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)
    power_of_two.clamp_(FLOAT32.smallest_normal, 2.0**FLOAT32.max_exponent)
    relative = (fp64_result - actual).div_(power_of_two).float().abs_().nan_to_num_(nan=0, posinf=0)
    absolute = actual.nan_to_num(*_STAND_INS).sub_(rounded.nan_to_num_(*_STAND_INS)).abs_()
    return [_largest(relative), _largest(absolute)]


def _largest(errors: torch.Tensor) -> torch.Tensor:
    runs = errors.view(-1, RUN)
    # NumPy's argmax is vectorised, and so faster on the CPU.
    return torch.tensor(runs.numpy().argmax(1)) if runs.is_cpu else runs.argmax(1)
