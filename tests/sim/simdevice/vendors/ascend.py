"""Huawei's Ascend chips, before A5 and A5 itself."""

import os
from types import SimpleNamespace

import torch

import simdevice
from simdevice.kernels import replace
from simdevice.silent import copy_to_the_host
from simdevice.vendors import common, fallbacks

_REDUCTIONS = ("argmax", "argmin", "max", "min", "var", "std", "var_mean")
_VARIANCES = (
    "var.correction var.correction_out var_mean.correction "
    "std.correction std.correction_out std_mean.correction"
)


def npu() -> None:
    """Start the chip that SIM_CHIP names."""
    simdevice.start("npu")
    chip = os.environ.get("SIM_CHIP", "Ascend910B1")
    is_a5 = chip.startswith("Ascend950")
    torch.npu.get_device_name = lambda index=None: chip
    torch.npu.matmul = SimpleNamespace(allow_hf32=False)
    torch.npu.conv = SimpleNamespace(allow_hf32=True)
    common.narrow_float64()
    common.act_as_inductor(_a5_code if is_a5 else None)
    common.replace_eager_lerp(signed=is_a5)
    if is_a5:
        replace("embedding_renorm_", _a5_embedding_renorm)
        replace("renorm renorm_ renorm.out", _a5_renorm, when=common.is_eager)
    fallbacks.fall_back(fallbacks.listed("npu-2.13.txt"), fallbacks.npu_warning)
    copy_to_the_host(_VARIANCES, lambda c: common.is_eager(c) and (c.correction or 0) % 1 != 0)
    copy_to_the_host(
        "scatter_reduce.two scatter_reduce_.two", lambda c: is_a5 or not _is_plain_sum(c)
    )


def _is_plain_sum(call) -> bool:
    return call.reduce == "sum" and call.include_self and call.x.dtype is torch.float32


def _floored(norm, dtype):
    return norm.clamp_min(1e-7 if dtype is torch.float16 else 1e-12)


def _a5_renorm(call):
    return common.rescaled(call.x, call.dim, call.p, call.maxnorm, _floored)


def _a5_embedding_renorm(call):
    used = call.indices.unique()
    call.x[used] = common.rescaled(call.x[used], 0, call.norm_type, call.max_norm, _floored)
    return call.x


def _a5_code(graph: torch.fx.Graph) -> str:
    """A kernel for each node, in the form of Inductor's output."""
    kernels, launches = [], []
    for node in graph.nodes:
        if node.op != "call_function":
            continue
        is_reduction = getattr(node.target, "__name__", "") in _REDUCTIONS
        path = os.environ.get("SIM_A5_PATH", "simt_only") if is_reduction else "simt_template"
        name = f"triton_unk_fused_{node.name}"
        kernels += [
            f"{name} = async_compile.triton('{name}', '''",
            f"    inductor_meta={{'dual_reduction': False, 'npu_kernel_type': '{path}'}}",
        ]
        launches += [
            f"    # Topologically Sorted Source Nodes: [{node.name}], Original ATen: []",
            f"    {name}.run(arg0_1, stream=stream0)",
        ]
    return "\n".join([*kernels, "def call(args):", *launches])
