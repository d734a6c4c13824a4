"""Makes the ranks' data on the host, and works out their reductions.

Reproducers carry copies of these functions, so they use nothing but torch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch


def random_bits(length: int, dtype: torch.dtype, generator: torch.Generator) -> torch.Tensor:
    """Return arbitrary bit patterns, which a collective that only moves data must keep."""
    if dtype is torch.bool:
        return torch.randint(2, (length,), generator=generator).bool()
    words = torch.empty(2 * (length * dtype.itemsize // 16 + 1), dtype=torch.int64)
    return words.random_(-(2**63), None, generator=generator).view(dtype)[:length]


def exact_operand(
    length: int,
    dtype: torch.dtype,
    reduction: str,
    rank: int,
    size: int,
    generator: torch.Generator,
) -> torch.Tensor:
    """Return whole numbers that reduce without rounding or overflow, in any order.

    They are as large as that allows, so that a narrower type on the wire shows.
    """
    if dtype.is_complex:
        parts = exact_operand(2 * length, dtype.to_real(), reduction, rank, size, generator)
        return torch.view_as_complex(parts.view(length, 2))
    if dtype is torch.bool:
        return random_bits(length, dtype, generator)
    largest = int(2 / torch.finfo(dtype).eps) if dtype.is_floating_point else torch.iinfo(dtype).max
    largest = min(largest, 2**63 - 1)  # torch draws int64
    if reduction == "SUM":
        largest //= size
    if reduction == "PRODUCT":
        largest = 5
    lowest = -largest if dtype.is_signed else 0
    values = torch.randint(lowest, largest, (length,), generator=generator)
    if reduction == "PRODUCT":  # only three ranks in turn have a factor, so that it fits in int8
        values = values.where((torch.arange(length) + rank) % size < 3, 1).clamp(min=-4)
    return values.to(dtype)


def reduced(operands: list[torch.Tensor], reduction: str) -> torch.Tensor:
    """Reduce the ranks' tensors in their own dtype. For bool, a sum is `or` and a product `and`."""
    combine: dict[str, Callable[..., torch.Tensor]] = {
        "SUM": torch.add,
        "PRODUCT": torch.mul,
        "MIN": torch.minimum,
        "MAX": torch.maximum,
        "BAND": torch.bitwise_and,
        "BOR": torch.bitwise_or,
        "BXOR": torch.bitwise_xor,
    }
    dtype = operands[0].dtype
    if dtype in (torch.uint16, torch.uint32, torch.uint64):  # the CPU has no arithmetic for these
        operands = [operand.long() for operand in operands]
    return functools.reduce(combine[reduction], operands).to(dtype)


def rounding_bound(magnitude: torch.Tensor, roundings: int, dtype: torch.dtype) -> torch.Tensor:
    """Bound the error of a sum in any order, whose terms' absolute values add up to `magnitude`.

    Each term is rounded that many times in the dtype, and as often in the float64 reference. Each
    rounding may also flush a subnormal.
    """
    unit = (torch.finfo(dtype).eps + torch.finfo(torch.float64).eps) / 2
    growth = roundings * unit / (1 - roundings * unit)
    return growth * magnitude + roundings * torch.finfo(dtype).tiny


def bytes_of(x: torch.Tensor) -> torch.Tensor:
    """Return the bytes of a dense tensor on the host, with a row for each element."""
    return x.flatten().view(torch.uint8).view(x.numel(), x.dtype.itemsize)
