"""References for operators along one dimension, other than the core level's sums and moments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from conformance.numerics.approx import Approx, exact, growth
from conformance.numerics.dtypes import BOOL, FLOAT32, INT64, Array
from conformance.numerics.expected import Anything, Expected, exactly
from conformance.numerics.operand import Operand
from conformance.numerics.references import moments, reductions

Answer = Approx | Expected
# In unit roundoffs: an exponential of 3 ULPs, its argument, and a running maximum's rescaling.
_EXPONENTIAL = 24


def _without_nans(x: Operand) -> Operand:
    return x.put(np.isnan(x.values), 0)


def nansum(x: Operand, dim: int, keepdim: bool = False) -> Answer:
    return reductions.total(_without_nans(x), dim, keepdim)


def nanmean(x: Operand, dim: int, keepdim: bool = False) -> Approx:
    """Compute nanmean, allowing for PyTorch's rounding of the sum and the count to the dtype."""
    sums = exact(_without_nans(x)).sum(dim, keepdim)
    return sums.stored() / sums.constant((~np.isnan(x.values)).sum(dim, keepdims=keepdim)).stored()


def counted(reduce: Callable[..., Array]) -> Callable[..., Expected]:
    """Build the reference for all, any or count_nonzero. The first two keep a uint8 dtype."""

    def reference(x: Operand, dim: int, keepdim: bool = False) -> Expected:
        truth = x.dtype if x.dtype.name == "uint8" else BOOL
        found = reduce(x.values != 0, axis=dim, keepdims=keepdim)
        return exactly(found, INT64 if reduce is np.sum else truth)

    return reference


def aminmax(x: Operand, dim: int, keepdim: bool = False) -> list[Expected]:
    return [exactly(f(x.values, dim, keepdims=keepdim), x.dtype) for f in (np.min, np.max)]


def std_mean(x: Operand, dim: int, correction: float = 1, keepdim: bool = False) -> list[Expected]:
    return [
        moments.std(x, dim, correction, keepdim),
        moments.var_mean(x, dim, correction, keepdim)[1],
    ]


def cumsum(x: Operand, dim: int) -> Answer:
    """Compute cumsum, allowing partial sums to round to the dtype as in PyTorch's own scans."""
    if not x.dtype.is_float:
        return exactly(np.cumsum(x.values, dim, np.int64), INT64)
    wide = exact(x)
    value, abs_sum = np.cumsum(wide.value, dim), np.cumsum(np.abs(wide.value), dim)
    is_whole = (wide.value == np.rint(wide.value)).all(dim, keepdims=True)
    spread = np.ptp(np.nan_to_num(value, posinf=0, neginf=0), dim, keepdims=True)
    is_exact = is_whole & (spread + np.abs(value) <= 2.0 ** (x.dtype.digits - 1))
    return replace(wide, value=value, error=np.where(is_exact, 0, _scanned(x, dim) * abs_sum))


def cumprod(x: Operand, dim: int) -> Answer:
    if not x.dtype.is_float:
        return exactly(np.cumprod(x.values, dim, np.int64), INT64)
    value = np.cumprod(exact(x).value, dim)
    return _product(x, dim, value, _scanned(x, dim))


def prod(x: Operand, dim: int, keepdim: bool = False) -> Expected:
    if not x.dtype.is_float:
        return exactly(np.prod(x.values, dim, np.int64, keepdims=keepdim), INT64)
    value = np.prod(exact(x).value, dim, keepdims=True)
    roundings = x.shape[dim] * x.dtype.bound_factor
    found = _product(x, dim, value, growth(roundings, x.dtype.eps / 2))
    return found if keepdim else _squeezed(found, dim)


def _product(x: Operand, dim: int, value: Array, relative: Array) -> Expected:
    """Expect a product, but accept anything where some order of the factors leaves the range."""
    exponents = np.log2(np.abs(exact(x).value))
    exponents = np.where(np.isfinite(exponents), exponents, 0)
    largest_exponent = np.maximum(
        *(np.maximum(e, 0).sum(dim, keepdims=True) for e in (exponents, -exponents))
    )
    is_exact = (exponents == np.rint(exponents)).all(dim, keepdims=True)
    error = np.where(is_exact | ~np.isfinite(value), 0, relative * np.abs(value))
    is_undefined = np.broadcast_to(largest_exponent >= x.dtype.max_exponent - 1, value.shape)
    return Expected(x.dtype, value, error).or_else(Anything(x.dtype, value), where=is_undefined)


