"""Tries each optional product and attention kernel, with the first call of a case that needs it."""

from __future__ import annotations

import re
from dataclasses import replace

import torch

from conformance.devices.call import Call, DeviceError
from conformance.execution.sample_source import source_of
from conformance.model import Case

_SCALED = "scaled_products::{}[_scaled_mm-{}-eager]"
_BACKEND = "attention_backends::{}[nn.functional.scaled_dot_product_attention-float16-eager]"
_FLEX = "flex::{}[nn.attention.flex_attention-float32-eager]"

CASES_BY_CAPABILITY = {
    "int_mm": "integer_products::aligned_shapes[_int_mm-int8-eager]",
    "int8_weights": "integer_products::aligned_shapes[_weight_int8pack_mm-float32-eager]",
    "int4_weights": "integer_products::packed_groups[_weight_int4pack_mm-bfloat16-eager]",
    "grouped_mm": "grouped_products::groups[nn.functional.grouped_mm-float32-eager]",
    "float8_products": _SCALED.format("tensor_scales", "float8_e4m3fn"),
    "fnuz_products": _SCALED.format("tensor_scales", "float8_e4m3fnuz"),
    "scaling_recipes": (
        "scaled_products::tensor_scales[nn.functional.scaled_mm-float8_e4m3fn-eager]"
    ),
    "row_scales": _SCALED.format("row_scales", "float8_e4m3fn"),
    "block_scales": _SCALED.format("block_scales", "float8_e4m3fn"),
    "mx_scales": _SCALED.format("mx_scales", "float8_e4m3fn"),
    "nvfp4_scales": _SCALED.format("nvfp4_scales", "float4_e2m1fn_x2"),
    "flex_attention": _FLEX.format("plain"),
    "flex_attention_backward": _FLEX.format("gradients"),
    **{
        f"{backend}_attention": _BACKEND.format(backend)
        for backend in ("flash", "efficient", "cudnn", "overrideable")
    },
}
# How PyTorch says that a kernel has no such recipe, or a device no such backend.
_DECLINES = re.compile("Invalid scaling configuration|No available kernel|No viable backend")


def make_first_call(case_id: str, device: torch.device) -> None:
    """Make the case's first call. A device with only the fnuz formats is given those."""
    case = Case.parse(case_id)
    try:
        _call(case, device)
    except (DeviceError, NotImplementedError):
        if "row_scales" not in case_id and "functional.scaled_mm" not in case_id:
            raise
        _call(replace(case, dtype="float8_e4m3fnuz"), device)


def _call(case: Case, device: torch.device) -> None:
    sample = next(source_of(case).samples(case, device.type))
    try:
        Call(sample, device).run_eagerly()
    except DeviceError as error:
        if _DECLINES.search(str(error)) or isinstance(error.__cause__, NotImplementedError):
            raise NotImplementedError(str(error.__cause__)) from error
        raise
