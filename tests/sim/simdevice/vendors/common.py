"""Kernels that several of the vendors' devices have."""

import functools
from types import SimpleNamespace

import torch

from simdevice import torch_private
from simdevice.kernels import replace
from simdevice.rows import norms, renormed, widened

_LERP = "lerp.Scalar lerp_.Scalar lerp.Scalar_out lerp.Tensor lerp_.Tensor lerp.Tensor_out"


def is_eager(call) -> bool:
    return call.site.mode == "eager"


def is_compiled(call) -> bool:
    return not is_eager(call)


def narrow_float64() -> None:
    """Allocate float32 where float64 is asked for."""

    def narrowed(call):
        return call(dtype=torch.float32)

    replace("empty.memory_format empty_strided", narrowed, lambda c: c.dtype is torch.float64)


def rescaled(x, dim, p, limit, divisor):
    """Scale each slice whose norm is over the limit by `limit / divisor(norm, dtype)`."""

    def factors(rows):
        norm = norms(rows, p)
        return torch.where(norm > limit, limit / divisor(norm, x.dtype), 1)

    return renormed(x, dim, factors)


def replace_eager_lerp(signed: bool) -> None:
    """Interpolate from the start, or if `signed` from the end for a weight of 0.5 or more."""
    replace(_LERP, functools.partial(_lerp, signed=signed), when=is_eager)
    replace("_foreach_lerp.Scalar", functools.partial(_foreach_lerp, signed=signed), is_eager)


def act_as_inductor(code_for=None) -> None:
    """Take Inductor's place, with its form of _foreach_lerp."""
    torch_private.stand_in_for_inductor("sim", code_for)
    if torch.__version__ < "2.14":
        replace("_foreach_lerp.Scalar", functools.partial(_foreach_lerp, signed=False), is_compiled)


def _lerp(call, signed: bool):
    start, end = widened(call.x), widened(call.end)
    weight, span = torch.as_tensor(call.weight, dtype=start.dtype), end - start
    from_start = start + weight * span
    if not signed:
        return from_start.to(call.x.dtype)
    return torch.where(weight.real < 0.5, from_start, end - span * (1 - weight)).to(call.x.dtype)


def _foreach_lerp(call, signed: bool):
    pairs = zip(call.x, call.tensors1, strict=True)
    return [_lerp(SimpleNamespace(x=x, end=y, weight=call.weight), signed) for x, y in pairs]
