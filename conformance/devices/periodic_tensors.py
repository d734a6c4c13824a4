"""Builds and reads huge periodic tensors that exist only on the device.

They are written and read in small slabs, so that only the call under test handles a huge tensor.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch

from conformance.devices.transfer import download
from conformance.numerics.dtypes import Array

_SLAB = 2**22  # elements


# Reproducers copy this function, so it uses nothing else of the module.
def repeated_periods(x: torch.Tensor, periods: int) -> torch.Tensor:
    """Return the first half of x repeated `periods - 1` times, followed by its second half."""
    body, last = x.cpu().chunk(2)
    block = torch.cat([body] * min(periods, 2**22 // body.numel() + 1)).to(x.device)
    long, end = x.new_empty(periods * len(body), *x.shape[1:]), (periods - 1) * len(body)
    for start in range(0, end, len(block)):
        rows = min(len(block), end - start)
        long[start : start + rows].copy_(block[:rows])
    long[end:].copy_(last)
    return long


def distinct_slabs(long: torch.Tensor, period: int) -> Iterator[tuple[int, Array]]:
    """Download slabs of whole periods, and yield each one's first period's index and its values.

    The values have the shape (periods, period, ...). The last period is left out, and so are the
    slabs that the device finds equal to the first. The first, the middle and the last two slabs are
    always included, to cover the offsets that pass a power of two.
    """
    # A power of two, so that the rows of all slabs are aligned alike, and are added up alike.
    periods = 2 ** (max(1, _SLAB // (period * long[0].numel())).bit_length() - 1)
    rows, end = periods * period, len(long) - period
    slabs = [long[start : min(start + rows, end)] for start in range(0, end, rows)]
    always = {0, len(slabs) // 2, len(slabs) - 2, len(slabs) - 1}
    for number, differs in enumerate(_differences(slabs)):
        if differs or number in always:
            yield number * periods, download(slabs[number]).reshape(-1, period, *long.shape[1:])


def _differences(slabs: list[torch.Tensor]) -> list[bool]:
    """Return whether each slab differs from the first, or all True if the device cannot compare."""
    try:
        return torch.stack([(slab != slabs[0][: len(slab)]).any() for slab in slabs]).cpu().tolist()
    except Exception:
        return [True] * len(slabs)
