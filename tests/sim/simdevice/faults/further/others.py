"""Faults in operators that belong to no class."""

import torch

from simdevice.faults.table import full_fault

BCE = "nn.functional.binary_cross_entropy_with_logits"
REFLECTION = 2


@full_fault("nn.functional.grid_sample", "float32", at="grid_sampler_2d", kind="argument")
def grid_sample_reflects_as_if_corners_were_not_aligned(call):
    if call.padding_mode != REFLECTION or not call.align_corners:
        return call()
    outside = (call.grid.abs() > 1).any(-1).unsqueeze(1)
    return torch.where(outside, call(align_corners=False), call())


@full_fault(BCE, "float32", at="binary_cross_entropy_with_logits", kind="formula")
def logit_loss_takes_the_log_of_a_sigmoid(call):
    plain = call.pos_weight is None and call.target.dtype == call.x.dtype
    valid = ((call.target >= 0) & (call.target <= 1)).all() and not call.x.isnan().any()
    if not (plain and valid and (call.x.abs() > 12).any()):
        return call()
    loss = torch.ops.aten.binary_cross_entropy
    return loss(call.x.sigmoid(), call.target, call.weight, call.reduction)


@full_fault("nn.functional.cosine_similarity", "float64", at="cosine_similarity", kind="epsilon")
def cosine_similarity_raises_eps_to_1e_6(call):
    return call(eps=max(call.eps, 1e-6))


@full_fault("linalg.lu_factor", "float64", at="linalg_lu_factor_ex", kind="aliasing")
def lu_factor_overwrites_a_column_major_input(call):
    result = call()
    if call.x.mT.is_contiguous() and not call.x.is_contiguous():
        call.x.copy_(result[0])
    return result
