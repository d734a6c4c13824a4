"""Tries each optional product and attention kernel, with the first call of a case that needs it."""

from __future__ import annotations

import re

import torch

from conformance.devices.call import Call, DeviceError
from conformance.execution.sample_source import source_of
from conformance.model import Case, Mode

_E4M3 = ("float8_e4m3fn", "float8_e4m3fnuz")
_FLOATS = ("float32", "bfloat16", "float16")
_FLEX = "nn.attention.flex_attention"
_ATTENTION = "nn.functional.scaled_dot_product_attention"


def _cases(check: str, op: str, *dtypes: str) -> list[Case]:
    return [Case(check, op, dtype, Mode.EAGER) for dtype in dtypes]


# A device has the capability if it takes any of these, since a kernel may lack some dtypes.
CASES_BY_CAPABILITY = {
    "int_mm": _cases("integer_products.aligned_shapes", "_int_mm", "int8"),
    "int8_weights": _cases("integer_products.aligned_shapes", "_weight_int8pack_mm", *_FLOATS),
    "int4_weights": _cases("integer_products.packed_groups", "_weight_int4pack_mm", "bfloat16"),
    "grouped_mm": _cases("grouped_products.groups", "nn.functional.grouped_mm", *_FLOATS),
    "float8_products": _cases("scaled_products.tensor_scales", "_scaled_mm", "float8_e4m3fn"),
    "fnuz_products": _cases("scaled_products.tensor_scales", "_scaled_mm", "float8_e4m3fnuz"),
    "scaling_recipes": _cases("scaled_products.tensor_scales", "nn.functional.scaled_mm", *_E4M3),
    "row_scales": _cases("scaled_products.row_scales", "_scaled_mm", *_E4M3),
    "block_scales": _cases("scaled_products.block_scales", "_scaled_mm", "float8_e4m3fn"),
    "mx_scales": _cases("scaled_products.mx_scales", "_scaled_mm", "float8_e4m3fn"),
    "nvfp4_scales": _cases("scaled_products.nvfp4_scales", "_scaled_mm", "float4_e2m1fn_x2"),
    "flex_attention": _cases("flex.plain", _FLEX, "float32"),
    "flex_attention_backward": _cases("flex.gradients", _FLEX, "float32"),
    **{
        f"{name}_attention": _cases(f"attention_backends.{name}", _ATTENTION, "float16", "bfloat16")
        for name in ("flash", "efficient", "cudnn", "overrideable")
    },
}
# How PyTorch says that a kernel has no such recipe, or a device no such backend.
_DECLINES = re.compile("Invalid scaling configuration|No available kernel|No viable backend")


def make_first_call(case: Case, device: torch.device) -> None:
    """Make the case's first call. If the device declines it, raise a NotImplementedError."""
    sample = next(source_of(case).samples(case, device.type))
    try:
        Call(sample, device).run_eagerly()
    except DeviceError as error:
        if _DECLINES.search(str(error)) or isinstance(error.__cause__, NotImplementedError):
            raise NotImplementedError(str(error.__cause__)) from error
        raise
