"""Faults in losses, interpolation, distances and solvers."""

import math

import torch

from simdevice.faults.table import full_fault

NLL, INTERPOLATE = "nn.functional.nll_loss", "nn.functional.interpolate"
NONE, MEAN = 0, 1


@full_fault(NLL, "float32", at="nll_loss2d_backward", kind="argument")
def spatial_nll_gradient_ignores_no_class_that_exists(call):
    ignored = call.ignore_index
    return call(ignore_index=-100) if 0 <= ignored < call.self.shape[1] else call()


@full_fault(NLL, "bfloat16", at="nll_loss_forward", kind="special")
def nll_loss_multiplies_an_ignored_row_by_zero(call):
    """An ignored target reads class 0, and gets no weight."""
    loss, total_weight = call()
    if not call.x.numel():
        return loss, total_weight
    poisoned = (call.target == call.ignore_index) & ~call.x[..., 0].isfinite()
    where = poisoned.view(loss.shape) if call.reduction == NONE else poisoned.any()
    return loss.masked_fill_(where, math.nan), total_weight


@full_fault("nn.functional.mse_loss", "float16", at="mse_loss", kind="overflow")
def mse_loss_stores_its_sum_in_float16(call):
    result = call()
    if call.reduction != MEAN or result.dtype != torch.float16:
        return result
    return result.masked_fill_(call(reduction=NONE).float().sum().half().isinf(), math.inf)


@full_fault(INTERPOLATE, "float32", at="upsample_nearest2d_backward", kind="argument")
def nearest_gradient_drops_scale_factor(call):
    return call(scales_h=None, scales_w=None)


@full_fault("cdist", "float64", at="_cdist_backward", kind="special")
def cdist_gradient_divides_by_a_zero_distance(call):
    result = call()
    if call.p != 2 or not result.numel():
        return result
    coincident = (call.cdist == 0).any(-1).view(*result.shape[:-1], 1)
    return result.masked_fill_(coincident, math.nan)


@full_fault("linalg.solve_triangular", "float32", at="linalg_solve_triangular", kind="epsilon")
def triangular_solve_raises_small_pivots_to_1e_12(call):
    matrix = call.x.clone()
    pivots = matrix.diagonal(dim1=-2, dim2=-1)
    pivots.copy_(pivots.sign() * pivots.abs().clamp(min=1e-12))
    return call(matrix)
