"""Maps ATen's kernels to the kit's own references, whose bounds are derived from the formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.numerics.approx import Approx, exact, growth, outputs_of
from conformance.numerics.dtypes import INT64, DType
from conformance.numerics.expected import Anything, Expected, PerConvention
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.numerics.references import elementwise, moments, norms, products, reductions, rows
from conformance.numerics.references.functions import FUNCTIONAL, UNARY
from conformance.tracing.accuracy import ATTENTION
from conformance.tracing.kernels import Arguments, Kernel
from conformance.tracing.references.fused import by_usual_names
from conformance.tracing.references.open_results import MASKED, is_all_but_masked

# Takes the arguments by name, and returns None for a call that it does not cover.
Formula = Callable[[Arguments], Any]

_WORST_CASE_WORTH_USING = 1e-4  # as a share of a typical result, unless the dtype is coarser


def _number(like: Approx, value: Any) -> Approx:
    """Wrap an operand, or a scalar, which a kernel may first round to the dtype."""
    return exact(value) if isinstance(value, Operand) else like.constant(value).stored()


def _sum(sign: int, is_reversed: bool = False) -> Formula:
    def formula(a: Arguments) -> Approx:
        x, y, *rest = a.values()
        terms = [exact(x), _number(exact(x), y)]
        first, second = terms[::-1] if is_reversed else terms
        if rest and rest[0] != 1:
            second = (second * _number(first, rest[0])).stored()
        return first + second if sign > 0 else first - second

    return formula


def _product(a: Arguments) -> Approx:
    x, y = a.values()
    return exact(x) * _number(exact(x), y)


def _quotient(a: Arguments) -> Approx | None:
    x, y, *rounding_mode = a.values()
    return None if any(rounding_mode) else exact(x) / _number(exact(x), y)


def _scaled_sum(function: Callable[..., Any]) -> Formula:
    def formula(a: Arguments) -> Any:
        *tensors, value = a.values()
        return None if isinstance(value, Operand) else function(*tensors, value, split=True)

    return formula


def _unary(name: str) -> Formula:
    def formula(a: Arguments) -> Any:
        x, *options = a.values()
        return None if options and name != f"{FUNCTIONAL}gelu" else UNARY[name](x, *options)

    return formula


def _to_integers(a: Arguments) -> Any:
    """Cast floats to integers, which is undefined where they do not fit."""
    names = {"int8": "char", "uint8": "byte", "int16": "short", "int32": "int", "int64": "long"}
    return UNARY[names[str(a["dtype"])]](a["self"]) if str(a["dtype"]) in names else None


def _is_short(x: Operand, terms: int) -> bool:
    """Return whether the bound for any order of additions is of use. For a long sum it is not."""
    worst_case = growth(terms, x.dtype.accumulator.eps / 2) * terms**0.5
    return bool(worst_case <= max(x.dtype.eps, _WORST_CASE_WORTH_USING))


def _mean(a: Arguments) -> Approx | None:
    x, dims = a["self"], tuple(a.get("dim") or range(a["self"].ndim))
    if a["dtype"] or not _is_short(x, math.prod(x.shape[dim] for dim in dims)):
        return None
    return reductions.mean(x, dims, a.get("keepdim", False))


def _matrix_product(spec: str, left: str, right: str) -> Formula:
    def formula(a: Arguments) -> Any:
        x = a[left]
        if "out_dtype" in a or not _is_short(x, x.shape[-1]):
            return None
        bias = None if left == "self" else a["self"]
        return products.product(spec, x, a[right], bias, a.get("beta", 1), a.get("alpha", 1))

    return formula


def _softmax(function: Callable[..., Approx]) -> Formula:
    return lambda a: None if a["half_to_float"] else function(a["self"], a["dim"])


def _softmax_gradient(function: Callable[..., Approx]) -> Formula:
    def formula(a: Arguments) -> Approx | None:
        is_cast = a["input_dtype"] is not a["output"].dtype
        return None if is_cast else function(a["grad_output"], a["output"], a["dim"])

    return formula


def _attention(arguments: Arguments) -> Expected:
    a = by_usual_names(arguments)
    mask, is_open = a.get("attn_mask"), np.zeros((), bool)
    if mask is not None and mask.dtype.is_float:
        # Models mask with the lowest number. Its rounding is no error in the other scores.
        is_open = is_all_but_masked(mask)
        mask = replace(mask, values=np.where(mask.values < MASKED, -np.inf, mask.values))
    tensors = a["query"], a["key"], a["value"]
    found = products.attention(*tensors, mask, a["is_causal"], a["scale"], enable_gqa=True)
    expected = found.expected()
    is_open = is_open | np.isnan(found.value)  # a row that is all masked
    return expected.or_else(Anything(expected.dtype, expected.value), where=is_open)


def _layer_norm(a: Arguments) -> list[Approx]:
    x, dims = a["input"], len(a["normalized_shape"])
    mean, variance = moments.moments(exact(x), tuple(range(-dims, 0)))
    statistics = (each.stored().map(np.ravel) for each in (mean, 1 / (variance + a["eps"]).sqrt()))
    return [
        moments.layer_norm(x, dims, a["weight"], a["bias"], a["eps"]),
        *(replace(each, dtype=x.dtype.accumulator) for each in statistics),
    ]


def _renormed_embedding(a: Arguments) -> PerConvention:
    indices = Operand.of(a["indices"].values % a["self"].shape[0], INT64)
    both = norms.embedding(indices, a["self"], a["max_norm"], a["norm_type"])
    return replace(
        both,
        outputs=lambda value: both.outputs(value)[1],
        measure=lambda actual: both.measure([*actual, *actual]),
    )


# These are left out because they only select values, or because ATen's kernel has other options.
_OTHERWISE = ("abs", "neg", "clamp", "nan_to_num", "logit", "mvlgamma", "round")
_FORMULAS: dict[str, Formula] = {
    **{
        name.removeprefix(FUNCTIONAL): _unary(name)
        for name, formula in UNARY.items()
        if formula.ulps and name not in _OTHERWISE
    },
    "add": _sum(1),
    "sub": _sum(-1),
    "rsub": _sum(-1, is_reversed=True),
    "mul": _product,
    "div": _quotient,
    "addcmul": _scaled_sum(elementwise.addcmul),
    "addcdiv": _scaled_sum(elementwise.addcdiv),
    "_to_copy": _to_integers,
    "mean": _mean,
    "mm": _matrix_product("ij,jk->ik", "self", "mat2"),
    "addmm": _matrix_product("ij,jk->ik", "mat1", "mat2"),
    "bmm": _matrix_product("bij,bjk->bik", "self", "mat2"),
    "baddbmm": _matrix_product("bij,bjk->bik", "batch1", "batch2"),
    "_softmax": _softmax(rows.softmax),
    "_log_softmax": _softmax(rows.log_softmax),
    "_softmax_backward_data": _softmax_gradient(rows.softmax_gradient),
    "_log_softmax_backward_data": _softmax_gradient(rows.log_softmax_gradient),
    "native_layer_norm": _layer_norm,
    "renorm": lambda a: norms.renorm(*a.values()),
    "embedding_renorm": _renormed_embedding,
    ATTENTION: _attention,
}


def by_formula(kernel: Kernel, arguments: Arguments) -> Any:
    """Return what the kit's own reference expects of a call, or None if it has none for it."""
    is_attention = kernel.is_one_of(ATTENTION) and not kernel.name.endswith("_backward")
    formula = _FORMULAS.get(ATTENTION if is_attention else kernel.operator)
    a = kernel.with_defaults(arguments)
    if formula is None or not _is_in_one_float_type(kernel, a):
        return None
    if not kernel.takes_lists:
        return formula(a)
    count = len(next(value for value in a.values() if isinstance(value, list)))
    items = [{k: v[n] if isinstance(v, list) else v for k, v in a.items()} for n in range(count)]
    found = [formula(item) for item in items]
    return None if None in found else [each for item in found for each in _most_lenient(item)]


def _most_lenient(expectation: Any) -> list[Expected]:
    if isinstance(expectation, PerConvention):
        expectation = expectation.outputs([*expectation.convention.values][-1])
    return outputs_of(expectation)


def _is_in_one_float_type(kernel: Kernel, a: Arguments) -> bool:
    first, *_ = given = list(leaves([v for name, v in a.items() if name != "indices"]))
    operands = [leaf for leaf in given if isinstance(leaf, Operand)]
    dtypes: set[DType] = {x.dtype for x in operands}
    return (
        isinstance(first, Operand)
        and dtypes == {first.dtype}
        and first.dtype.is_float
        and all(x.values.size for x in operands)
        and (kernel.is_pointwise or first.ndim > 0)
        and not any(isinstance(leaf, complex) for leaf in given)
    )
