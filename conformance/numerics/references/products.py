"""References for sums of products: every kind of matrix product, and attention."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conformance.numerics.approx import Approx, exact, growth
from conformance.numerics.dtypes import Array
from conformance.numerics.expected import Expected, exactly
from conformance.numerics.operand import Operand

_SOFTMAX = 64  # in unit roundoffs: an exponential, its rescaling and the division


def product(
    spec: str,
    a: Operand,
    b: Operand,
    bias: Operand | None = None,
    beta: float = 1,
    alpha: float = 1,
) -> Approx | Expected:
    """Compute beta * bias + alpha * einsum(spec, a, b). If beta is 0 the bias is not read.

    A dot product of n terms may be off by ((1 + u)^(n + 2) - 1) * sum(|a| * |b|), where u is the
    accumulator's unit roundoff. It must be exact for integers that the accumulator can sum exactly.
    """
    biased = bias is not None and beta != 0
    if not a.dtype.is_float:
        total = alpha * _contracted(spec, a.values.astype(np.int64), b.values.astype(np.int64))
        return exactly(
            a.dtype.round(
                total + beta * bias.values.astype(np.int64) if bias and biased else total
            ),
            a.dtype,
        )
    x, y = exact(a), exact(b)
    value = _contracted(spec, x.value, y.value)
    sizes = (np.nan_to_num(np.abs(each.value), posinf=0) for each in (x, y))
    abs_sum = _contracted(spec, *sizes)
    terms = int(np.prod([a.shape[spec.index(letter)] for letter in _summed(spec)]))
    is_whole = all(
        np.all(np.nan_to_num(each.value, posinf=0, neginf=0) % 1 == 0) for each in (x, y)
    )
    is_exact = is_whole & (abs_sum <= 2.0**x.precision.digits)
    dot = replace(
        x, value=value, error=np.where(is_exact, 0, growth(terms + 2, x.unit_roundoff) * abs_sum)
    )
    if bias is None:
        return dot
    # Some of PyTorch's kernels add the bias to a product that they have already rounded.
    scaled = (dot.stored() * alpha).stored()
    return scaled + (exact(bias) * beta).stored() if biased else scaled


def _contracted(spec: str, a: Array, b: Array) -> Array:
    return np.asarray(
        np.einsum(spec, a, b, optimize=a.dtype == np.float64 and a.size + b.size > 20_000)
    )


def _summed(spec: str) -> set[str]:
    inputs, output = spec.split("->")
    return set(inputs) - set(output) - {","}


def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Approx:
    """Compute scaled dot-product attention, with an error relative to softmax(scores) @ |value|.

    The relative error covers the scores, the softmax and the final product, plus one eps because a
    fused kernel rounds the probabilities to the dtype.
    """
    wide = exact(query)
    q, k, v = wide.value, exact(key).value, exact(value).value
    if enable_gqa:
        k, v = (np.repeat(each, q.shape[-3] // each.shape[-3], axis=-3) for each in (k, v))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    scores = scale * q @ k.swapaxes(-1, -2)
    sizes = abs(scale) * np.abs(q) @ np.abs(k).swapaxes(-1, -2)
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:]) > 0, scores, -np.inf)
    if attn_mask is not None:
        mask = attn_mask.values
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
        sizes = sizes + np.where(np.isfinite(mask), np.abs(mask * 1.0), 0)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    score_error = growth(q.shape[-1] + 8, wide.unit_roundoff) * np.where(
        np.isfinite(scores), sizes, 0
    ).max(-1, keepdims=True)
    relative = (
        2 * score_error + growth(2 * k.shape[-2] + _SOFTMAX, wide.unit_roundoff) + query.dtype.eps
    )
    # In float16 a small probability is subnormal.
    tiny = query.dtype.smallest_subnormal * np.abs(v).sum(-2, keepdims=True)
    return replace(wide, value=weights @ v, error=relative * (weights @ np.abs(v)) + tiny)
