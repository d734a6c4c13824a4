"""Checks of each backend of scaled_dot_product_attention, with the others switched off."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops import attention as calls
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32
from conformance.numerics.references.products import attention
from conformance.opinfo.oracle import gradient, with_dense_grad_output
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample

_HALVES = (FLOAT16, BFLOAT16)
# The queries, the keys and the head size of the calls that every backend takes.
_ORDINARY = ((5, 19, 16), (128, 128, 64), (67, 259, 64), (259, 67, 32), (130, 130, 128))


def attend(*args: Any, backend: str, **kwargs: Any) -> torch.Tensor:
    """Call scaled_dot_product_attention with only this backend enabled."""
    with sdpa_kernel(getattr(SDPBackend, backend)):
        return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)


ATTENTION = Operator(
    calls.ATTENTION.name,
    attend,
    lambda *args, backend, **kwargs: attention(*args, **kwargs),
    formula=lambda *args, backend, **kwargs: attend(*args, backend="MATH", **kwargs),
)


def _ordinary(data: InputGenerator) -> Samples:
    for queries, keys, size in _ORDINARY:
        yield calls.call(data, queries, keys, size, is_causal=queries == keys)
    # Each entry of the batch has data of its own, and all the keys weigh about the same.
    query, key = (data.random(3, 2, 131, 64) * 0.25 for _ in range(2))
    value = data.random(3, 2, 131, 64) + np.linspace(-8, 8, 131)[:, None]
    yield calls.ATTENTION(query, key, value, is_causal=True, scale=0.3)


def _unusual(data: InputGenerator) -> Samples:
    yield calls.call(data, 1, 1031, 64)
    yield calls.call(data, 19, 67, 64, is_causal=True)
    yield calls.call(data, 19, 67, 64, heads=6, groups=2, enable_gqa=True)
    yield calls.call(data, 19, 67, 64, attn_mask=calls.allowed(data, 19, 67))
    bias = data.random(19, 67).put(~calls.allowed(data, 19, 67).values, -np.inf)
    yield calls.call(data, 19, 67, 64, attn_mask=bias, scale=0.3)
    yield from (calls.call(data, 19, 35, size) for size in (20, 72, 256))
    query, key, _ = calls.call(data, 19, 35, 64).args
    yield calls.ATTENTION(query, key, data.random(1, 2, 35, 32))


def _through(backend: str, data: InputGenerator, *needs: str) -> Samples:
    """Yield calls and their gradients. A fused backend must take only the ordinary calls."""
    op, is_fused = replace(ATTENTION, needs=needs), backend != "MATH"
    for samples, is_optional in ((_ordinary(data), False), (_unusual(data), is_fused)):
        for each in samples:
            kwargs = {**each.kwargs, "backend": backend}
            sample = Sample(op, each.args, kwargs, is_optional=is_optional)
            yield sample
            # The family `attention` varies the layout of grad_output.
            backward = with_dense_grad_output(gradient(sample, data, (0, 1, 2)))
            yield backward.optional() if is_fused else backward


@check(ATTENTION, dtypes=(*_HALVES, FLOAT32), modes=EAGER)
def math(op: Operator, data: InputGenerator) -> Samples:
    """The math backend follows the formula, forward and backward."""
    yield from _through("MATH", data)


@check(ATTENTION, dtypes=_HALVES, modes=EAGER)
def flash(op: Operator, data: InputGenerator) -> Samples:
    """The flash backend follows the formula in each call that it takes."""
    yield from _through("FLASH_ATTENTION", data, "flash_attention")


@check(ATTENTION, dtypes=(*_HALVES, FLOAT32), modes=EAGER)
def efficient(op: Operator, data: InputGenerator) -> Samples:
    """The memory-efficient backend follows the formula in each call that it takes."""
    yield from _through("EFFICIENT_ATTENTION", data, "efficient_attention")


@check(ATTENTION, dtypes=_HALVES, modes=EAGER)
def cudnn(op: Operator, data: InputGenerator) -> Samples:
    """The cuDNN backend follows the formula in each call that it takes."""
    yield from _through("CUDNN_ATTENTION", data, "cudnn_attention")


@check(ATTENTION, dtypes=_HALVES, modes=EAGER)
def overrideable(op: Operator, data: InputGenerator) -> Samples:
    """The backend that a vendor registers follows the formula in each call that it takes."""
    yield from _through("OVERRIDEABLE", data, "overrideable_attention")
