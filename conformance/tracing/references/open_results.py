"""Recognises the calls whose result PyTorch leaves open, though their operator's is usually not."""

from __future__ import annotations

import numpy as np

from conformance.numerics.dtypes import Array
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.tracing.accuracy import ATTENTION
from conformance.tracing.kernels import Arguments, Kernel
from conformance.tracing.references.fused import by_usual_names

MASKED = -1e4  # a score that is lowered by this much has no weight

# PyTorch says what these make of a NaN or an infinity. In a sum, that depends on the algorithm.
_TAKES_ANY_NUMBER = (
    r"cat|stack|index\w*|gather|embedding|arg(max|min)|a?(max|min)|any|all|sort|topk|tri[lu]|repeat"
    r"|scatter|constant_pad_nd|(slice|select)_backward|_amp_\w+|flip|roll|masked_\w+|nonzero"
)
_TAKES_MASKED_SCORES = rf"{ATTENTION}|_(safe_|log_)?softmax|_log_softmax_backward_data|nll_loss\w+"
_PADDED = ("logsumexp", "weight_buf")  # no formula reads these, whose gaps may hold anything


def left_open(kernel: Kernel, a: Arguments) -> str:
    """Say why the call has no one right result, or return ""."""
    if not (kernel.is_pointwise or kernel.is_one_of(_TAKES_ANY_NUMBER) or _is_finite(kernel, a)):
        return "its input is not finite"
    is_flash = kernel.is_one_of("_scaled_dot_product_flash_attention(_backward)?")
    if is_flash and a["is_causal"] and a["query"].shape[-2] != a["key"].shape[-2]:
        return "backends differ in where they put a causal mask that is not square"
    if kernel.is_one_of(f"{ATTENTION}_backward") and _trains_a_masked_row(by_usual_names(a)):
        return "a row that is all masked by a finite number has a gradient, which rounding decides"
    if "q_descale" in a:
        return "it is quantised"
    targets = [] if a.get("accumulate") or a.get("reduce") else _targets(kernel, a)
    if any((np.diff(np.sort(rows)) == 0).any() for rows in targets):
        return "its indices repeat, so any of the writes may win"
    return ""


def is_all_but_masked(mask: Operand) -> Array:
    """Select the rows whose scores are all lowered so far that they are lost to rounding."""
    return np.asarray((mask.values < MASKED).all(-1) & np.isfinite(mask.values).any(-1))[..., None]


def _trains_a_masked_row(a: Arguments) -> bool:
    mask = a.get("attn_mask")
    return mask is not None and bool((is_all_but_masked(mask) & (a["grad"].values != 0)).any())


def _is_finite(kernel: Kernel, a: Arguments) -> bool:
    may_be_masked = kernel.is_one_of(_TAKES_MASKED_SCORES)
    inputs = [value for name, value in a.items() if name not in _PADDED]
    values = (x.values for x in leaves(inputs) if isinstance(x, Operand))
    return all(np.all(np.isfinite(x) | (may_be_masked and x == -np.inf)) for x in values)


def _targets(kernel: Kernel, a: Arguments) -> list[Array]:
    """Return the places that the call overwrites, in rows within which none may repeat."""
    if kernel.is_one_of("scatter") and "src" in a:
        return [np.moveaxis(np.atleast_1d(a["index"].values), a["dim"], -1)]
    if kernel.is_one_of("index_copy"):
        return [a["index"].values.ravel()]
    if kernel.is_one_of("put"):
        return [a["index"].values.ravel() % max(a["self"].values.size, 1)]
    if kernel.is_one_of(r"max_unpool\dd") and a["indices"].values.size:
        planes = a["indices"].shape[: -len(a["output_size"])]
        return [a["indices"].values.reshape(*planes, -1)]
    if kernel.is_one_of(r"_?(unsafe_)?index_put(_impl)?") and a["values"].values.size > 1:
        places = np.arange(a["self"].values.size).reshape(a["self"].values.shape)
        return [places[tuple(slice(None) if x is None else x.values for x in a["indices"])].ravel()]
    return []
