"""Makes valid arguments for a signature, which has no values, from seeded random numbers."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch

from conformance.devices.transfer import upload
from conformance.numerics.dtypes import BOOL, DTYPES, Array
from conformance.numerics.layouts import with_strides
from conformance.tracing.arguments import constant_of
from conformance.tracing.kernels import Arguments, Kernel
from conformance.tracing.signatures import Signature, TensorSignature

_BYTES_FOR_AN_ELEMENT = 32  # its float64 value, and the copies that judging makes
_POSITIVE_ARGUMENTS = ("rstd", "running_var", "save_var", "save_invstd", "total_weight", "tensor2")
_POSITIVE_OPERATORS = r"r?sqrt|log\w*|pow|_fused_ada\w+|binary_cross_entropy\w*"
_WHOLE_ARGUMENTS = ("state_steps",)

# For each operator that takes indices: how many values they may have, given the signature's
# arguments and the number of the index among those of its list.
_INDEXED: dict[str, Callable[[Any, int], int]] = {
    r"embedding|_embedding_bag(_forward_only)?": lambda a, _: a["weight"].shape[0],
    r"embedding_dense_backward|_embedding_bag\w*_backward": lambda a, _: a["num_weights"],
    "embedding_renorm": lambda a, _: a["self"].shape[0],
    r"gather|scatter\w*|index_(select|add|copy|fill|reduce)": lambda a, _: a["self"].shape[
        a["dim"]
    ],
    r"(_unsafe_)?index|_?(unsafe_)?index_put(_impl)?": lambda a, n: a["self"].shape[n],
    r"nll_loss\w+": lambda a, _: a["self"].shape[min(len(a["self"].shape), 2) - 1],
    "take|put": lambda a, _: math.prod(a["self"].shape),
}


class TooLargeError(Exception):
    """The host has too little memory for a signature's tensors."""


def arguments_for(kernel: Kernel, signature: Signature, device: torch.device) -> Arguments:
    """Return the arguments, with each tensor on the device in its recorded strides and offset."""
    rng = np.random.default_rng(zlib.crc32(str(signature).encode()))

    def made(name: str, leaf: Any, number: int = 0) -> Any:
        if not isinstance(leaf, TensorSignature):
            return constant_of(leaf, device)
        dtype, layout = DTYPES[leaf.dtype], with_strides(leaf.shape, leaf.strides, leaf.offset)
        shape = layout.base_shape(leaf.shape)
        largest = max(math.prod(shape), math.prod(leaf.shape))
        if largest * _BYTES_FOR_AN_ELEMENT > psutil.virtual_memory().available:
            raise TooLargeError(f"the host has too little memory for {leaf}")
        values = _values(kernel, signature, name, number, leaf, math.prod(shape), rng)
        base = upload(dtype.round(values).reshape(shape), dtype, torch.device("cpu"))
        return layout.view(base if leaf.on_host else base.to(device), leaf.shape)

    return {
        name: [made(name, leaf, n) for n, leaf in enumerate(value)]
        if isinstance(value, list)
        else made(name, value)
        for name, value in signature.arguments.items()
    }


def _values(
    kernel: Kernel,
    signature: Signature,
    name: str,
    number: int,
    tensor: TensorSignature,
    size: int,
    rng: np.random.Generator,
) -> Array:
    dtype = DTYPES[tensor.dtype]
    if dtype is BOOL:
        return rng.random(size) < 0.5
    if name in _WHOLE_ARGUMENTS:
        return np.ones(size)
    if dtype.is_inexact:
        if name in _POSITIVE_ARGUMENTS or kernel.is_one_of(_POSITIVE_OPERATORS):
            return rng.uniform(0.1, 0.9, size)
        real = rng.standard_normal(size, np.float32)
        return real + 1j * rng.standard_normal(size) if dtype.is_complex else real
    if name == "offsets":
        indices: Any = signature.arguments["indices"]
        return np.arange(size) * (math.prod(indices.shape) // max(size, 1))
    limit = next((limit for names, limit in _INDEXED.items() if kernel.is_one_of(names)), None)
    if limit and name in ("index", "indices", "target"):
        # They repeat only if they must, since a repeated write has no one right result.
        return np.resize(rng.permutation(limit(signature.arguments, number)), size)
    return rng.integers(1, 10, size) if kernel.is_pointwise else rng.integers(0, 2, size)
