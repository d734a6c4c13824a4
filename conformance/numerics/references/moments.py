"""References for means and variances, and for the normalisation layers built on them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from conformance.config.conventions import CENTRING, WELFORD_COMBINE
from conformance.numerics.approx import Approx, Axes, exact, growth
from conformance.numerics.expected import Expected, PerConvention
from conformance.numerics.operand import Operand

# The roundings that one element goes through besides the additions. Welford's update and merge each
# subtract, multiply and divide, and a division may be off by five unit roundoffs.
_UPDATE_ROUNDINGS = 16


def moments(x: Approx, axes: Axes, keepdims: bool = True) -> tuple[Approx, Approx]:
    """Return the mean and the biased variance, by two passes or Welford's method, in any order.

    The bound grows linearly with the offset of the data. The error of E[x^2] - E[x]^2 grows with
    its square, so that formula fails. docs/numerics.md derives the bound.
    """

    def average(values: Any) -> Any:
        return values.mean(axes, keepdims=True)

    mean = average(x.value)
    deviation = x.value - mean
    variance = average(np.square(deviation))
    n = x.value.size // mean.size
    worst = growth(n + _UPDATE_ROUNDINGS, x.unit_roundoff)

    # Where the data add up exactly, only Welford's running mean rounds. Its errors are unbiased, so
    # they grow with sqrt(n) and not with n.
    unbiased = x.sum(axes, keepdims=True).error == 0
    share = np.where(unbiased, min(1, 4 / np.sqrt(n)), 1)
    from_offset = growth(_UPDATE_ROUNDINGS, x.unit_roundoff) + share * growth(n, x.unit_roundoff)
    offset_error = from_offset * np.abs(mean)
    spread_error = worst * average(np.abs(deviation))
    mean_error = offset_error + spread_error
    cross_term = 2 * np.sqrt(variance) * (share * offset_error + spread_error)
    variance_error = worst * variance + cross_term + np.square(mean_error)

    pair = (
        replace(x, value=mean, error=mean_error),
        replace(x, value=variance, error=variance_error),
    )
    return pair if keepdims else (pair[0].map(_squeezer(axes)), pair[1].map(_squeezer(axes)))


def _squeezer(axes: Axes) -> Any:
    return lambda array: np.squeeze(array, axes)


def var(x: Operand, dim: Axes = None, correction: float = 1, keepdim: bool = False) -> Expected:
    variance = _corrected(x, moments(exact(x), dim, keepdim)[1], correction)
    return _or_infinite(variance, x, dim, keepdim)


def std(x: Operand, dim: Axes = None, correction: float = 1, keepdim: bool = False) -> Expected:
    variance = _corrected(x, moments(exact(x), dim, keepdim)[1], correction)
    return _or_infinite(variance.sqrt(), x, dim, keepdim)


def _or_infinite(spread: Approx, x: Operand, dim: Axes, keepdim: bool) -> Expected:
    """Also accept inf for a row with an infinity among finite values.

    Two passes give NaN there, but Welford's merge may give inf.
    """
    if np.isfinite(x.values).all():
        return spread.expected()
    has_nan, has_finite = (f(x.values).any(dim, keepdims=keepdim) for f in (np.isnan, np.isfinite))
    return spread.expected().or_else(np.inf, where=np.isnan(spread.value) & has_finite & ~has_nan)


def var_mean(
    x: Operand, dim: Axes = None, correction: float = 1, keepdim: bool = False
) -> tuple[Expected, Expected]:
    mean, variance = moments(exact(x), dim, keepdim)
    # A running mean that has become infinite turns to NaN at the next element.
    lenient_mean = mean.expected().or_else(np.nan, where=np.isinf(mean.value))
    return _or_infinite(_corrected(x, variance, correction), x, dim, keepdim), lenient_mean


def var_mean_of_infinities(x: Operand, dim: int) -> PerConvention:
    """Return the reference for rows with infinities, whose mean depends on WELFORD_COMBINE."""
    mean, variance = moments(exact(x), dim, keepdims=False)
    means = {"guarded": mean, "unguarded": mean.where(np.isfinite(mean.value), np.nan)}
    return PerConvention(WELFORD_COMBINE, lambda value: (_corrected(x, variance, 1), means[value]))


def _corrected(x: Operand, variance: Approx, correction: float) -> Approx:
    """Scale a biased variance by n / (n - correction)."""
    n = x.values.size // variance.value.size
    return variance * n / max(n - correction, 0)


def _affine(y: Approx, weight: Operand | None, bias: Operand | None, axis: int = -1) -> Approx:
    """Scale and shift by parameters whose last dimension lies along `axis`."""
    trailing = (..., *[None] * (y.value.ndim - 1 - axis % y.value.ndim))
    if weight is not None:
        y = y * exact(weight)[trailing]
    # The `* 1` allows one more rounding, since a kernel may first fold the bias into its shift.
    return y if bias is None else y + exact(bias)[trailing] * 1


def _standardised(x: Approx, mean: Approx, variance: Approx, eps: float) -> Approx:
    return (x - mean) * (1 / (variance + eps).sqrt())


def _saved_moments(x: Approx, axes: Axes) -> tuple[Approx, Approx]:
    """Return the statistics as batch norm keeps them: a rounded mean, and the variance about it."""
    mean, variance = moments(x, axes)
    mean = mean.stored()
    return mean, replace(variance, error=variance.error + np.square(mean.error)).stored()


def _from_saved_statistics(x: Approx, mean: Approx, variance: Approx, eps: float) -> Approx:
    """Normalise x in the dtype itself, as PyTorch's batch norm and generic group norm do."""
    scale = (1 / (variance + variance.constant(eps).stored()).sqrt()).stored()
    return (replace(x, precision=x.dtype) - mean) * scale


