"""Mends the CPU kernels' defects, since another device type does not inherit their waivers."""

import torch

from simdevice.kernels import replace
from simdevice.rows import widened


def _narrow(call) -> bool:
    return call.element_type in (torch.float16, torch.bfloat16)


def _fused_sgd(call):
    """In 16 bits, the CPU's kernel moves only the elements after the last full vector."""
    names = "self", "grads", "momentum_buffer_list"
    wide = {name: [widened(x) for x in call.arguments[name]] for name in names}
    call(wide["self"], grads=wide["grads"], momentum_buffer_list=wide["momentum_buffer_list"])
    for name in ("self", "momentum_buffer_list"):
        for target, values in zip(call.arguments[name], wide[name], strict=True):
            target.copy_(values)


def _without_onednn(call):
    """With AVX-512, oneDNN's gelu overflows at the top of the range."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        return call()


def repair() -> None:
    replace("_fused_sgd_", _fused_sgd, when=_narrow)
    replace("gelu gelu_ gelu.out", _without_onednn)
