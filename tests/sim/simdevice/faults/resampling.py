"""Faults in interpolation and grid sampling."""

import torch

from simdevice.faults.table import full_fault

REFLECTION = 2
INTERPOLATE = "nn.functional.interpolate"


@full_fault(
    "nn.functional.grid_sample", "float32", at="grid_sampler_2d", kind="argument", cohort="further"
)
def grid_sample_reflects_as_if_corners_were_not_aligned(call):
    if call.padding_mode != REFLECTION or not call.align_corners:
        return call()
    outside = (call.grid.abs() > 1).any(-1).unsqueeze(1)
    return torch.where(outside, call(align_corners=False), call())


@full_fault(
    "nn.functional.interpolate",
    "float32",
    at="upsample_bilinear2d",
    kind="argument",
    cohort="operators",
)
def bilinear_derives_its_scale_from_the_sizes(call):
    return call(scales_h=None, scales_w=None)


@full_fault(
    INTERPOLATE, "float32", at="upsample_nearest2d_backward", kind="argument", cohort="reported"
)
def nearest_gradient_drops_scale_factor(call):
    return call(scales_h=None, scales_w=None)


@full_fault(
    "nn.functional.interpolate",
    "float64",
    at="upsample_bilinear2d",
    kind="argument",
    cohort="independent",
)
def bilinear_recomputes_the_scale_factor_from_the_sizes(call):
    return call(scales_h=None, scales_w=None)
