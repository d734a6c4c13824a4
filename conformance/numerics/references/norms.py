"""References for vector norms, and for the operators that rescale by one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from conformance.config.conventions import NORMALIZE_EPSILON, RENORM_EPSILON
from conformance.numerics.approx import Approx, Axes, exact, stack
from conformance.numerics.dtypes import FLOAT16, Array, DType
from conformance.numerics.expected import PerConvention
from conformance.numerics.operand import Operand

_DIVISORS: dict[str, Callable[[Approx], Approx]] = {
    "none": lambda norm: norm,
    "add-1e-7": lambda norm: norm + 1e-7,
    "add-machine-epsilon": lambda norm: norm + norm.precision.eps,
    "floor": lambda norm: norm.maximum(1e-7 if norm.dtype is FLOAT16 else 1e-12),
}


def norm_of(x: Approx, p: float, axes: Axes, keepdims: bool = True) -> Approx:
    size = abs(x)
    if p == np.inf:
        return size.max(axes, keepdims)
    if p == -np.inf:
        return -(-size).max(axes, keepdims)
    if p == 0:
        return x.constant(x.value != 0).sum(axes, keepdims)
    if p == 1:
        return size.sum(axes, keepdims)
    if p == 2:
        return (x * x).sum(axes, keepdims).sqrt()
    return (size**p).sum(axes, keepdims) ** (1 / x.dtype.wide(p))


def vector_norm(
    x: Operand, ord: float = 2, dim: Axes = None, keepdim: bool = False, dtype: DType | None = None
) -> Approx:
    return norm_of(exact(x, dtype=dtype), ord, dim, keepdim)


def normalize(x: Operand, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Approx | PerConvention:
    norm = norm_of(exact(x), p, dim).stored()
    if x.dtype.round(eps) > 0:
        return exact(x) / norm.maximum(norm.constant(eps).stored())
    floors = {"kept": eps, "underflows": 0.0}
    return PerConvention(NORMALIZE_EPSILON, lambda value: exact(x) / norm.maximum(floors[value]))


def clip_grad_norm(
    grads: list[Operand], max_norm: float, norm_type: float = 2, foreach: bool | None = None
) -> list[Approx]:
    """Return the total norm, then the gradients. The 1e-6 is part of the documented formula."""
    norms = stack([norm_of(exact(grad), norm_type, None, False).stored() for grad in grads])
    total = norm_of(norms, norm_type, None, False)
    factor = ((1 / (total.stored() + 1e-6).stored()).stored() * max_norm).stored()
    if factor.value - factor.error >= 1:
        return [total, *map(exact, grads)]
    return [total, *(exact(grad) * -(-factor).maximum(-1) for grad in grads)]


class _Rescaling:
    """Scales each selected row whose norm exceeds max_norm down to that norm."""

    def __init__(
        self, x: Operand, p: float, dim: int, max_norm: float, selected: Array | bool = True
    ) -> None:
        self.x = exact(x)
        axes = tuple(axis for axis in range(x.ndim) if axis != dim % x.ndim)
        self.norm = norm_of(self.x, p, axes)
        self.max_norm = self.x.constant(max_norm)
        self.exceeds = selected & (self.norm.value > max_norm)
        is_exact = (self.norm.error == 0) & (x.dtype.round(self.norm.value) == self.norm.value)
        norm_error = np.where(is_exact, 0, self.norm.stored().error)
        self.borderline = selected & (
            np.abs(self.norm.value - max_norm) < norm_error + self.max_norm.error
        )

    def rows(self, divisor: Callable[[Approx], Approx]) -> Approx:
        scaled = self.x * (self.max_norm / divisor(self.norm.stored())).stored()
        rows = scaled.where(self.exceeds, self.x)
        # If a row's norm is within rounding of max_norm, a device may rescale it or leave it.
        either = np.abs(scaled.value - self.x.value) + scaled.error
        return replace(rows, error=np.where(self.borderline, either, rows.error))

    def under_epsilon(self, outputs: Callable[[Approx], object], position: int) -> PerConvention:
        """Return the expectation for each value of the RENORM_EPSILON convention.

        `outputs` derives all the outputs from the rescaled rows, and `position` is the index of the
        output that holds those rows.
        """
        return PerConvention(
            RENORM_EPSILON,
            lambda value: outputs(self.rows(_DIVISORS[value])),
            lambda actual: self._solve(actual[position]),
        )

    def _solve(self, actual: Array) -> str:
        """Find the epsilon in y = x * max_norm / (norm + epsilon), if one explains every row."""
        norm = np.broadcast_to(self.norm.value, actual.shape)
        share = np.where(self.exceeds & (actual != 0), np.abs(self.x.value) / norm**2, 0)
        if not (share > 0).any():
            return ""
        # An epsilon shows best in the largest element of the rescaled row with the smallest norm.
        at = np.unravel_index(np.nanargmax(share), actual.shape)
        epsilon = float(self.x.value[at] * self.max_norm.value / actual[at] - norm[at])
        uncertainty = 4 * self.x.dtype.eps * float(norm[at] + abs(epsilon))
        if not uncertainty < epsilon / 4:  # a row that is left too long is no sign of an epsilon
            return ""
        if not self.rows(lambda n: n + epsilon).expected().accepts(actual).all():
            return ""
        digits = 2 if uncertainty < abs(epsilon) / 200 else 1
        shown = np.format_float_scientific(epsilon, digits, unique=False, trim="-", exp_digits=1)
        return f"the device adds {shown.replace('.e', 'e')} to the norm"


def renorm(x: Operand, p: float, dim: int, maxnorm: float) -> PerConvention:
    return _Rescaling(x, p, dim, maxnorm).under_epsilon(lambda rows: rows, 0)


def renorm_gradient(x: Operand, p: float, dim: int, maxnorm: float, grad_output: Operand) -> Approx:
    """Return renorm's gradient. Autograd runs it as separate ops, so each rounds to the dtype."""
    axes = tuple(axis for axis in range(x.ndim) if axis != dim % x.ndim)
    rows, grad = exact(x, x.dtype), exact(grad_output, x.dtype)
    norm = replace(norm_of(exact(x), p, axes).stored(), precision=x.dtype) + 0
    if p == np.inf:
        slope = rows.constant(np.sign(rows.value) * (np.abs(rows.value) == norm.value))
    else:
        slope = abs(rows) ** (p - 1) / norm ** (p - 1) * np.sign(rows.value)
    products = replace(rows * grad, precision=x.dtype.accumulator)
    along = replace(products.sum(axes, keepdims=True).stored(), precision=x.dtype)
    gradient = (grad - slope * along / norm) / norm * maxnorm
    return gradient.where(norm.value > maxnorm, grad)


