"""The formulas of kernels that the CPU lacks, or lacks in float64, written with those that it has.

Each takes the kernel's arguments by name, on the CPU, and returns its results in their order.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from conformance.devices import torch_private
from conformance.tracing.accuracy import ATTENTION
from conformance.tracing.kernels import Arguments, Kernel

aten = torch.ops.aten
Tensor = torch.Tensor

# The names under which different kernels take the same argument.
_SYNONYMS = {
    "grad": ("grad_out", "grad_out_", "grad_output"),
    "attn_mask": ("attn_bias",),
    "eps": ("epsilon",),
    "momentum": ("exponential_average_factor",),
    "training": ("train", "update"),
}


def by_usual_names(arguments: Arguments) -> Arguments:
    usual = {other: name for name, others in _SYNONYMS.items() for other in others}
    return {usual.get(name, name): value for name, value in arguments.items()}


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _per_query_head(x: Tensor, query: Tensor) -> Tensor:
    return _wide(x).repeat_interleave(query.shape[-3] // x.shape[-3], -3)


def _scale(a: Arguments) -> float:
    return a["query"].shape[-1] ** -0.5 if a["scale"] is None else a["scale"]


def _probabilities(a: Arguments) -> Tensor:
    scores = _wide(a["query"]) @ _per_query_head(a["key"], a["query"]).mT * _scale(a)
    if (mask := a.get("attn_mask")) is not None:
        scores = scores.where(mask, -torch.inf) if mask.dtype is torch.bool else scores + mask
    if a["is_causal"]:
        scores = scores.where(torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), -torch.inf)
    return scores.softmax(-1).nan_to_num(0)  # a row that is all masked gives zeros


def attention(a: Arguments) -> Any:
    return [(_probabilities(a) @ _per_query_head(a["value"], a["query"])).to(a["query"].dtype)]


def attention_backward(a: Arguments) -> Any:
    """Use the given `out`, as the kernels do, so that the bound shows what its rounding costs."""
    query, grad, weights = a["query"], _wide(a["grad"]), _probabilities(a)
    key, value = (_per_query_head(a[name], query) for name in ("key", "value"))
    scores = weights * (grad @ value.mT - (grad * a["out"]).sum(-1, keepdim=True)) * _scale(a)
    shared = (scores.mT @ _wide(query), weights.mT @ grad)
    groups = (x.unflatten(-3, (a["key"].shape[-3], -1)).sum(-3) for x in shared)
    return [x.to(query.dtype) for x in (scores @ key, *groups)]


def batch_norm(a: Arguments) -> Any:
    tensors = (a.get(name) for name in ("input", "weight", "bias", "running_mean", "running_var"))
    return aten.native_batch_norm(*tensors, a.get("training", True), a["momentum"], a["eps"])


def batch_norm_backward(a: Arguments) -> Any:
    """Work out the statistics again. Some backends save the variance, and some its inverse root."""
    x, weight, training = a["input"], a["weight"], a.get("training", True)
    running = (None, None) if training else (a["running_mean"], a["running_var"])
    _, *saved = aten.native_batch_norm(x, weight, None, *running, training, 0.0, a["eps"])
    mask = a.get("output_mask", [True] * 3)
    return aten.native_batch_norm_backward(
        a["grad"], x, weight, *running, *saved, training, a["eps"], mask
    )


def _rows(a: Arguments) -> tuple[int, ...]:
    return tuple(range(-len(a["normalized_shape"]), 0))


def rms_norm(a: Arguments) -> Any:
    x = _wide(a["input"])
    eps = torch.finfo(x.dtype).eps if a["eps"] is None else a["eps"]
    rstd = (x.square().mean(_rows(a), keepdim=True) + eps).rsqrt()
    return (x * rstd * (1 if a["weight"] is None else a["weight"])).to(a["input"].dtype), rstd


def rms_norm_backward(a: Arguments) -> Any:
    normalised, grad, weight = _wide(a["input"]) * a["rstd"], _wide(a["grad"]), a["weight"]
    scaled = grad if weight is None else grad * weight
    along = (scaled * normalised).mean(_rows(a), keepdim=True)
    gradients = (scaled - normalised * along) * a["rstd"], (grad * normalised)
    summed = gradients[1].reshape(-1, *a["normalized_shape"]).sum(0)
    return gradients[0].to(a["input"].dtype), summed.to(a["input"].dtype)


def layer_norm_backward(a: Arguments) -> Any:
    """Compute in one dtype. A GPU keeps the statistics of 16-bit rows in float32."""
    x, *others = (a[name] for name in ("input", "grad", "mean", "rstd", "weight", "bias"))
    grad, *others = (None if each is None else _wide(each) for each in others)
    found = aten.native_layer_norm_backward(
        grad, _wide(x), a["normalized_shape"], *others, a["output_mask"]
    )
    inputs = x, a["weight"], a["bias"]
    return [
        each if each is None else each.to(like) for each, like in zip(found, inputs, strict=True)
    ]


def log_sigmoid_backward(a: Arguments) -> Tensor:
    """Leave out the buffer, which only the CPU's forward kernel fills."""
    return (a["grad"] * (-_wide(a["self"])).sigmoid()).to(a["self"].dtype)


