"""Kernels that differ from the CPU's and are right. Flagging one is a false alarm."""

import math

import numpy as np
import torch

from simdevice.kernels import replace
from simdevice.roundings import other_roundings
from simdevice.rows import (
    affine,
    layer_norm,
    norms,
    padded,
    renormed,
    rows_of,
    shaped,
    shrink,
    widened,
    with_statistics,
)
from simdevice.torch_private import unrecorded


def _backwards_sum(rows):
    """One element at a time, from the last. torch's cumsum would widen the accumulator."""
    with np.errstate(all="ignore"):
        return torch.from_numpy(np.add.accumulate(rows.flip(-1).numpy(), -1))[..., -1].clone()


def _blocked_sum(rows):
    while rows.shape[-1] > 48:
        rows = _backwards_sum(padded(rows, 48).unflatten(-1, (-1, 48)))
    return _backwards_sum(rows)


def _unit(rows):
    """A power of two near each row's largest value. Dividing by it keeps squares in range."""
    largest = rows.abs().amax(-1, keepdim=True).nan_to_num(1, 1)
    return torch.full_like(largest, 2).pow(largest.frexp().exponent - 1)


def _two_pass(rows):
    """The mean and the variance, with the usual correction for the mean's own error."""
    n = rows.shape[-1]
    rough = _blocked_sum(rows) / n
    mean = torch.where(rough.isfinite(), rough + _blocked_sum(rows - rough[..., None]) / n, rough)
    return mean, _blocked_sum((rows - mean[..., None]).square()) / n


def _chunked_welford(rows):
    """Two passes over each of up to seven chunks, which Chan's formula then merges."""
    first, *chunks = rows.chunk(7, -1)
    count, (mean, variance) = first.shape[-1], _two_pass(first)
    for chunk in chunks:
        count += chunk.shape[-1]
        share, (its_mean, its_variance) = chunk.shape[-1] / count, _two_pass(chunk)
        delta = its_mean - mean
        # Adding the means keeps an infinity, where their difference would make it NaN.
        mean = torch.where(delta.isfinite(), mean + delta * share, mean + its_mean)
        variance = (1 - share) * (variance + share * delta.square()) + share * its_variance
    return mean, variance


def _layer_moments(rows):
    unit = _unit(rows)
    mean, variance = _two_pass(rows / unit)
    return mean * unit[..., 0], variance * unit[..., 0] * unit[..., 0]


def _accumulated(call):
    dtype = call.dtype or call.x.dtype
    return widened(rows_of(call).to(dtype)), dtype


def _sum(call):
    rows, dtype = _accumulated(call)
    return shaped(call, _backwards_sum(rows).to(dtype))


def _mean(call):
    rows, dtype = _accumulated(call)
    return shaped(call, (_blocked_sum(rows) * (1 / rows.shape[-1])).to(dtype))


def _norms(rows, p):
    if p not in (1, 2):
        return norms(rows, p)
    unit = _unit(rows)
    return (_blocked_sum((rows / unit).abs() ** p) ** (1 / p))[..., None] * unit


def _vector_norm(call):
    rows, dtype = _accumulated(call)
    return shaped(call, _norms(rows, call.ord)[..., 0].to(dtype))


def _spread(call):
    """The variance, the standard deviation and the mean."""
    rows = widened(rows_of(call))
    n, unit = rows.shape[-1], _unit(rows)
    mean, variance = _chunked_welford(rows / unit)
    freedom = n - (1 if call.correction is None else call.correction)
    variance, unit = variance * (n / freedom if freedom > 0 else math.inf), unit[..., 0]
    results = variance * unit * unit, variance.sqrt() * unit, mean * unit
    return tuple(shaped(call, result.to(call.x.dtype)) for result in results)


def _group_norm(call):
    rows = widened(call.x).reshape(call.N, call.group, -1)
    mean, variance = _layer_moments(rows)
    rstd = (variance + call.eps).rsqrt()
    result = ((rows - mean[..., None]) * rstd[..., None]).reshape(call.N, call.C, -1)
    weight, bias = (x if x is None else x[:, None] for x in (call.weight, call.bias))
    return with_statistics(call, affine(result, weight, bias), mean, rstd)


def _batch_norm(call):
    if not call.training:
        return call()
    channels = widened(call.x).transpose(0, 1)
    rows = channels.flatten(1)
    mean, variance = _layer_moments(rows)
    rstd = (variance + call.eps).rsqrt()
    result = affine((rows.T - mean) * rstd, call.weight, call.bias).T
    return with_statistics(call, result.reshape(channels.shape).transpose(0, 1), mean, rstd)


def _addcmul(call):
    """value * (a * b), where the CPU has (value * a) * b."""
    return (call.x + call.value * (widened(call.tensor1) * call.tensor2)).to(call.x.dtype)


def _addcdiv(call):
    return (call.x + call.value * (widened(call.tensor1) / call.tensor2)).to(call.x.dtype)


def _div(call):
    """By a reciprocal wherever that is a normal number, which keeps within 1.5 ULP."""
    x = widened(call.x)
    inverse = torch.as_tensor(call.other, dtype=x.dtype).reciprocal()
    product, limits = x * inverse, torch.finfo(x.dtype)
    safe = (inverse.abs() >= limits.tiny) & (product.abs() < limits.max / 2)
    return torch.where(safe, product, x / call.other).to(call.x.dtype)


def _replace_renorm(norm_of, epsilon: float) -> None:
    def rescaled(x, dim, p, limit):
        return renormed(x, dim, lambda rows: shrink(norm_of(rows, p), limit, epsilon))

    def renorm(call):
        return rescaled(call.x, call.dim, call.p, call.maxnorm)

    def embedding_renorm(call):
        used = call.indices.unique()
        call.x[used] = rescaled(call.x[used], 0, call.norm_type, call.max_norm)
        return call.x

    replace("renorm renorm_ renorm.out", unrecorded(renorm), when=_plain)
    replace("embedding_renorm_", unrecorded(embedding_renorm), when=_plain)


def _plain(call) -> bool:
    """Empty tensors, integers and type promotion are left to the CPU's kernels."""
    floats = {
        x.dtype
        for name, x in call.arguments.items()
        if isinstance(x, torch.Tensor) and name != "indices"
    }
    return call.x.is_floating_point() and call.x.numel() > 0 and len(floats) == 1


_REORDERED = {
    "sum.dim_IntList sum.IntList_out": _sum,
    "mean.dim mean.out": _mean,
    "linalg_vector_norm linalg_vector_norm.out": _vector_norm,
    "var.correction var.correction_out": lambda call: _spread(call)[0],
    "std.correction std.correction_out": lambda call: _spread(call)[1],
    "var_mean.correction": lambda call: _spread(call)[::2],
    "native_layer_norm": lambda call: layer_norm(call, _layer_moments),
    "native_group_norm": _group_norm,
    "native_batch_norm": _batch_norm,
    "addcmul addcmul_ addcmul.out": _addcmul,
    "addcdiv addcdiv_ addcdiv.out": _addcdiv,
    "div.Tensor div_.Tensor div.out": _div,
}


def reordered() -> None:
    """Rounds differently from the CPU wherever PyTorch leaves the order of operations open."""
    _replace_renorm(_norms, epsilon=1e-7)
    for overloads, kernel in _REORDERED.items():
        replace(overloads, unrecorded(kernel), when=_plain)


def exact_renorm() -> None:
    """Scales a long row to max_norm, as documented."""
    _replace_renorm(_norms, epsilon=0)


VARIANTS = {variant.__name__: variant for variant in (reordered, exact_renorm, other_roundings)}
