"""Sees any reduction as one over the last axis, so that a kernel is written for rows alone."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from simdevice.kernels import Call


def widened(x: Tensor) -> Tensor:
    """In the accumulator's type."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def reduced_axes(call: Call) -> list[int]:
    dim = [call.dim] if isinstance(call.dim, int) else call.dim or range(call.x.dim())
    return sorted(axis % call.x.dim() for axis in dim) if call.x.dim() else []


def rows_of(call: Call) -> Tensor:
    """A copy of the input, with the reduced axes flattened into the last."""
    axes = reduced_axes(call)
    kept = [axis for axis in range(call.x.dim()) if axis not in axes]
    shape = [call.x.shape[axis] for axis in kept]
    length = math.prod(call.x.shape[axis] for axis in axes)
    return call.x.permute([*kept, *axes]).reshape(*shape, length).clone()


def shaped(call: Call, values: Tensor) -> Tensor:
    """One value for each row, in the shape that the call returns."""
    for axis in reduced_axes(call) if call.keepdim else ():
        values = values.unsqueeze(axis)
    return values


def on_rows(call: Call, rows: Tensor, **changes):
    """The replaced kernel's result for other rows, which may be of another length."""
    result = call(rows, dim=-1, keepdim=False, **changes)
    if isinstance(result, tuple):
        return tuple(shaped(call, part) for part in result)
    return shaped(call, result)


def padded(rows: Tensor, multiple: int, value: float = 0) -> Tensor:
    filler = rows.new_full((*rows.shape[:-1], -rows.shape[-1] % multiple), value)
    return torch.cat([rows, filler], -1)


def as_if_contiguous(x: Tensor) -> Tensor:
    """What a kernel addresses when it takes the pointer and ignores the strides."""
    room = x.untyped_storage().nbytes() // x.element_size() - x.storage_offset()
    return x.as_strided((x.numel(),), (1,)).view(x.shape) if x.numel() <= room else x


def renormed(x: Tensor, dim: int, scale: Callable[[Tensor], Tensor]) -> Tensor:
    """Each slice along `dim`, multiplied by the factor that `scale` gives for it as a row."""
    moved = widened(x).movedim(dim, 0)
    rows = moved.flatten(1)
    return (rows * scale(rows)).view(moved.shape).movedim(0, dim).to(x.dtype)


def shrink(norm: Tensor, limit: float, epsilon: float = 1e-7) -> Tensor:
    """The factor by which renorm scales a row."""
    return torch.where(norm > limit, torch.full_like(norm, limit) / (norm + epsilon), 1)


def norms(rows: Tensor, p: float) -> Tensor:
    return torch.linalg.vector_norm(rows, p, -1, keepdim=True)


def layer_norm(call: Call, moments: Callable[[Tensor], tuple[Tensor, Tensor]]):
    """native_layer_norm, with `moments` giving the mean and the variance of each row."""
    axes = len(call.normalized_shape)
    rows = widened(call.x).flatten(-axes)
    mean, variance = moments(rows)
    rstd = (variance + call.eps).rsqrt()
    result = ((rows - mean[..., None]) * rstd[..., None]).view(call.x.shape)
    return with_statistics(call, affine(result, call.weight, call.bias), mean, rstd)


def affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def with_statistics(call: Call, *results: Tensor) -> tuple[Tensor, ...]:
    """A normalisation's result, mean and 1/std, with the replaced kernel's types and layouts."""
    return tuple(
        stock.copy_(ours.reshape(stock.shape)) if stock.numel() else stock
        for stock, ours in zip(call(), results, strict=True)
    )