def softmax(function: Callable[..., Tensor]) -> Callable[[Arguments], Tensor]:
    return lambda a: function(_wide(a["self"]) if a["half_to_float"] else a["self"], a["dim"])


def softmax_backward(overload: Any) -> Callable[[Arguments], Tensor]:
    return lambda a: overload(a["grad"], a["output"], a["dim"], a["output"].dtype).to(
        a["input_dtype"]
    )


def max_pool_backward(axes: int, a: Arguments) -> Tensor:
    """Scatter the gradient. The CPU's own kernel would crash on an index that is out of range."""
    x, grad = a["self"], _wide(a["grad"])
    sums = grad.new_zeros(x.shape).flatten(-axes)
    sums.scatter_add_(-1, a["indices"].flatten(-axes), grad.flatten(-axes))
    return sums.reshape(x.shape).to(x.dtype)


def embedding_bag_backward(a: Arguments) -> Tensor:
    if a["mode"] == 2:
        raise NotImplementedError("it reads a buffer of the backend's own")
    weight = a["grad"].new_zeros(a["num_weights"], a["grad"].shape[1]).requires_grad_()
    bags = F.embedding_bag(
        a["indices"],
        weight,
        a["offsets"][: len(a["grad"])],
        scale_grad_by_freq=a["scale_grad_by_freq"],
        mode=("sum", "mean")[a["mode"]],
        per_sample_weights=a["per_sample_weights"],
        padding_idx=None if a["padding_idx"] < 0 else a["padding_idx"],
    )
    return torch.autograd.grad(bags, weight, a["grad"])[0]


def lstm_cell(a: Arguments) -> Any:
    given = (a[name] for name in ("input_gates", "hidden_gates", "input_bias", "hidden_bias"))
    i, f, g, o = torch.as_tensor(sum(_wide(x) for x in given if x is not None)).chunk(4, -1)
    gates = i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    cy = f * a["cx"] + i * g
    return [x.to(a["cx"].dtype) for x in (o * cy.tanh(), cy, torch.cat(gates, -1))]


def gru_cell(a: Arguments) -> Any:
    (r, z, n), (hidden_r, hidden_z, hidden_n) = (
        (_wide(a[f"{side}_gates"]) + (0 if (bias := a[f"{side}_bias"]) is None else bias)).chunk(
            3, -1
        )
        for side in ("input", "hidden")
    )
    candidate = (n + (r + hidden_r).sigmoid() * hidden_n).tanh()
    return [(candidate + (z + hidden_z).sigmoid() * (a["hx"] - candidate)).to(a["hx"].dtype)]


def recurrent(a: Arguments) -> Any:
    """Run cuDNN's or MIOpen's whole network, whose `mode` says which kind it is."""
    function = (torch.rnn_relu, torch.rnn_tanh, torch.lstm, torch.gru)[a["mode"]]
    has_biases = a["weight_stride0"] >= 4
    state: Any = a["hx"] if a["cx"] is None else (a["hx"], a["cx"])
    options = has_biases, a["num_layers"], 0.0, True, a["bidirectional"]
    if a["batch_sizes"]:
        return function(a["input"], torch.tensor(a["batch_sizes"]), state, a["weight"], *options)
    return function(a["input"], state, a["weight"], *options, a["batch_first"])


