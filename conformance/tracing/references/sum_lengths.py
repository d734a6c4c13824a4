"""Estimates from above how many terms a kernel adds up for one element of its results."""

from __future__ import annotations

import math
from collections.abc import Callable

from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.tracing.accuracy import ATTENTION
from conformance.tracing.kernels import Arguments, Kernel


def _for_each(x: Operand, *axes: int) -> int:
    """Return how many elements there are for each index along the axes."""
    return x.values.size // max(math.prod(x.shape[axis] for axis in axes), 1)


def _along_dims(a: Arguments) -> int:
    x, dims = next(iter(a.values())), [*leaves(a.get("dim"))]
    return math.prod(x.shape[dim] for dim in dims) if dims and x.ndim else x.values.size


def _convolution_backward(a: Arguments) -> int:
    over_the_batch = max(_for_each(a["grad_output"], 1), _for_each(a["input"], 1))
    return max(over_the_batch, _for_each(a["weight"], int(not a["transposed"])))


def _rows_or_columns(a: Arguments) -> int:
    row = math.prod(a["normalized_shape"])
    return max(row, a["input"].values.size // max(row, 1))


# Patterns for operators' names. The first that matches counts.
_LENGTHS: dict[str, Callable[[Arguments], int]] = {
    "(add)?mm|bmm": lambda a: a["mat2"].shape[-2],
    "baddbmm": lambda a: a["batch2"].shape[-2],
    "convolution": lambda a: _for_each(a["weight"], int(a["transposed"])),
    "convolution_backward": _convolution_backward,
    r"\w*batch_norm(_legit|_with_update|_backward)?": lambda a: _for_each(a["input"], 1),
    r"(native_layer|_fused_rms)_norm(_backward)?": _rows_or_columns,
    r"_(safe_|log_)?softmax(_backward_data)?|cumsum|sum|mean|(var|std)(_mean)?": _along_dims,
    "linalg_vector_norm": _along_dims,
    ATTENTION: lambda a: max(*a["query"].shape[-2:], a["key"].shape[-2]),
    "embedding_dense_backward": lambda a: a["indices"].values.size,
    r"nll_loss(2d)?_(for|back)ward": lambda a: a["target"].values.size,
}


def longest_sum(kernel: Kernel, arguments: Arguments) -> int:
    if kernel.is_pointwise:
        return 1
    for names, length in _LENGTHS.items():
        if kernel.is_one_of(names) and not kernel.takes_lists:
            return length(arguments)
    operands = (x for x in leaves([*arguments.values()]) if isinstance(x, Operand))
    return max((x.values.size for x in operands), default=1)
