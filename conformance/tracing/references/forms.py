"""Reduces a kernel's results to what PyTorch defines, such as the values that tied indices select.

A reproducer gets a copy of the function, so each uses nothing but torch and the others here. Its
docstring is printed after "the outputs judged:", which is why it is a phrase and not a sentence.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch

from conformance.tracing.kernels import Kernel

Tensors = list[torch.Tensor]


def first(result: Any, *args: Any, **kwargs: Any) -> Tensors:
    """The first result alone."""
    return [result[0].cpu()]


def wanted(result: Any, *args: Any) -> Tensors:
    """The gradients that output_mask asks for."""
    mask = [each for each in args if isinstance(each, list)][-1]
    return [x.cpu() for x, is_wanted in zip(result, mask, strict=False) if is_wanted]


def first_three(result: Any, *args: Any, **kwargs: Any) -> Tensors:
    """The first three results."""
    return [x.cpu() for x in result[:3] if x is not None]


def with_states(result: Any, *args: Any) -> Tensors:
    """The output and the last states. Only an LSTM has a cell state."""
    return [x.cpu() for x in result[:3] if x is not None and x.numel()]


def widened(x: torch.Tensor) -> torch.Tensor:
    return x.cpu().to(torch.promote_types(x.dtype, torch.float32))


def with_statistics(result: Any, *args: Any, **kwargs: Any) -> Tensors:
    """The result, and the statistics of each row in float32 at least."""
    return [result[0].cpu(), *(widened(x).flatten() for x in result[1:])]


def all_widened(result: Any, *args: Any, **kwargs: Any) -> Tensors:
    """The results in float32 at least."""
    return [widened(x) for x in result]


def pooled(result: Any, x: torch.Tensor, axes: int) -> Tensors:
    values, indices = result[0].cpu(), result[1].cpu()
    if indices.dtype != torch.int64:  # Ascend gives a mask
        return [values, values]
    return [values, x.cpu().flatten(-axes).gather(-1, indices.flatten(-axes)).view_as(values)]


def pooled_2d(result: Any, x: torch.Tensor, *args: Any) -> Tensors:
    """The maxima, and the elements that the indices select."""
    return pooled(result, x, 2)


def pooled_3d(result: Any, x: torch.Tensor, *args: Any) -> Tensors:
    """The maxima, and the elements that the indices select."""
    return pooled(result, x, 3)


def selected(result: Any, x: torch.Tensor, dim: int) -> Tensors:
    values, indices = result[0].cpu(), result[1].cpu()
    along = indices if indices.ndim == x.ndim else indices.unsqueeze(dim)
    return [values, x.cpu().gather(dim, along).reshape(values.shape)]


def along_dim(result: Any, x: torch.Tensor, dim: int = -1, *args: Any, **kwargs: Any) -> Tensors:
    """The values, and the elements that the indices select."""
    return selected(result, x, dim)


def kth(result: Any, x: torch.Tensor, k: int, dim: int = -1, *args: Any) -> Tensors:
    """The values, and the elements that the indices select."""
    return selected(result, x, dim)


def top(
    result: Any, x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, ordered: bool = True
) -> Tensors:
    """The values, and the elements that the indices select, sorted if their order is open."""
    return [each if ordered else each.sort(dim).values for each in selected(result, x, dim)]


def without_zeros(result: Any, x: torch.Tensor, p: float, train: bool | None) -> Tensors:
    """The result, with what the mask has dropped put back."""
    values, mask = result[0].cpu(), result[1].cpu()
    if mask.dtype != torch.bool or p == 1:  # Ascend packs the mask into bits
        mask = values != 0
    return [torch.where(mask, values, values + x.cpu() / (1 - p if train is not False else 1))]


# Patterns for the names of overloads. The first that matches counts.
_FORMS: dict[str, Callable[..., Tensors]] = {
    r"(_scaled_dot_product_\w+|(cudnn|miopen)_batch_norm)_backward\..*": first_three,
    r"(_cudnn|miopen)_rnn\..*|mkldnn_rnn_layer\..*": with_states,
    r"(convolution|\w*(layer|batch|group|rms)_norm)_backward\..*": wanted,
    r"native_(layer|group)_norm\..*|_fused_rms_norm\..*": with_statistics,
    # What these save for their backward kernels differs among backends.
    r"(_scaled_dot_product_\w+|\w*batch_norm(_legit|_with_update|_no_update)?(_no_training)?"
    r"|_embedding_bag(_forward_only)?|\w*ctc_loss|_thnn_fused_gru_cell|_native_multi_head_attention"
    r"|(log_sigmoid|multilabel_margin_loss|nll_loss(2d)?)_forward)\..*": first,
    r"(max_pool2d_with_indices|(adaptive|fractional)_max_pool2d)\..*": pooled_2d,
    r"(max_pool3d_with_indices|(adaptive|fractional)_max_pool3d)\..*": pooled_3d,
    r"mkldnn_rnn_layer_backward\..*": all_widened,
    r"sort\.default|(nan)?median\.dim|cumm(ax|in)\..*": along_dim,
    r"kthvalue\..*": kth,
    r"topk\..*": top,
    r"native_dropout\..*": without_zeros,
}


def canonical_form(kernel: Kernel) -> Callable[..., Tensors] | None:
    name = kernel.overload.__name__
    return next((form for names, form in _FORMS.items() if re.fullmatch(names, name)), None)