def _looked_up(indices: Operand, weight: Operand, max_norm: float, p: float) -> _Rescaling:
    selected = np.isin(np.arange(weight.shape[0]), indices.values)[:, None]
    return _Rescaling(weight, p, 0, max_norm, selected)


def embedding(
    indices: Operand,
    weight: Operand,
    max_norm: float,
    norm_type: float = 2,
    padding_idx: int | None = None,
) -> PerConvention:
    rescaling = _looked_up(indices, weight, max_norm, norm_type)
    return rescaling.under_epsilon(lambda table: (table[indices.values], table), 1)


def embedding_bag(
    indices: Operand,
    weight: Operand,
    offsets: Operand | None = None,
    *,
    max_norm: float,
    norm_type: float = 2,
    mode: str = "mean",
    per_sample_weights: Operand | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> PerConvention:
    flat = indices.values.ravel()
    starts = np.arange(0, flat.size, indices.shape[-1]) if offsets is None else offsets.values
    bags = np.split(np.arange(flat.size), starts[1:])[: len(starts) - include_last_offset]

    def outputs(table: Approx) -> tuple[Approx, Approx]:
        # PyTorch's kernels add up a bag in the weight's own dtype.
        rows = replace(table.stored(), precision=weight.dtype)[flat]
        if per_sample_weights is not None:
            rows = rows * per_sample_weights.values.reshape(-1, 1)
        return stack([_pool(rows[bag[flat[bag] != padding_idx]], mode) for bag in bags]), table

    return _looked_up(indices, weight, max_norm, norm_type).under_epsilon(outputs, 1)


def _pool(bag: Approx, mode: str) -> Approx:
    count = len(bag.value)
    if mode == "sum" or count == 0:
        return bag.sum(0)
    return bag.max(0) if mode == "max" else bag.sum(0) / count
