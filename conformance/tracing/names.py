"""Gives a kernel the name by which profiles and known defects select its operator."""

from __future__ import annotations

import re

import torch

from conformance.config.defects import scopes_of
from conformance.tracing.kernels import Kernel

_FUNCTIONAL = "nn.functional."
# Patterns for ATen's names, and what OpInfo has in their place.
_RENAMED = {
    r"_scaled_dot_product_\w+": "scaled_dot_product_attention",
    r"\w*batch_norm\w*": "batch_norm",
    r"(?:native|_fused)_(\w+_norm)": r"\1",
    "embedding_renorm": "embedding",
    r"_(embedding_bag|\w*softmax|adaptive_avg_pool\dd|ctc_loss)\w*": r"\1",
    r"(max_pool\dd)_with_indices": r"\1",
    r"(\w+_loss)(?:2d)?_forward": r"\1",
    r"_?(linalg|special|fft)_(\w+)": r"\1.\2",
}


def opinfo_name(kernel: Kernel) -> str:
    """Return the operator's name in OpInfo. A backward kernel is in no entry, and keeps its own."""
    name = kernel.name.removesuffix("_") if kernel.takes_lists else kernel.operator
    if "backward" in name or any(name in scope.op for _, scope in scopes_of(name)):
        return name
    for pattern, replacement in _RENAMED.items():
        if found := re.fullmatch(pattern, name):
            name = found.expand(replacement)
            break
    is_layer = name.endswith(("_norm", "embedding", "_bag")) or not hasattr(torch.Tensor, name)
    return f"{_FUNCTIONAL}{name}" if is_layer and hasattr(torch.nn.functional, name) else name
