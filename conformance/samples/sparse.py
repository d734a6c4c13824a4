"""Describes sparse tensors as plain data, and generates them.

A sparse argument is the tuple `(layout, shape, *indices, values)`, whose last items are Operands.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.numerics.dtypes import INT32, INT64, Array, DType
from conformance.numerics.layouts import Shape
from conformance.numerics.operand import Operand
from conformance.samples.generator import InputGenerator

Sparse = tuple[Any, ...]
Draw = Callable[..., Operand]  # takes a shape, as the methods of InputGenerator do
Rng = np.random.Generator
Pattern = Callable[[Rng, Shape], Array]  # gives the mask of the elements or blocks that are stored

UNCOALESCED = "uncoalesced"  # COO, with indices that are out of order and repeated
COMPRESSED = ("csr", "csc", "bsr", "bsc")
LAYOUTS = ("coo", UNCOALESCED, *COMPRESSED)


def layout_of(argument: object) -> str:
    """Name the layout of a call's argument: one of LAYOUTS, `strided`, or "" if it is no tensor."""
    if isinstance(argument, tuple) and argument and argument[0] in LAYOUTS:
        return str(argument[0])
    return "strided" if isinstance(argument, Operand) else ""


def shape_of(argument: Sparse | Operand) -> Shape:
    return argument.shape if isinstance(argument, Operand) else argument[1]


def scattered(rng: Rng, shape: Shape) -> Array:
    mask = np.asarray(rng.random(shape) < 0.4)
    mask.flat[-1:] = True
    return mask


def with_empty_rows(rng: Rng, shape: Shape) -> Array:
    """Leave the first, a middle and the last row and column empty, and fill the second row."""
    mask = scattered(rng, shape)
    mask[1:2] = True
    for axis, length in enumerate(shape):
        if length > 3:
            np.moveaxis(mask, axis, 0)[[0, length // 2, -1]] = False
    return mask


def ragged(rng: Rng, shape: Shape) -> Array:
    """Store more of each row than of the one before: none of the first, and all of the last."""
    shares = np.linspace(1, 0, shape[0])[::-1].reshape(-1, *[1] * (len(shape) - 1))
    return np.asarray(rng.random(shape) < shares)


def full(rng: Rng, shape: Shape) -> Array:
    return np.ones(shape, bool)


def nothing(rng: Rng, shape: Shape) -> Array:
    return np.zeros(shape, bool)


PATTERNS = (scattered, with_empty_rows, full, nothing)


@dataclass(frozen=True)
class Format:
    """Says how a sparse tensor is stored."""

    layout: str
    index_dtype: DType = INT64
    block: tuple[int, ...] = ()
    dense_dims: int = 0  # the last axes, which a hybrid tensor stores in full

    def fits(self, shape: Shape) -> bool:
        sparse_shape = shape[: len(shape) - self.dense_dims]
        if self.layout not in COMPRESSED:
            return len(shape) > self.dense_dims
        blocks = zip(sparse_shape[-2:], self.block, strict=False)
        return len(sparse_shape) >= 2 and not any(length % side for length, side in blocks)

    def draw(
        self, data: InputGenerator, values: Draw, shape: Shape, pattern: Pattern = scattered
    ) -> Sparse:
        """Draw a tensor of this format. The shape must fit it."""
        split = len(shape) - self.dense_dims
        build = self._compressed if self.layout in COMPRESSED else self._coordinates
        *indices, stored = build(data.rng, values, shape[:split], shape[split:], pattern)
        return (self.layout, shape, *(Operand.of(x, self.index_dtype) for x in indices), stored)

    def _coordinates(
        self, rng: Rng, values: Draw, shape: Shape, dense: Shape, pattern: Pattern
    ) -> tuple[Any, ...]:
        indices = np.argwhere(pattern(rng, shape)).T
        stored = values(indices.shape[1], *dense)
        if self.layout == UNCOALESCED:
            return _with_duplicates(rng, indices, stored)
        return indices.copy(), stored

    def _compressed(
        self, rng: Rng, values: Draw, shape: Shape, dense: Shape, pattern: Pattern
    ) -> tuple[Any, ...]:
        batch, (height, width) = shape[:-2], self.block or (1, 1)
        first = pattern(rng, (shape[-2] // height, shape[-1] // width))
        first = first.T if self.layout in ("csc", "bsc") else first
        # Each matrix of a batch must store equally many elements.
        masks = [np.roll(first, n, (0, 1)) for n in range(int(np.prod(batch)))]
        pointers = [[0, *mask.sum(1).cumsum()] for mask in masks]
        indices, count = [mask.nonzero()[1] for mask in masks], int(first.sum())
        return (
            np.reshape(pointers, (*batch, len(first) + 1)),
            np.reshape(indices, (*batch, count)),
            values(*batch, count, *self.block, *dense),
        )


def _with_duplicates(rng: Rng, indices: Array, values: Operand) -> tuple[Array, Operand]:
    """Split the values into up to three terms each, which add up exactly, and shuffle them."""
    extra = rng.integers(0, 3, (len(values.values),))
    repeated = np.repeat(np.arange(len(extra)), extra)
    rest = step = values.values  # a bool is simply repeated
    if rest.dtype != bool:
        # An unsigned value must not wrap around, or it would matter when it is widened.
        step = (rest >= 2 if rest.dtype.kind == "u" else np.ones(rest.shape)).astype(rest.dtype)
        rest = rest - extra.reshape(-1, *[1] * (rest.ndim - 1)) * step
    order = rng.permutation(len(extra) + len(repeated))
    terms = Operand.of(np.concatenate([rest, step[repeated]])[order], values.dtype)
    return np.concatenate([indices, indices[:, repeated]], 1)[:, order].copy(), terms


PLAIN = (
    Format("coo"),
    Format(UNCOALESCED),
    Format("csr"),
    Format("csc"),
    Format("bsr", block=(2, 2)),
    Format("bsc", block=(2, 2)),
)
FORMATS = (
    *PLAIN,
    Format("csr", INT32),
    Format("csc", INT32),
    Format("bsr", INT32, block=(2, 3)),
    Format("bsc", INT32, block=(2, 3)),
    Format("coo", dense_dims=1),
    Format(UNCOALESCED, dense_dims=1),
    Format("csr", dense_dims=1),
    Format("bsc", block=(2, 3), dense_dims=1),
)
