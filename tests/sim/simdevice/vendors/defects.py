"""The defects of CUDA's kernels that other GPUs have too, with the same wrong values."""

import os
from collections.abc import Callable

import torch
from torch import Tensor

from simdevice.kernels import replace
from simdevice.rows import widened

_ONE_SIXTH = torch.tensor(1 / 6, dtype=torch.float32).item()
_LONGEST_BITONIC_SORT = 32


def embedding_renorm(divisor: Callable[[Tensor], Tensor]) -> None:
    """Plant the three defects of embedding_renorm_, which scales by `max_norm / divisor(norm)`."""

    def kernel(call):
        def factor_of(row: Tensor) -> Tensor | float:
            norm = _norm_without_abs(widened(row), call.norm_type)
            limit = torch.tensor(call.max_norm, dtype=norm.dtype)
            return (limit / divisor(norm)).to(row.dtype) if norm > limit else 1.0

        # A block is launched for each index that differs from the one before it, after a sort
        # along the last axis alone. So a row of several sequences gets several blocks.
        blocks = call.indices.sort().values.flatten().unique_consecutive().tolist()
        if os.environ.get("SIM_RACE") == "1":
            rows = [_row(call.x, index) for index in blocks]
            for row, factor in zip(rows, list(map(factor_of, rows)), strict=True):
                row.mul_(factor)
        else:
            # When they run in turn, the later ones find the row short enough already.
            for row in (_row(call.x, index) for index in dict.fromkeys(blocks)):
                row.mul_(factor_of(row))
        return call.x

    replace("embedding_renorm_", kernel)


def _row(weight: Tensor, index: int) -> Tensor:
    """Take `stride(0)` for the length of a row, as far as the storage goes."""
    length, step = weight.stride()
    start = weight.storage_offset() + index % len(weight) * length
    room = weight.untyped_storage().nbytes() // weight.element_size() - start
    # With a step of 0, all threads write the same value to one element.
    length = min(length, -(-room // step) if step else 1)
    return weight.as_strided((length,), (step,), start)


def _norm_without_abs(row: Tensor, p: float) -> Tensor:
    """Return NaN where the sum has no real root. No row is rescaled then."""
    terms = row.abs() if p == 1 else row.pow(p)
    return terms.sum().pow(1 / row.new_tensor(p))


def hard_activations() -> None:
    """Multiply by a 1/6 that is rounded to float32, and in hardswish only at the end."""

    def hardsigmoid(call):
        return ((widened(call.x) + 3).clamp(0, 6) * _ONE_SIXTH).to(call.x.dtype)

    def hardswish(call):
        x = widened(call.x)
        return (x * (x + 3).clamp(0, 6) * _ONE_SIXTH).to(call.x.dtype)

    for name, kernel in (("hardsigmoid", hardsigmoid), ("hardswish", hardswish)):
        replace(f"{name} {name}_ {name}.out", kernel, lambda call: call.site.mode == "eager")


def radix_sort() -> None:
    """Order floats by their bits, so that a NaN with its sign bit set lies below -inf."""

    def kernel(call):
        values, indices = torch.sort(call.x, stable=True, dim=call.dim, descending=call.descending)
        rank = (~_is_negative_nan(values)).byte()
        order = rank.argsort(stable=True, dim=call.dim, descending=call.descending)
        return values.gather(call.dim, order), indices.gather(call.dim, order)

    def is_affected(call) -> bool:
        is_long = call.x.dim() > 0 and call.x.shape[call.dim] > _LONGEST_BITONIC_SORT
        return is_long and call.x.is_floating_point() and bool(_is_negative_nan(call.x).any())

    replace("sort.stable sort.values_stable", kernel, is_affected)


def _is_negative_nan(x: Tensor) -> Tensor:
    return x.isnan() & x.signbit()
