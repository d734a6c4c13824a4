"""Makes a recorded call on any device, which may have other fused kernels than the recording one.

A fused kernel becomes the public function that chose it. A backward kernel that reads what its
forward kernel saved becomes that function's gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from conformance.tracing.accuracy import ATTENTION
from conformance.tracing.kernels import Arguments, Kernel
from conformance.tracing.references.fused import by_usual_names, formula_of

_REDUCTIONS = ("none", "mean", "sum")


def _attention(a: Arguments) -> torch.Tensor:
    tensors = a["query"], a["key"], a["value"], a.get("attn_mask")
    has_groups = a["query"].shape[-3] != a["key"].shape[-3]
    return F.scaled_dot_product_attention(
        *tensors, is_causal=a["is_causal"], scale=a["scale"], enable_gqa=has_groups
    )


def _batch_norm(a: Arguments) -> torch.Tensor:
    weight = a["weight"]
    bias = a.get("bias", None if weight is None else torch.zeros_like(weight).requires_grad_())
    tensors = a["input"], a["running_mean"], a["running_var"], weight, bias
    return F.batch_norm(*tensors, a.get("training", True), a.get("momentum", 0.1), a["eps"])


def _max_pool(a: Arguments) -> torch.Tensor:
    function = F.max_pool3d if a["self"].ndim == 5 or len(a["kernel_size"]) == 3 else F.max_pool2d
    options = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    return function(a["self"], *(a[name] for name in options))


def _nll_loss(a: Arguments) -> torch.Tensor:
    weight = None if a["weight"] is None else a["weight"].detach().abs()
    options = {"ignore_index": a["ignore_index"], "reduction": _REDUCTIONS[a["reduction"]]}
    return F.nll_loss(a["self"], a["target"], weight, **options)


def _rms_norm(a: Arguments) -> torch.Tensor:
    return F.rms_norm(a["input"], a["normalized_shape"], a["weight"], a.get("eps"))


_PUBLIC: dict[str, Callable[[Arguments], torch.Tensor]] = {
    ATTENTION: _attention,
    r"((cudnn|miopen|native)_)?batch_norm(_backward)?|_batch_norm_with_update": _batch_norm,
    r"max_pool\dd_with_indices_backward": _max_pool,
    r"_fused_rms_norm(_backward)?": _rms_norm,
    "adaptive_max_pool2d_backward": lambda a: F.adaptive_max_pool2d(
        a["self"], a["grad"].shape[-2:]
    ),
    "adaptive_max_pool3d_backward": lambda a: F.adaptive_max_pool3d(
        a["self"], a["grad"].shape[-3:]
    ),
    "native_layer_norm_backward": lambda a: F.layer_norm(
        a["input"], a["normalized_shape"], a["weight"], a["bias"]
    ),
    "nll_loss(2d)?_backward": _nll_loss,
    "log_sigmoid_backward": lambda a: F.logsigmoid(a["self"]),
    "native_dropout": lambda a: F.dropout(a["input"], a["p"]),
}
_DIFFERENTIATED = ("self", "input", "weight", "bias", "query", "key", "value")


def make_call(kernel: Kernel, arguments: Arguments) -> Any:
    public = next((call for names, call in _PUBLIC.items() if kernel.is_one_of(names)), None)
    if public is None:
        return formula_of(kernel)(arguments)
    a = by_usual_names(kernel.with_defaults(arguments))
    if "grad" not in a:
        return public(a)
    inputs = [a[name].requires_grad_() for name in _DIFFERENTIATED if a.get(name) is not None]
    return torch.autograd.grad(public(a), inputs, a["grad"], allow_unused=True)
