"""Defines the memory layouts in which the same values can be passed to an operator.

A layout is a view into a base array, which may be larger. Each view function works on both NumPy
arrays and torch tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

Shape = tuple[int, ...]

_MARGIN = 17  # elements on either side of an offset view; odd, so that the view is misaligned
_ALIGNMENT = 16  # in elements
_LONGEST_OFFSET = 2**16  # that a copy of a real tensor keeps


@dataclass(frozen=True)
class Layout:
    """A layout: `base_shape(shape)` is what to allocate, and `view(base, shape)` the tensor."""

    name: str
    base_shape: Callable[[Shape], Shape]
    view: Callable[[Any, Shape], Any]
    min_dims: int = 1

    def source(self, shape: Shape) -> str:
        """Return the source of the method calls that take the view from its base.

        A script must use the same ones as the suite, since the bug may be in one of them.
        """
        return str(self.view(_Methods(), shape))


class _Methods:
    """Stands in for a tensor, and records as source the methods and subscripts applied to it."""

    def __init__(self, source: str = "") -> None:
        self._source = source

    def __str__(self) -> str:
        return self._source

    def __getattr__(self, name: str) -> Callable[..., _Methods]:
        return lambda *args: _Methods(f"{self}.{name}({', '.join(map(repr, args))})")

    def __getitem__(self, key: Any) -> _Methods:
        parts = key if isinstance(key, tuple) else (key,)
        return _Methods(f"{self}[{', '.join(map(_subscript, parts))}]")


def _subscript(part: Any) -> str:
    if part is Ellipsis:
        return "..."
    bounds = ("" if n is None else str(n) for n in (part.start, part.stop, part.step))
    return ":".join(bounds).removesuffix(":")


def _channels_first(base: Any, shape: Shape) -> Any:
    for axis in range(len(shape) - 1, 1, -1):
        base = base.swapaxes(axis, axis - 1)
    return base


def _broadcast(base: Any, shape: Shape) -> Any:
    return np.broadcast_to(base, shape) if isinstance(base, np.ndarray) else base.expand(shape)


DENSE = Layout("dense", lambda shape: shape, lambda base, _: base, min_dims=0)
TRANSPOSED = Layout(
    "transposed",
    lambda shape: (shape[-1], *shape[1:-1], shape[0]),
    lambda base, _: base.swapaxes(0, -1),
    min_dims=2,
)
STEP_SLICED = Layout(
    "step-sliced",
    lambda shape: (*shape[:-1], 2 * shape[-1] + 1),
    lambda base, _: base[..., 1::2],
)
COLUMN_SLICED = Layout(
    "column-sliced",
    lambda shape: (*shape[:-1], shape[-1] + 5),
    lambda base, _: base[..., 2:-3],
    min_dims=2,
)
OFFSET = Layout(
    "offset",
    lambda shape: (math.prod(shape) + 2 * _MARGIN,),
    lambda base, shape: base[_MARGIN:-_MARGIN].reshape(shape),
)
CHANNELS_LAST = Layout(
    "channels-last", lambda shape: (shape[0], *shape[2:], shape[1]), _channels_first, min_dims=3
)
EXPANDED = Layout("expanded", lambda shape: (1, *shape[1:]), _broadcast, min_dims=2)
BATCH_SLICED = Layout(
    "batch-sliced",
    lambda shape: (2 * shape[0] + 1, *shape[1:]),
    lambda base, _: base[1::2],
    min_dims=3,
)
COLUMN_MAJOR = Layout(
    "column-major",
    lambda shape: (*shape[:-2], shape[-1], shape[-2]),
    lambda base, _: base.swapaxes(-1, -2),
    min_dims=2,
)
# A lazily conjugated tensor: its memory holds the conjugates, and its conj bit is set.
CONJUGATED = Layout("conjugated", lambda shape: shape, lambda base, _: base.conj())

STRIDED = (TRANSPOSED, STEP_SLICED, COLUMN_SLICED, OFFSET, CHANNELS_LAST, EXPANDED)


def with_strides(shape: Shape, strides: Shape, offset: int) -> Layout:
    """Return the layout of a tensor that has these strides and this offset in its storage.

    At another shape it keeps the order of the axes, and shortens the gaps and the offset.
    """

    def geometry(new: Shape) -> tuple[Shape, int]:
        if tuple(new) == shape and offset <= _LONGEST_OFFSET:
            return strides, offset
        fitted, old_end, new_end = list(strides), 1, 1
        for axis in sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis])):
            if strides[axis]:
                fitted[axis] = new_end + _shortened(max(strides[axis] - old_end, 0))
                old_end, new_end = strides[axis] * shape[axis], fitted[axis] * new[axis]
        return strides if tuple(new) == shape else tuple(fitted), _shortened(offset)

    def base_shape(new: Shape) -> Shape:
        steps, start = geometry(new)
        return (start + 1 + sum(max(n - 1, 0) * step for n, step in zip(new, steps, strict=True)),)

    def view(base: Any, new: Shape) -> Any:
        steps, start = geometry(new)
        if not isinstance(base, np.ndarray):
            return base.as_strided(tuple(new), steps, start)
        return as_strided(base[start:], new, [step * base.itemsize for step in steps])

    dense = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    is_dense = all(n < 2 or a == b for n, a, b in zip(shape, strides, dense, strict=True))
    if 0 in shape or (is_dense and not offset):
        return DENSE
    return Layout("offset" if is_dense else "strided", base_shape, view, min_dims=0)


def _shortened(distance: int) -> int:
    """Return a short distance that is as well aligned as the given one."""
    return min(distance, _ALIGNMENT + distance % _ALIGNMENT)