def layer_norm(
    x: Operand,
    dims: int = 1,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Approx:
    mean, variance = moments(exact(x), tuple(range(-dims, 0)))
    return _affine(_standardised(exact(x), mean, variance, eps), weight, bias)


def rms_norm(
    x: Operand, dims: int = 1, weight: Operand | None = None, eps: float | None = None
) -> Expected:
    squares = (exact(x) * exact(x)).sum(tuple(range(-dims, 0)), keepdims=True)
    mean_square = squares / (x.values.size // squares.value.size)
    eps = x.dtype.accumulator.eps if eps is None else eps
    y = _affine(exact(x) * (1 / (mean_square + eps).sqrt()), weight, None)
    # In a row with an infinity the formula gives 0, but a kernel shared with layer_norm gives NaN.
    return y.expected().or_else(np.nan, where=np.isinf(mean_square.value))


def group_norm(
    x: Operand,
    num_groups: int,
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Approx:
    groups = exact(x).map(lambda array: array.reshape(x.shape[0], num_groups, -1))
    y = _from_saved_statistics(groups, *_saved_moments(groups, 2), eps)
    return _affine(y.map(lambda array: array.reshape(x.shape)), weight, bias, axis=1)


def batch_norm(
    x: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> list[Approx]:
    """Return the output, followed by the running statistics."""
    axes = (0, *range(2, x.ndim))
    values = exact(x)
    running = [exact(stat, x.dtype) for stat in (running_mean, running_var) if stat is not None]
    if training:
        mean, variance = _saved_moments(values, axes)
        batch = mean, _corrected(x, variance, 1).stored()
        running = [
            old * (1 - old.constant(momentum)) + old.constant(momentum) * new.map(np.ravel)
            for old, new in zip(running, batch, strict=False)
        ]
    else:
        # A kernel may compute x * scale - mean * scale. Each `* 1` allows one rounding for that.
        stats = (replace(stat, precision=x.dtype.accumulator) * 1 * 1 for stat in running)
        mean, variance = (stat.map(lambda array: np.expand_dims(array, axes)) for stat in stats)
        values, mean = values * 1, mean.stored()
    y = _from_saved_statistics(values, mean, variance, eps)
    return [_affine(y, weight, bias, axis=1), *running]


def normalised_constant(
    x: Operand, *args: object, eps: float = 1e-5, **kwargs: object
) -> PerConvention:
    """Return the reference for any normalisation layer on constant rows, whose mean is exact.

    The result is exactly 0 if the device subtracts the mean first. If it scales first, the result
    is within 2 ULPs (of the accumulator, at x / sqrt(eps)) of 0.
    """
    scaled = exact(x) * (1 / exact(x).constant(eps).sqrt()).stored()
    zero = np.zeros_like(scaled.value)
    errors = {"subtract-first": zero, "scale-first": 2 * x.dtype.accumulator.ulp(scaled.value)}
    return PerConvention(CENTRING, lambda value: replace(scaled, value=zero, error=errors[value]))
