"""A device that is right, and rounds differently from the CPU in every class of operator.

Each kernel computes values for plain floating-point calls. The CPU's kernel still checks the
arguments and chooses the result's dtype and layout.
"""

import math

import torch
from torch import Tensor

from simdevice.kernels import Call, Kernel, replace
from simdevice.rows import padded, rows_of, shaped, widened

_BLOCK = 48
_TRANSCENDENTAL = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh "
    "atanh erf erfc rsqrt"
)


def _plain(call: Call) -> bool:
    """Empty and 0-d tensors, integers and type promotion are left to the CPU's kernels."""
    tensors = [x for name, x in call.arguments.items() if isinstance(x, Tensor) and name != "out"]
    floats = {x.dtype for x in tensors if x.is_floating_point() or x.is_complex()}
    return (
        isinstance(call.x, Tensor)
        and call.x.is_floating_point()
        and call.x.dim() > 0
        and floats == {call.x.dtype}
        and all(x.numel() for x in tensors)
        and not any(isinstance(x, complex) for x in call.arguments.values())
        and call.arguments.get("dtype") in (None, call.x.dtype)
        and call.arguments.get("out", call.x).dtype == call.x.dtype
    )


def _storing(values_of: Kernel) -> Kernel:
    def kernel(call: Call):
        try:
            values = values_of(call)  # first, since the CPU's kernel may overwrite an operand
        except (RuntimeError, IndexError):
            call()  # bad arguments get the CPU's error
            raise
        return call().copy_(values)

    return kernel


def _nudged(name: str) -> Kernel:
    """Within 1.5 ULP in float32. 16-bit results are rounded from that."""

    def values(call: Call) -> Tensor:
        exact = getattr(torch, name)(call.x.double())
        if call.x.dtype == torch.float64:
            return exact
        near = exact.float()
        # Towards zero, which keeps each function in its range. Exact results stay exact.
        moved = (near != exact) & near.isfinite() & (near.abs() > 2.0**-126) & (near.abs() != 1)
        moved &= near.view(torch.int32) % 2 == 1
        return torch.where(moved, near.nextafter(torch.zeros_like(near)), near)

    return values


def _sigmoid(call: Call) -> Tensor:
    """By tanh where nothing cancels."""
    x = widened(call.x)
    return torch.where(x >= 0, 0.5 + 0.5 * (x / 2).tanh(), x.sigmoid())


def _div(call: Call) -> Tensor:
    """By a reciprocal where that and the product are normal numbers."""
    x = widened(call.x)
    other = torch.as_tensor(call.other, dtype=x.dtype)
    inverse, limits = other.reciprocal(), torch.finfo(x.dtype)
    product = x * inverse
    safe = (inverse.abs() >= limits.tiny) & (product.abs() > limits.tiny)
    return torch.where(safe & (product.abs() < limits.max / 2), product, x / other)


def _total(rows: Tensor) -> Tensor:
    """Blocks from the last to the first, then the blocks' sums in the same way."""
    while rows.shape[-1] > _BLOCK:
        rows = padded(rows, _BLOCK).unflatten(-1, (-1, _BLOCK)).flip(-1).sum(-1)
    return rows.flip(-1).sum(-1)


def _sum(call: Call) -> Tensor:
    return shaped(call, _total(widened(rows_of(call))))


def _nansum(call: Call) -> Tensor:
    rows = widened(rows_of(call))
    return shaped(call, _total(rows.masked_fill(rows.isnan(), 0)))


def _mean(call: Call) -> Tensor:
    rows = widened(rows_of(call))
    return shaped(call, _total(rows) / rows.shape[-1])


def _prod(call: Call) -> Tensor:
    return shaped(call, widened(rows_of(call)).flip(-1).prod(-1))


def _cumsum(call: Call) -> Tensor:
    """A scan of each block, plus a scan of the blocks' totals."""
    rows = widened(call.x).movedim(call.dim, -1)
    parts = padded(rows, _BLOCK).unflatten(-1, (-1, _BLOCK)).cumsum(-1)
    parts[..., 1:, :] += parts[..., :-1, -1:].cumsum(-2)
    return parts.flatten(-2)[..., : rows.shape[-1]].movedim(-1, call.dim)


def _online(call: Call) -> tuple[Tensor, Tensor]:
    """The input less its maximum, and the sum of exponentials merged from rescaled blocks."""
    rows = widened(call.x).movedim(call.dim, -1)
    parts = padded(rows, _BLOCK, -math.inf).unflatten(-1, (-1, _BLOCK))
    tops = parts.amax(-1)
    top = tops.amax(-1, keepdim=True)
    sums = (parts - tops.masked_fill(tops == -math.inf, 0)[..., None]).exp().sum(-1)
    total = _total(sums * (tops - top).exp())[..., None]
    return (rows - top).movedim(-1, call.dim), total.movedim(-1, call.dim)


def _softmax(call: Call) -> Tensor:
    shifted, total = _online(call)
    return shifted.exp() * total.reciprocal()


def _log_softmax(call: Call) -> Tensor:
    shifted, total = _online(call)
    return shifted - total.log()


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Split along the inner axis, which each part walks backwards."""
    inner = max(b.dim() - 2, 0)
    parts = widened(a).flip(-1).chunk(3, -1), widened(b).flip(inner).chunk(3, inner)
    return sum(x @ y for x, y in zip(*parts, strict=True))


def _operands(call: Call) -> list[Tensor]:
    return [x for name, x in call.arguments.items() if isinstance(x, Tensor) and name != "out"]


def _add_product(call: Call) -> Tensor:
    bias, a, b = _operands(call)
    # As in BLAS, an operand whose factor is zero is not read.
    product = call.alpha * _product(a, b) if call.alpha != 0 else torch.zeros(())
    return product + call.beta * widened(bias) if call.beta != 0 else product


def _convolution(call: Call) -> Tensor:
    """Sums each group's input channels from the last, and adds the bias at the end."""

    def backwards(x: Tensor, axis: int) -> Tensor:
        return x.unflatten(axis, (call.groups, -1)).flip(axis + 1).flatten(axis, axis + 1)

    weight = widened(call.weight)
    weight = backwards(weight, 0) if call.transposed else weight.flip(1)
    result = call(backwards(widened(call.x), 1), weight=weight, bias=None)
    return result if call.bias is None else result + call.bias.view(-1, *[1] * (result.dim() - 2))


