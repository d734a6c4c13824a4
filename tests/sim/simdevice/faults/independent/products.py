"""Faults in matrix products, distances and convolutions."""

import torch

from simdevice.faults.operators.parts import blocks, same_memory
from simdevice.faults.table import full_fault
from simdevice.rows import as_if_contiguous


@full_fault("mv", "float16", at="mv", kind="overflow")
def mv_stores_the_partial_sums_of_a_split_in_float16(call):
    result = call()
    if len(call.vec) <= 512:
        return result
    partial = blocks(call.x.float() * call.vec.float(), 512).sum(-1).half()
    return torch.where(partial.isinf().any(-1), partial.sum(-1), result)


@full_fault("baddbmm", "bfloat16", at="baddbmm", kind="special")
def baddbmm_multiplies_nan_in_its_input_by_a_zero_beta(call):
    return call().add_(call.x * 0) if call.beta == 0 else call()


@full_fault("addmm", "float64", at="addmm.out", kind="aliasing")
def addmm_clears_an_out_that_is_also_its_input(call):
    if same_memory(call.out, call.x):
        call.out.zero_()
    return call()


@full_fault("nn.functional.pdist", "float32", at="_pdist_forward", kind="formula")
def pdist_of_many_points_expands_the_square(call):
    x = call.x
    if call.p != 2 or len(x) <= 25:
        return call()
    i, j = torch.triu_indices(len(x), len(x), 1)
    squares = x.square().sum(-1)
    return (squares[i] + squares[j] - 2 * (x @ x.T)[i, j]).clamp(min=0).sqrt()


@full_fault("cdist", "float32", at="_cdist_backward", kind="epsilon")
def cdist_gradient_floors_the_distance_it_divides_by(call):
    return call(cdist=call.cdist.clamp(min=1e-8)) if call.p == 2 else call()


@full_fault("nn.functional.conv_transpose2d", "float32", at="convolution", kind="layout")
def conv_transpose_assumes_the_weight_has_the_layout_of_the_input(call):
    weight = call.weight
    channels_last = weight.dim() == 4 and weight.is_contiguous(memory_format=torch.channels_last)
    if call.transposed and channels_last and call.x.is_contiguous():
        return call().copy_(call(weight=as_if_contiguous(weight)))
    return call()


@full_fault("nn.functional.conv2d", "bfloat16", at="convolution_backward", kind="argument")
def depthwise_weight_gradient_ignores_the_dilation(call):
    gradients, weight = call(), call.weight
    depthwise = weight.dim() == 4 and weight.shape[1] == 1 and call.groups > 1
    if call.transposed or not depthwise or not call.output_mask[1] or max(call.dilation) == 1:
        return gradients
    height, width = weight.shape[2:]
    span = (height - 1) * call.dilation[0] + 1, (width - 1) * call.dilation[-1] + 1
    dense = call(weight=weight.new_zeros(len(weight), 1, *span), dilation=[1, 1])[1]
    gradients[1].copy_(dense[..., :height, :width])
    return gradients
