"""Faults in losses and distances."""

import math

import torch

from simdevice.faults.table import full_fault

BCE = "nn.functional.binary_cross_entropy"
BCE_WITH_LOGITS = "nn.functional.binary_cross_entropy_with_logits"
NLL = "nn.functional.nll_loss"
NONE, MEAN = 0, 1


@full_fault("cdist", "float32", at="_cdist_forward", kind="formula", cohort="operators")
def cdist_expands_the_square_when_told_not_to(call):
    return call(compute_mode=1)


@full_fault("cdist", "float64", at="_cdist_backward", kind="special", cohort="reported")
def cdist_gradient_divides_by_a_zero_distance(call):
    result = call()
    if call.p != 2 or not result.numel():
        return result
    coincident = (call.cdist == 0).any(-1).view(*result.shape[:-1], 1)
    return result.masked_fill_(coincident, math.nan)


@full_fault("cdist", "float32", at="_cdist_backward", kind="epsilon", cohort="independent")
def cdist_gradient_floors_the_distance_it_divides_by(call):
    return call(cdist=call.cdist.clamp(min=1e-8)) if call.p == 2 else call()


@full_fault(BCE, "float32", at="binary_cross_entropy", kind="epsilon", cohort="operators")
def cross_entropy_clamps_probabilities_at_1e_12(call):
    return call(call.x.clamp(min=1e-12))


@full_fault(BCE, "float64", at="binary_cross_entropy_backward", kind="epsilon", cohort="subtle")
def binary_cross_entropy_gradient_guards_its_divisor_at_1e_7(call):
    divisor = (call.self * (1 - call.self)).clamp(min=1e-12)
    return call().mul_(divisor / divisor.clamp(min=1e-7))


@full_fault(
    "nn.functional.binary_cross_entropy",
    "float32",
    at="binary_cross_entropy",
    kind="epsilon",
    cohort="independent",
)
def binary_cross_entropy_clamps_the_probability_not_its_log(call):
    return call(call.x.clamp(min=1e-12))


@full_fault(
    BCE_WITH_LOGITS,
    "float32",
    at="binary_cross_entropy_with_logits",
    kind="formula",
    cohort="further",
)
def logit_loss_takes_the_log_of_a_sigmoid(call):
    plain = call.pos_weight is None and call.target.dtype == call.x.dtype
    valid = ((call.target >= 0) & (call.target <= 1)).all() and not call.x.isnan().any()
    if not (plain and valid and (call.x.abs() > 12).any()):
        return call()
    loss = torch.ops.aten.binary_cross_entropy
    return loss(call.x.sigmoid(), call.target, call.weight, call.reduction)


@full_fault(
    "nn.functional.cosine_similarity",
    "float64",
    at="cosine_similarity",
    kind="epsilon",
    cohort="further",
)
def cosine_similarity_raises_eps_to_1e_6(call):
    return call(eps=max(call.eps, 1e-6))


@full_fault(
    "nn.functional.cosine_similarity",
    "float32",
    at="cosine_similarity",
    kind="overflow",
    cohort="subtle",
)
def cosine_similarity_multiplies_squared_norms_before_the_root(call):
    left, right = torch.broadcast_tensors(call.x.detach(), call.x2.detach())
    product = left.square().sum(call.dim) * right.square().sum(call.dim)
    result = call()
    return result.masked_fill((product == math.inf) & result.isfinite(), 0)


@full_fault(
    "nn.functional.cross_entropy",
    "float32",
    at="cross_entropy_loss",
    kind="argument",
    cohort="subtle",
)
def cross_entropy_drops_smoothing_for_probability_targets(call):
    return call(label_smoothing=0.0) if call.target.is_floating_point() else call()


@full_fault(
    "nn.functional.huber_loss",
    "float32",
    at="huber_loss_backward",
    kind="argument",
    cohort="operators",
)
def huber_gradient_drops_delta(call):
    return call(delta=1.0)


@full_fault("nn.functional.mse_loss", "float16", at="mse_loss", kind="overflow", cohort="reported")
def mse_loss_stores_its_sum_in_float16(call):
    result = call()
    if call.reduction != MEAN or result.dtype != torch.float16:
        return result
    return result.masked_fill_(call(reduction=NONE).float().sum().half().isinf(), math.inf)


@full_fault(NLL, "float32", at="nll_loss2d_backward", kind="argument", cohort="reported")
def spatial_nll_gradient_ignores_no_class_that_exists(call):
    ignored = call.ignore_index
    return call(ignore_index=-100) if 0 <= ignored < call.self.shape[1] else call()


@full_fault(NLL, "bfloat16", at="nll_loss_forward", kind="special", cohort="reported")
def nll_loss_multiplies_an_ignored_row_by_zero(call):
    """An ignored target reads class 0, and gets no weight."""
    loss, total_weight = call()
    if not call.x.numel():
        return loss, total_weight
    poisoned = (call.target == call.ignore_index) & ~call.x[..., 0].isfinite()
    where = poisoned.view(loss.shape) if call.reduction == NONE else poisoned.any()
    return loss.masked_fill_(where, math.nan), total_weight


@full_fault(
    "nn.functional.nll_loss",
    "float32",
    at="nll_loss2d_backward",
    kind="argument",
    cohort="independent",
)
def spatial_nll_gradient_does_not_ignore_a_valid_class(call):
    valid = 0 <= call.ignore_index < call.arguments["self"].shape[1]
    return call(ignore_index=-100) if valid else call()


@full_fault(
    "nn.functional.pdist", "float32", at="_pdist_forward", kind="formula", cohort="independent"
)
def pdist_of_many_points_expands_the_square(call):
    x = call.x
    if call.p != 2 or len(x) <= 25:
        return call()
    i, j = torch.triu_indices(len(x), len(x), 1)
    squares = x.square().sum(-1)
    return (squares[i] + squares[j] - 2 * (x @ x.T)[i, j]).clamp(min=0).sqrt()
