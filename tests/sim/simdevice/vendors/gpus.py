"""The GPUs of Intel, AMD and Apple."""

import math
from types import SimpleNamespace

import torch

import simdevice
from simdevice import variants
from simdevice.kernels import replace
from simdevice.silent import copy_to_the_host
from simdevice.vendors import common, defects, fallbacks

_LONGEST_XPU_MODE = 512


def xpu() -> None:
    """Start an Arc GPU, which has no float64 and no instructions that convert bfloat16."""
    simdevice.start()
    properties = SimpleNamespace(has_fp64=False, driver_version="1.6.33276", total_memory=3 << 30)
    torch.sim.get_device_properties = lambda index: properties
    torch.sim.is_bf16_supported = lambda including_emulation=True: including_emulation
    common.narrow_float64()
    common.act_as_inductor()
    defects.embedding_renorm(lambda norm: norm + torch.finfo(norm.dtype).eps)
    defects.hard_activations()
    fallbacks.fall_back(fallbacks.listed("xpu-2.13.txt"), fallbacks.xpu_warning)
    copy_to_the_host(
        "linalg_lu_factor_ex linalg_lu_factor_ex.out", lambda c: math.prod(c.x.shape[:-2]) == 1
    )
    copy_to_the_host("mode", lambda c: c.x.dim() > 0 and c.x.shape[c.dim] > _LONGEST_XPU_MODE)


def rocm() -> None:
    """Start an AMD GPU, whose eager kernels are built from CUDA's source."""
    simdevice.start()
    torch.sim.get_device_properties = lambda index: SimpleNamespace(gcnArchName="gfx942:xnack-")
    variants.reordered()  # its normalisation layers subtract the mean first, as CUDA's do
    common.act_as_inductor()
    defects.embedding_renorm(lambda norm: norm.double() + 1e-7)
    defects.hard_activations()
    defects.radix_sort()
    replace(
        "exp2 rsqrt sqrt",
        lambda call: _flushed(call(_flushed(call.x))),
        lambda call: common.is_compiled(call) and call.x.dtype in (torch.float32, torch.bfloat16),
    )


def mps() -> None:
    """Start an Apple GPU."""
    simdevice.start()
    common.narrow_float64()
    common.act_as_inductor()
    common.replace_eager_lerp(signed=False)
    fallbacks.fall_back(["embedding_renorm_", "linalg_svd"], fallbacks.mps_warning)


def _flushed(x: torch.Tensor) -> torch.Tensor:
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, torch.zeros_like(x).copysign(x), x)
