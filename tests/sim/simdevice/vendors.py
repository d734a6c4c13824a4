"""Makes the device behave as Intel's and Huawei's sources say that theirs do.

SIM_FALLBACKS  comma-separated overloads that the backend lacks, each perhaps with `@dtype`
SIM_CHIP       the name of the Ascend chip
SIM_A5_PATH    the path that Ascend's Inductor takes for a dynamic reduction
"""

import functools
import os
import warnings
from types import SimpleNamespace

import torch

import simdevice
from simdevice import torch_private
from simdevice.kernels import replace
from simdevice.rows import norms, renormed, widened

_LERP = "lerp.Scalar lerp_.Scalar lerp.Scalar_out lerp.Tensor lerp_.Tensor lerp.Tensor_out"
_REDUCTIONS = ("argmax", "argmin", "max", "min", "var", "std", "var_mean")


def xpu() -> None:
    """Under the name `sim`, since torch keeps the name `xpu` for itself."""
    simdevice.start()
    properties = SimpleNamespace(has_fp64=False, driver_version="1.6.33276", total_memory=3 << 30)
    torch.sim.get_device_properties = lambda index: properties
    _narrow_float64()
    _embeddings_divide_by(lambda norm, dtype: norm + torch.finfo(norm.dtype).eps)
    _act_as_inductor()
    _fall_back(_xpu_warning)


def npu() -> None:
    simdevice.start("npu")
    chip = os.environ.get("SIM_CHIP", "Ascend910B1")
    torch.npu.get_device_name = lambda index=None: chip
    torch.npu.matmul = SimpleNamespace(allow_hf32=False)
    torch.npu.conv = SimpleNamespace(allow_hf32=True)
    _narrow_float64()
    _fall_back(_npu_warning)
    is_a5 = chip.startswith("Ascend950")
    _act_as_inductor(_a5_code if is_a5 else None)
    replace(_LERP, functools.partial(_lerp, signed=is_a5), when=_is_eager)
    replace("_foreach_lerp.Scalar", functools.partial(_foreach_lerp, signed=is_a5), _is_eager)
    if is_a5:
        _embeddings_divide_by(_floored)
        replace("renorm renorm_ renorm.out", _a5_renorm, when=_is_eager)


def _is_eager(call) -> bool:
    return call.site.mode == "eager"


def _narrow_float64() -> None:
    def narrowed(call):
        return call(dtype=torch.float32)

    replace("empty.memory_format empty_strided", narrowed, lambda c: c.dtype is torch.float64)


def rescaled(x, dim, p, limit, divisor):
    def factors(rows):
        norm = norms(rows, p)
        return torch.where(norm > limit, limit / divisor(norm, x.dtype), 1)

    return renormed(x, dim, factors)


def _floored(norm, dtype):
    return norm.clamp_min(1e-7 if dtype is torch.float16 else 1e-12)


def _a5_renorm(call):
    return rescaled(call.x, call.dim, call.p, call.maxnorm, _floored)


def _embeddings_divide_by(divisor) -> None:
    def embedding_renorm(call):
        used = call.indices.unique()
        call.x[used] = rescaled(call.x[used], 0, call.norm_type, call.max_norm, divisor)
        return call.x

    replace("embedding_renorm_", embedding_renorm)


def _lerp(call, signed: bool):
    start, end = widened(call.x), widened(call.end)
    weight, span = torch.as_tensor(call.weight, dtype=start.dtype), end - start
    from_start = start + weight * span
    result = torch.where(weight < 0.5, from_start, end - span * (1 - weight))
    return (result if signed else from_start).to(call.x.dtype)


def _foreach_lerp(call, signed: bool):
    pairs = zip(call.x, call.tensors1, strict=True)
    return [_lerp(SimpleNamespace(x=x, end=y, weight=call.weight), signed) for x, y in pairs]


def _act_as_inductor(code_for=None) -> None:
    one_sided = functools.partial(_foreach_lerp, signed=False)
    torch_private.stand_in_for_inductor("sim", code_for)
    if torch.__version__ < "2.14":
        replace("_foreach_lerp.Scalar", one_sided, when=lambda call: not _is_eager(call))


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


def _fall_back(warn) -> None:
    for entry in filter(None, os.environ.get("SIM_FALLBACKS", "").split(",")):
        overload, _, dtype = entry.partition("@")

        def kernel(call, overload=overload):
            warn(f"aten::{overload}")
            return call()

        replace(overload, kernel, lambda call, dtype=dtype: dtype in ("", _dtype_of(call)))


def _dtype_of(call) -> str:
    return str(call.element_type).removeprefix("torch.")


def _xpu_warning(op: str) -> None:
    if os.environ.get("PYTORCH_DEBUG_XPU_FALLBACK") == "1":
        text = f"The operator '{op} on the XPU backend is falling back to run on the CPU."
        warnings.warn(text, stacklevel=1)
    else:
        _once(warnings.warn, "Aten Op fallback from XPU to CPU happends.")


def _npu_warning(op: str) -> None:
    _once(
        _to_stderr,
        f"[W1225 VariableFallbackKernel.cpp:51] Warning: CAUTION: The operator '{op}' is not "
        "currently supported on the NPU backend and will fall back to run on the CPU.\n",
    )


def _to_stderr(text: str) -> None:
    os.write(2, text.encode())


@functools.cache
def _once(say, text: str) -> None:
    say(text)