def recurrent_backward(a: Arguments) -> Any:
    inputs = [a["input"], a["hx"], a["cx"], *a["weight"]]
    given = [a["grad"], a["grad_hy"], a["grad_cy"]]
    gradients = _gradients(lambda: recurrent(a), inputs, given)
    return *gradients[:3], gradients[3:]


def lstm_layer(a: Arguments) -> Any:
    """Run one of oneDNN's layers, in one direction."""
    weights = [value for name, value in a.items() if name.startswith("weight")]
    x, state = a["input"], [a[name].reshape(1, *a[name].shape[-2:]) for name in _states(a)]
    options = a["has_biases"], 1, 0.0, True, False, False
    weights = weights if a["has_biases"] else weights[:2]
    y, h, c = torch.lstm(x.flip(0) if a["reverse"] else x, state, weights, *options)
    return y.flip(0) if a["reverse"] else y, h[0], c[0]


def lstm_layer_backward(a: Arguments) -> Any:
    weights = [value for name, value in a.items() if name.startswith("weight")]
    inputs = [a["input"], *weights, *(a[name] for name in _states(a))]
    return _gradients(lambda: lstm_layer(a), inputs, [a["grad"], a["grad_hy"], a["grad_cy"]])


def _states(a: Arguments) -> tuple[str, str]:
    return "hx_", "cx_tmp" if "cx_tmp" in a else "cx_"


def _gradients(forward: Callable[[], Any], inputs: list[Any], given: list[Any]) -> list[Any]:
    present = [x.requires_grad_() for x in inputs if x is not None]
    pairs = [(y, grad) for y, grad in zip(forward(), given, strict=False) if grad is not None]
    outputs, grads = zip(*pairs, strict=True)
    found = iter(torch.autograd.grad(outputs, present, grads, materialize_grads=True))
    return [None if x is None else next(found) for x in inputs]


# Patterns for operators' names. The first that matches counts.
_FORMULAS: dict[str, Callable[[Arguments], Any]] = {
    f"{ATTENTION}_backward": attention_backward,
    ATTENTION: attention,
    r"(cudnn|miopen)_batch_norm|_batch_norm_with_update": batch_norm,
    r"((cudnn|miopen|native)_)?batch_norm_backward": batch_norm_backward,
    "native_layer_norm_backward": layer_norm_backward,
    "log_sigmoid_backward": log_sigmoid_backward,
    "_thnn_fused_gru_cell": gru_cell,
    "_fused_rms_norm": rms_norm,
    "_fused_rms_norm_backward": rms_norm_backward,
    "_softmax": softmax(torch.softmax),
    "_log_softmax": softmax(torch.log_softmax),
    "_softmax_backward_data": softmax_backward(torch_private.softmax_backward_data),
    "_log_softmax_backward_data": softmax_backward(torch_private.log_softmax_backward_data),
    "(adaptive_max_pool2d|max_pool2d_with_indices)_backward": partial(max_pool_backward, 2),
    "(adaptive_max_pool3d|max_pool3d_with_indices)_backward": partial(max_pool_backward, 3),
    r"_embedding_bag(_dense)?_backward": embedding_bag_backward,
    "_thnn_fused_lstm_cell": lstm_cell,
    r"(_cudnn|miopen)_rnn": recurrent,
    r"(_cudnn|miopen)_rnn_backward": recurrent_backward,
    "mkldnn_rnn_layer": lstm_layer,
    "mkldnn_rnn_layer_backward": lstm_layer_backward,
    "native_dropout": lambda a: (a["input"] * 0, torch.zeros(a["input"].shape, dtype=torch.bool)),
}


def formula_of(kernel: Kernel) -> Callable[[Arguments], Any]:
    """Return the function that gives the kernel's results. For most, that is the kernel itself."""
    for names, formula in _FORMULAS.items():
        if kernel.is_one_of(names):
            return lambda arguments: formula(by_usual_names(kernel.with_defaults(arguments)))
    return kernel
