"""What PyTorch expects a backend to register for training, beyond the CPU's kernels."""

import functools

import torch

aten = torch.ops.aten
LOWERED = (
    "linear matmul mm bmm addmm baddbmm conv1d conv2d conv_transpose2d.input "
    "scaled_dot_product_attention"
)
_library = torch.library.Library("aten", "IMPL")
_fallback = torch.library.Library("_", "IMPL")


def install(name: str) -> None:
    _fallback.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for op in LOWERED.split():
        kernel = functools.partial(_lowered, name, getattr(aten, op.partition(".")[0]))
        _library.impl(op, kernel, "AutocastPrivateUse1")
    # Module.to then changes parameters in place, so that tied weights stay tied.
    _library.impl("_has_compatible_shallow_copy_type", _are_dense, "PrivateUse1")
    # The CPU has no fused cells, but PyTorch calls them on this type of device.
    _library.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
    _library.impl("_thnn_fused_gru_cell", _gru_cell, "AutogradPrivateUse1")
    # The device has no nested tensors, and so keeps the transformer from making one.
    _library.impl("_nested_tensor_from_mask_left_aligned", lambda *_: False, "AutogradPrivateUse1")


def _lowered(name: str, op, /, *args, **kwargs):
    def cast(x):
        is_eligible = torch.is_tensor(x) and x.is_floating_point() and x.dtype is not torch.float64
        return x.to(torch.get_autocast_dtype(name)) if is_eligible else x

    args, kwargs = [*map(cast, args)], {key: cast(x) for key, x in kwargs.items()}
    with torch.autocast(name, enabled=False):
        return op(*args, **kwargs)


def _are_dense(*tensors: torch.Tensor) -> bool:
    return all(x.layout is torch.strided and not x.is_meta for x in tensors)


def _gates(products: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Add the bias, in at least float32 as CUDA's kernels do."""
    wide = products.to(torch.promote_types(products.dtype, torch.float32))
    return wide if bias is None else wide + bias


def _lstm_cell(input_gates, hidden_gates, cx, input_bias=None, hidden_bias=None):
    gates = _gates(input_gates, input_bias) + _gates(hidden_gates, hidden_bias)
    admit, forget, cell, emit = gates.chunk(4, 1)
    cy = forget.sigmoid() * cx + admit.sigmoid() * cell.tanh()
    return (emit.sigmoid() * cy.tanh()).to(cx.dtype), cy.to(cx.dtype), gates


def _gru_cell(input_gates, hidden_gates, hx, input_bias=None, hidden_bias=None):
    x, h = (
        _gates(input_gates, input_bias).chunk(3, 1),
        _gates(hidden_gates, hidden_bias).chunk(3, 1),
    )
    reset, update = (x[0] + h[0]).sigmoid(), (x[1] + h[1]).sigmoid()
    new = (x[2] + reset * h[2]).tanh()
    return (new + update * (hx - new)).to(hx.dtype), new
