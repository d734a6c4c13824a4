"""Checks of flex_attention, whose fused kernels exist only under torch.compile."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from conformance.checks.kinds.samples import STATIC, GraphSharing, Samples, check
from conformance.model import Case
from conformance.numerics.approx import Approx
from conformance.numerics.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, Array
from conformance.numerics.operand import Operand
from conformance.numerics.references.products import attention
from conformance.opinfo.oracle import gradient, with_dense_grad_output
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

_BATCH, _HEADS, _HEAD_SIZE = 3, 4, 64
_LENGTH = 300  # two blocks of a block mask, and part of a third


def flex(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    allowed: Any = None,
    slopes: Any = None,
    **options: Any,
) -> Any:
    """Call flex_attention with ALiBi's slopes, and a block mask made from `allowed`.

    Its axes are the batch, the heads unless they share the mask, the queries and the keys.
    """
    if allowed is None:
        return flex_attention(query, key, value, **options)

    def alibi(score: Any, batch: Any, head: Any, row: Any, column: Any) -> Any:
        return score - slopes[head] * (row - column).abs()

    def is_allowed(batch: Any, head: Any, row: Any, column: Any) -> Any:
        return allowed[batch, head, row, column] if heads else allowed[batch, row, column]

    heads = allowed.shape[1] if allowed.ndim == 4 else None
    batches, (queries, keys) = len(allowed), allowed.shape[-2:]
    blocks = create_block_mask(is_allowed, batches, heads, queries, keys, device=query.device)
    return flex_attention(query, key, value, alibi, blocks, **options)


def _bias(allowed: Array, slopes: Array) -> Array:
    """Return what `flex` adds to the scores, for each entry of the batch and each head."""
    row, column = np.ogrid[: allowed.shape[-2], : allowed.shape[-1]]
    by_head = allowed if allowed.ndim == 4 else allowed[:, None]
    return np.where(by_head, -slopes[:, None, None] * np.abs(row - column), -np.inf)


def _reference(
    query: Operand,
    key: Operand,
    value: Operand,
    allowed: Operand | None = None,
    slopes: Operand | None = None,
    **options: Any,
) -> Approx:
    bias = allowed and slopes and Operand.of(_bias(allowed.values, slopes.values), FLOAT64)
    return attention(query, key, value, bias, **options)


def _formula(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    allowed: Any = None,
    slopes: Any = None,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """Compute the same in plain PyTorch, which the CPU can differentiate."""
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = (query @ key.mT).double() * (scale or query.shape[-1] ** -0.5)
    if allowed is not None:
        scores = scores + torch.from_numpy(_bias(allowed.numpy(), slopes.numpy()))
    return scores.softmax(-1).to(value.dtype) @ value


FLEX = Operator(
    "nn.attention.flex_attention",
    flex,
    _reference,
    (FLOAT16, BFLOAT16, FLOAT32),
    needs=("flex_attention",),
    formula=_formula,
)


def _call(op: Operator, data: InputGenerator, queries: int, groups: int, **options: Any) -> Sample:
    """Return a sample with exact scores, and values that show which keys were attended to."""
    query = data.whole(-1, 1, _BATCH, _HEADS, queries, _HEAD_SIZE)
    key = data.whole(-1, 1, _BATCH, groups, _LENGTH, _HEAD_SIZE)
    value = data.random(*key.shape) + np.linspace(-4, 4, _LENGTH)[:, None]
    return op(query, key, value, enable_gqa=groups != _HEADS, **options)


def _masked(
    op: Operator, data: InputGenerator, queries: int, groups: int, per_head: bool = False
) -> Samples:
    """Yield calls that share one kernel, whose masks have full, partial and empty blocks."""
    row, column = np.ogrid[_LENGTH - queries : _LENGTH, :_LENGTH]
    documents = np.searchsorted([5, 128, 270], np.arange(_LENGTH), side="right")
    masks = [
        column <= row,
        abs(row - column) < 37,
        documents[row] == documents[column],
        (column < 130) | (column == row),
        (data.rng.random((queries, _LENGTH)) < 0.02) | (column == _LENGTH - 1),
        np.ones((queries, _LENGTH), bool),
    ]
    for start in range(0, len(masks), _BATCH):
        chosen = np.arange(start, start + _BATCH)
        if per_head:
            chosen = np.add.outer(chosen, np.arange(_HEADS)) % len(masks)
        allowed = Operand.of(np.stack(masks)[chosen], BOOL)
        slopes = Operand.of(2.0 ** -data.rng.permutation(np.arange(4, 4 + _HEADS)), FLOAT32)
        yield _call(op, data, queries, groups, allowed=allowed, slopes=slopes)


def _is_worth_running(case: Case) -> bool:
    """Leave out a dtype that only repeats another's kernel, since each takes seconds to compile."""
    return case.dtype != (FLOAT16 if case.mode.is_compiled else BFLOAT16).name


_flex_check = check(FLEX, modes=STATIC, sharing=GraphSharing.NONE, only=_is_worth_running)


@_flex_check
def plain(op: Operator, data: InputGenerator) -> Samples:
    """With no score_mod and no mask, each entry of the batch gets ordinary attention."""
    yield _call(op, data, 131, groups=2, scale=0.25)


@_flex_check
def masks(op: Operator, data: InputGenerator) -> Samples:
    """A score_mod and a block mask apply to each batch entry, head, query and key."""
    yield from _masked(op, data, _LENGTH, groups=_HEADS, per_head=True)


@_flex_check
def shared_masks(op: Operator, data: InputGenerator) -> Samples:
    """Each entry of the batch has a block mask of its own, which all its heads share."""
    yield from _masked(op, data, _LENGTH, groups=_HEADS)


@_flex_check
def decoding(op: Operator, data: InputGenerator) -> Samples:
    """A few queries attend to many keys, for which a compiler has another kernel."""
    yield from _masked(op, data, 3, groups=2)


@_flex_check
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """The gradients of query, key and value follow the formula, under a score_mod and a mask."""
    op = replace(op, needs=(*op.needs, "flex_attention_backward"))
    for sample in _masked(op, data, _LENGTH, groups=2):
        yield with_dense_grad_output(gradient(sample, data, (0, 1, 2)))