def _avg_pool(call: Call) -> Tensor:
    """Sums a window by columns."""
    swapped = {name: call.arguments[name][::-1] for name in ("kernel_size", "stride", "padding")}
    return call(widened(call.x).mT.contiguous(), **swapped).mT


def _attention(call: Call) -> Tensor:
    """Flash attention: blocks of keys, with the weights rounded to the inputs' type."""
    query, key, value = widened(call.x), widened(call.key), widened(call.value)
    if call.enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scale = query.shape[-1] ** -0.5 if call.scale is None else call.scale
    scores, mask = (query * scale) @ key.mT, call.attn_mask
    if call.is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if mask is not None:
        if mask.dtype == torch.bool:
            mask = torch.zeros_like(mask, dtype=scores.dtype).masked_fill(~mask, -math.inf)
        scores = scores + mask
    top, total, result = torch.full_like(scores[..., :1], -math.inf), 0, 0
    size = max(_BLOCK, scores.shape[-1] // 4)
    for block, rows in zip(scores.split(size, -1), value.split(size, -2), strict=True):
        before, top = top, top.maximum(block.detach().amax(-1, keepdim=True))
        shift = top.masked_fill(top == -math.inf, 0)
        weights, decay = (block - shift).exp(), (before - shift).exp()
        # Written as a correction, so that the gradient is not rounded here too.
        rounded = weights + (weights.to(call.x.dtype) - weights).detach()
        total = total * decay + weights.sum(-1, keepdim=True)
        result = result * decay + rounded @ rows
    return (result / total.masked_fill(total == 0, 1)).to(call.x.dtype)


def _attends_plainly(call: Call) -> bool:
    clash = call.is_causal and call.attn_mask is not None
    return _plain(call) and call.x.dim() > 1 and call.dropout_p == 0 and not clash


def _leaves_ties_open(call: Call) -> bool:
    flippable = call.x.dtype not in (torch.uint16, torch.uint32, torch.uint64)
    return flippable and call.x.dim() > 0 and not call.arguments.get("stable")


def _later_ties_first(call: Call) -> tuple[Tensor, Tensor]:
    values, indices = call(call.x.flip(call.dim))
    return values, indices.neg_().add_(call.x.shape[call.dim] - 1)


def _scatter_add(call: Call) -> Tensor:
    if call.index.dim() != call.src.dim():
        return call(call.x.clone()).clone()
    source = widened(call.src[tuple(map(slice, call.index.shape))]).flip(call.dim)
    return widened(call.x).scatter_add(call.dim, call.index.flip(call.dim), source)


def _index_add(call: Call) -> Tensor:
    source = widened(call.source).flip(call.dim)
    return widened(call.x).index_add(call.dim, call.index.flip(0), source, alpha=call.alpha)


def _svd(call: Call):
    u, s, vh = call()
    if call.compute_uv:
        u[..., : s.shape[-1] : 2].neg_()
        vh[..., : s.shape[-1] : 2, :].neg_()
    return u, s, vh


def _eigh(call: Call):
    values, vectors = call()
    if call.compute_v:
        vectors[..., ::2].neg_()
    return values, vectors


def _qr(call: Call):
    q, r = call()
    if call.mode != "r":
        q[..., ::2].neg_()
    r[..., ::2, :].neg_()
    return q, r.triu_()  # no negative zeros below the diagonal


_VALUES: dict[str, Kernel] = {
    **{f"{name} {name}_ {name}.out": _nudged(name) for name in _TRANSCENDENTAL.split()},
    "sigmoid sigmoid_ sigmoid.out": _sigmoid,
    "div.Tensor div_.Tensor div.out": _div,
    "sum.dim_IntList sum.IntList_out": _sum,
    "nansum nansum.out": _nansum,
    "mean.dim mean.out": _mean,
    "prod.dim_int prod.int_out": _prod,
    "cumsum cumsum_ cumsum.out": _cumsum,
    "_softmax _softmax.out": _softmax,
    "_log_softmax _log_softmax.out": _log_softmax,
    "mm mm.out bmm bmm.out dot": lambda call: _product(*_operands(call)),
    "addmm addmm_ addmm.out baddbmm baddbmm_ baddbmm.out addmv addmv_ addmv.out": _add_product,
    "convolution": _convolution,
    "avg_pool2d": _avg_pool,
    "scatter_add scatter_add_ scatter_add.out": _scatter_add,
    "index_add index_add_ index_add.out": _index_add,
}


def other_roundings() -> None:
    """Takes the other choice wherever PyTorch leaves a rounding, a tie or a sign open."""
    for overloads, values_of in _VALUES.items():
        replace(overloads, _storing(values_of), when=_plain)
    replace("scaled_dot_product_attention", _attention, when=_attends_plainly)
    for overloads in ("topk topk.values", "sort.stable sort.values_stable"):
        replace(overloads, _later_ties_first, when=_leaves_ties_open)
    replace("_linalg_svd _linalg_svd.U", _svd)
    replace("_linalg_eigh _linalg_eigh.eigenvalues", _eigh)
    replace("linalg_qr linalg_qr.out", _qr)
