"""Reads the settings by which a script trades the accuracy of its products for speed, like TF32."""

from __future__ import annotations

import pkgutil
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from conformance.config.profile import Profile
from conformance.devices.adapter import attempt
from conformance.devices.device import Device
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, DType
from conformance.tracing.kernels import Kernel

MATRIX_PRODUCTS = r"(add)?b?mm|baddbmm|(add)?mv|v?dot|_addmm_activation|_trilinear|_cdist_forward"
CONVOLUTIONS = r"\w*conv(olution|_\w+|\dd)\w*"
RECURRENT = r"(_cudnn|miopen)_rnn(_backward)?|mkldnn_rnn_layer(_backward)?"
ATTENTION = r"_scaled_dot_product_\w+"
LAYERS = r"_native_multi_head_attention|_transformer_encoder_layer_fwd"

_PRECISION = "float32_matmul_precision"
_ON_THE_CPU = tuple(
    f"torch.backends.mkldnn.{op}.fp32_precision" for op in ("matmul", "conv", "rnn")
)
_TF32 = FLOAT16.eps  # the two have as many digits
_EPS = {"high": _TF32, "tf32": _TF32, "medium": BFLOAT16.eps, "bf16": BFLOAT16.eps}

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Accuracy:
    """The relative errors with which a kernel may hold its operands, and its partial sums."""

    operands: float
    sums: float

    @classmethod
    def of(cls, dtype: DType) -> Accuracy:
        return cls(dtype.eps, dtype.accumulator.eps)


def has_products(kernel: Kernel) -> bool:
    return kernel.is_one_of("|".join([MATRIX_PRODUCTS, CONVOLUTIONS, RECURRENT, ATTENTION, LAYERS]))


def current_settings(profile: Profile) -> dict[str, Any]:
    """Read the switches that the suite would set, and those of PyTorch's own that matter here.

    Torch refuses to read an old switch once its new form was used. It then counts as on.
    """
    read = {name: attempt(partial(_read, name)) for name in profile.switches}
    settings = {name: True if value is None else value for name, value in read.items()}
    if profile.device_type == "cpu":
        chosen = {name: attempt(partial(_read, name)) for name in _ON_THE_CPU}
        settings |= {name: value for name, value in chosen.items() if value in _EPS}
    if (precision := attempt(torch.get_float32_matmul_precision)) in _EPS:
        settings[_PRECISION] = precision
    return {name: value for name, value in settings.items() if isinstance(value, int | str)}


def under_settings(device: Device, settings: Settings) -> Device:
    """Return the device with the script's settings as its profile's switches, for a reproducer."""
    switches = device.profile.switches | {n: v for n, v in settings.items() if n != _PRECISION}
    read = {name: str(value) for name, value in switches.items()}
    absent = {name: v for name, v in device.environment.switches.items() if v == "absent"}
    return replace(
        device,
        profile=device.profile.model_copy(update={"switches": switches}),
        environment=device.environment.model_copy(update={"switches": read | absent}),
    )


def accuracy_of(kernel: Kernel, dtype: DType, settings: Settings) -> Accuracy:
    """Return the accuracy that the settings leave the kernel, whose coarsest float is `dtype`."""
    usual = Accuracy.of(dtype)
    if not has_products(kernel):
        return usual
    is_matrix_product = kernel.is_one_of(f"{MATRIX_PRODUCTS}|{ATTENTION}|{LAYERS}")
    chosen = {
        name: value
        for name, value in settings.items()
        if value and ("matmul" in name or not is_matrix_product)
    }
    if dtype is FLOAT32:
        reduced = [_TF32 for name in chosen if re.search("[th]f32", name)]
        reduced += [_EPS[value] for value in chosen.values() if value in _EPS]
        return Accuracy(max([usual.operands, *reduced]), usual.sums)
    short = {FLOAT16: "fp16", BFLOAT16: "bf16"}.get(dtype)
    if any(f"{short}_accumulation" in name for name in chosen):
        return Accuracy(dtype.eps, dtype.eps)
    if any(f"{short}_reduced_precision" in name for name in chosen):
        return Accuracy(2 * dtype.eps, usual.sums)  # a few partial sums are rounded too
    return usual


def _read(name: str) -> Any:
    path, _, attribute = name.rpartition(".")
    return getattr(pkgutil.resolve_name(path), attribute, False)
