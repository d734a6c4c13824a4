"""Passes every float32 through a function, and keeps the results that look worst.

The screen only ranks results, against the same operator in float64. The host judges those it keeps.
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
from conformance.system import reference_flag

Unary = Callable[[torch.Tensor], object]

RUN = 2**16  # of neighbouring inputs, over which a bound hardly changes
_EXPONENT_BITS, _ONE = 0x7F800000, 0x3F800000
# For NaN and the infinities, so that one which is out of place is a large absolute error.
_STAND_INS = (1.2345e38, 2.3456e38, -2.3456e38)


@dataclass(frozen=True)
class Candidates:
    """Of each run: its first input, a seeded one, and those with the worst errors."""

    screened: int
    inputs: Array
    outputs: list[Output]
    references: list[Array]  # what the screen held them against


def chunk_size(scratch_device: torch.device) -> int:
    """Enough to keep a GPU busy, or little enough to stay in each core's cache."""
    if scratch_device.type != "cpu":
        return 2**24
    return RUN << min(torch.get_num_threads().bit_length(), 6)


def chunk_starts(size: int) -> Sequence[int]:
    """The bits of each chunk's first input, as an int32."""
    return range(-(2**31), 2**31, size)


@dataclass(frozen=True)
class Prefilter:
    torch_device: torch.device  # of the function under test
    scratch_device: torch.device  # of all else: the same place, or the CPU
    rng: np.random.Generator
    heartbeat: Callable[[], None]  # is called after each chunk

    def scan(self, tested: Unary, reference: Unary) -> Candidates:
        size = chunk_size(self.scratch_device)
        return self._scan(tested, reference, chunk_starts(size), size)

    def works_for(self, reference: Unary) -> bool:
        """Whether the bench has that kernel, and finds planted errors that float32 cannot see."""
        slip, spoiler = torch.zeros(2 * RUN, dtype=torch.float64), torch.zeros(2 * RUN)
        slip[1], slip[RUN - 4], spoiler[RUN + 5] = 2.0**-40, 2.0**-39, math.nan
        try:
            self._scan(reference, reference, [_ONE], RUN)
            candidates = self._scan(
                lambda x: x + spoiler.to(x.device), lambda x: x + slip.to(x.device), [_ONE], 2 * RUN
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
            with reference_flag.marked() if self.scratch_device.type == "cpu" else nullcontext():
                true = list(leaves(reference(x.double())))
            with on_device():
                got = [
                    each.to(self.scratch_device) for each in leaves(tested(x.to(self.torch_device)))
                ]
            worst = [pick for pair in zip(got, true, strict=True) for pick in _worst(*pair)]
            picks = torch.cat([firsts, *(firsts + each for each in (samples[number], *worst))])
            columns = [picks + start, *(tensor[picks] for tensor in (*got, *true))]
            # Filled in place, since small tensors kept between large ones fragment the heap.
            kept = kept or [column.new_empty(len(starts), len(picks)) for column in columns]
            for table, column in zip(kept, columns, strict=True):
                table[number] = column
            self.heartbeat()
        bits, *results = (download(table).ravel() for table in kept)
        outputs = [
            Output(results[n], dtype_name(y), self.torch_device.type) for n, y in enumerate(got)
        ]
        inputs = bits.astype(np.int32).view(np.float32)
        return Candidates(len(starts) * size, inputs, outputs, results[len(got) :])


def _worst(got: torch.Tensor, true: torch.Tensor) -> list[torch.Tensor]:
    """Where in each run the error is largest in ULPs, and where in absolute terms.

    Near a zero of the function, the first may be within an absolute bound that the second is not.
    """
    if (got.dtype, true.dtype) != (torch.float32, torch.float64):  # nothing is rounded
        true = true.to(got.dtype)
        differs = (got != true) & ((got == got) | (true == true))
        return [_largest(differs.float())]
    rounded = true.float()
    power_of_two = (rounded.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)
    power_of_two.clamp_(FLOAT32.smallest_normal, 2.0**FLOAT32.max_exponent)
    relative = (true - got).div_(power_of_two).float().abs_().nan_to_num_(nan=0, posinf=0)
    absolute = got.nan_to_num(*_STAND_INS).sub_(rounded.nan_to_num_(*_STAND_INS)).abs_()
    return [_largest(relative), _largest(absolute)]


def _largest(errors: torch.Tensor) -> torch.Tensor:
    runs = errors.view(-1, RUN)
    # NumPy's is vectorised.
    return torch.tensor(runs.numpy().argmax(1)) if runs.is_cpu else runs.argmax(1)