def _squeezed(product: Expected, dim: int) -> Expected:
    value, error, is_undefined = (
        np.squeeze(a, dim) for a in (product.value, product.error, product.others[0][0])
    )
    return Expected(product.dtype, value, error).or_else(
        Anything(product.dtype, value), is_undefined
    )


def _scanned(x: Operand, dim: int) -> Array:
    """Return the relative error of each partial result of a scan that rounds to the dtype."""
    steps = np.cumsum(np.ones(x.values.shape), dim)
    return np.minimum(growth(steps, x.dtype.eps / 2 + np.finfo(x.dtype.wide).eps), 2.0**20)


def _exponentials(x: Operand, dim: int) -> tuple[Approx, Array, Array]:
    """Return x - max(x), the sum of its exponentials, and the relative error of that sum."""
    wide = exact(x)
    shifted = wide.value - wide.value.max(dim, keepdims=True)
    terms = np.exp(shifted)
    total = terms.sum(dim, keepdims=True)
    distance = np.where(terms > 0, -shifted * terms, 0).sum(dim, keepdims=True) / total
    relative = growth(x.shape[dim] + _EXPONENTIAL + 4 * distance, wide.unit_roundoff)
    return replace(wide, value=shifted), total, relative


def softmax(x: Operand, dim: int) -> Approx:
    shifted, total, relative = _exponentials(x, dim)
    value = np.exp(shifted.value) / total
    own = (_EXPONENTIAL - 4 * np.where(value > 0, shifted.value, 0)) * shifted.unit_roundoff
    flushed = np.where(np.isinf(shifted.value), 0, x.dtype.accumulator.smallest_normal)
    # A kernel may write the exponentials to its output, and scale them there.
    return replace(shifted, value=value, error=value * (relative + own) + flushed).stored()


def softmin(x: Operand, dim: int) -> Approx:
    return softmax(x * -1, dim)


def log_softmax(x: Operand, dim: int) -> Approx:
    shifted, total, relative = _exponentials(x, dim)
    value = shifted.value - np.log(total)
    relative = relative + x.dtype.eps * (1 + np.log(total)) / 2  # the sum and its log may be stored
    return replace(shifted, value=value, error=relative + 8 * shifted.unit_roundoff * np.abs(value))


def softmax_gradient(grad: Operand, output: Operand, dim: int) -> Approx:
    """Compute y * (g - sum(g * y)). A kernel may multiply that out, and store the products."""
    g, y = exact(grad), exact(output)
    products = (g * y).stored()
    total = products.sum(dim, keepdims=True).stored()
    return (y * (g - total).stored()).or_as(products - (y * total).stored())


def log_softmax_gradient(grad: Operand, output: Operand, dim: int) -> Approx:
    g, y = exact(grad), exact(output)
    value = np.exp(y.value)
    relative = (_EXPONENTIAL - 4 * np.where(value > 0, y.value, 0)) * y.unit_roundoff
    error = value * relative + y.precision.smallest_normal
    probabilities = replace(y, value=value, error=error).stored()
    return g - (probabilities * g.sum(dim, keepdims=True).stored()).stored()


def logsumexp(x: Operand, dim: int, keepdim: bool = False) -> Approx:
    """Compute logsumexp, which PyTorch runs as separate ops that each round to the dtype."""
    x = x if x.dtype.is_float else Operand.of(x.values, FLOAT32)
    shifted, total, relative = _exponentials(x, dim)
    # A chain of logaddexp would round at the size of the result once for each element.
    highest = exact(x).value.max(dim, keepdims=True)
    value = np.where(np.isfinite(highest), highest + np.log(total), highest)
    error = relative + x.dtype.eps * (2 + 3 * np.log(total) + np.abs(value))
    found = replace(shifted, value=value, error=error)
    return found if keepdim else found.map(lambda array: np.squeeze(array, dim))


def logcumsumexp(x: Operand, dim: int) -> Approx:
    wide = exact(x)
    value = np.logaddexp.accumulate(wide.value, dim)
    size = np.maximum.accumulate(np.where(np.isfinite(value), np.abs(value), 0), dim)
    return replace(wide, value=value, error=_scanned(x, dim) * (_EXPONENTIAL + size))
