"""Builds sparse tensors from their parts, and reads sparse results without the device's help.

A reproducer carries a copy of these functions, and of any function of the kit that they call.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from conformance.devices.torch_private import coo_parts


def sparse_tensor(
    layout: str, shape: tuple[int, ...], *parts: Tensor, check: bool = False
) -> Tensor:
    """Build a tensor from its indices and values, on their device."""
    options: dict[str, Any] = {"size": shape, "device": parts[0].device, "check_invariants": check}
    if layout in ("coo", "uncoalesced"):
        layout, options["is_coalesced"] = "coo", layout == "coo"
    return getattr(torch, f"sparse_{layout}_tensor")(*parts, **options)


def dense_tensor(layout: str, shape: tuple[int, ...], *parts: Tensor) -> Tensor:
    """Add the values into a dense tensor at their indices, with no sparse kernel."""
    *indices, values = parts
    if layout in ("coo", "uncoalesced"):
        places, grid = torch.zeros(len(values), dtype=torch.int64), shape[: len(indices[0])]
        for index, length in zip(indices[0], grid, strict=True):
            places = places * length + index
        dense = values.new_zeros(math.prod(grid), *values.shape[1:])
        return dense.index_add(0, places, values).reshape(shape)
    pointers, plain = indices
    axis = pointers.dim() - 1
    values = values.flatten(0, axis)
    if layout in ("csr", "csc"):
        values = values[:, None, None]
    rows, columns = shape[axis] // values.shape[1], shape[axis + 1] // values.shape[2]
    line = torch.repeat_interleave(pointers.diff().flatten().long())  # counted through the batch
    if layout in ("csr", "bsr"):
        places = line * columns + plain.flatten()
    else:
        matrix, column = line // max(columns, 1), line % max(columns, 1)
        places = (matrix * rows + plain.flatten()) * columns + column
    blocks = values.new_zeros(math.prod(shape[:axis]) * rows * columns, *values.shape[1:])
    blocks = blocks.index_add(0, places, values)
    blocks = blocks.unflatten(0, (math.prod(shape[:axis]) * rows, columns))
    return blocks.transpose(1, 2).reshape(shape)


def built(argument: Any, build: Callable[..., Tensor]) -> Any:
    """Replace each tuple of a layout, a shape and parts by the tensor that `build` makes of it."""
    if isinstance(argument, dict):
        return {name: built(value, build) for name, value in argument.items()}
    if not isinstance(argument, (list, tuple)):
        return argument
    if argument and isinstance(argument[0], str):
        return build(*argument)
    return type(argument)(built(item, build) for item in argument)


def on_sparse(function: Callable[..., Any], form: str = "") -> Callable[..., Any]:
    """Return the function for sparse arguments that are given as their parts."""

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = built((args, kwargs), sparse_tensor)
        if form == "in_place":
            target = args[0].clone()
            function(target, *args[1:], **kwargs)
            return target
        result = function(*args, **kwargs)
        if form == "out":
            result = torch.zeros_like(result)
            function(*args, **kwargs, out=result)
        return result.to_dense() if form == "to_dense" else result

    suffix = {"out": "_with_out", "to_dense": "_to_dense"}.get(form, "")
    call.__name__ = function.__name__ + suffix  # as a failure's message shows it
    return call


def parts_of(x: Tensor) -> tuple[str, list[Tensor]]:
    """Return a sparse tensor's layout, and copies on the CPU of its indices and values."""
    layout = str(x.layout).removeprefix("torch.sparse_")
    if layout == "coo":
        layout, parts = layout if x.is_coalesced() else "uncoalesced", coo_parts(x)
    elif layout in ("csr", "bsr"):
        parts = [x.crow_indices(), x.col_indices(), x.values()]
    else:
        parts = [x.ccol_indices(), x.row_indices(), x.values()]
    return layout, [part.detach().cpu().contiguous() for part in parts]


def dense_and_sound(result: Tensor, *args: Any, **kwargs: Any) -> list[Tensor]:
    """the result made dense; whether it keeps its layout's invariants; whether that is `layout`"""
    has_layout = torch.tensor(kwargs.get("layout") in (None, result.layout))
    if result.layout == torch.strided:
        return [result.cpu(), torch.tensor(True), has_layout]
    (layout, parts), shape = parts_of(result), tuple(result.shape)
    dense, is_sound = torch.zeros(shape, dtype=result.dtype), False
    with contextlib.suppress(IndexError, RuntimeError):
        dense = dense_tensor(layout, shape, *parts)
        sparse_tensor(layout, shape, *parts, check=True)
        is_sound = True
    return [dense, torch.tensor(is_sound), has_layout]
