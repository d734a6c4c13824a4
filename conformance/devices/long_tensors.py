"""Builds and reads periodic tensors that only the device holds. No step but the call is huge."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from conformance.devices.transfer import download
from conformance.numerics.dtypes import Array

_SLAB = 2**22  # elements


def stretched(x: torch.Tensor, periods: int) -> torch.Tensor:
    """The first half of x over and over, and then the second."""
    body, last = x.cpu().chunk(2)
    block = torch.cat([body] * min(periods, 2**22 // body.numel() + 1)).to(x.device)
    long = x.new_empty(periods * len(body), *x.shape[1:])
    for part in long[: -len(last)].split(len(block)):
        part.copy_(block[: len(part)])
    long[-len(last) :].copy_(last)
    return long


def distinct_slabs(long: torch.Tensor, period: int) -> Iterator[tuple[int, Array]]:
    """The number of a period, and the values of that and the next ones, by period.

    It leaves out the last period, and the slabs that the device finds equal to the first. Those
    where an offset passes a power of two come in any case.
    """
    # A power of two, so that the rows of all slabs are aligned alike, and are added up alike.
    periods = 2 ** (max(1, _SLAB // (period * long[0].numel())).bit_length() - 1)
    slabs = long[:-period].split(periods * period)
    differ = [(slab != slabs[0][: len(slab)]).any() for slab in slabs]
    always = {0, len(slabs) // 2, len(slabs) - 2, len(slabs) - 1}
    for number, differs in enumerate(torch.stack(differ).cpu().tolist()):
        if differs or number in always:
            yield number * periods, download(slabs[number]).reshape(-1, period, *long.shape[1:])
