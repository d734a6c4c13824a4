"""Faults in the kernels that GPT-2 and ResNet need, for `conformance trace` to name.

MODEL_FAULTS has the comma-separated names of those to plant, and `AWAKE` can change that later.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass

import simdevice
import torch
import torch.nn.functional as F

AWAKE = set(os.environ.get("MODEL_FAULTS", "").split(","))
REACHED = set()


@dataclass(frozen=True)
class Fault:
    """`shows` is always, at one shape, in small gradients, or compiled."""

    model: str
    overload: str
    kernel: Callable
    shows: str = "always"
    when: Callable = lambda call: True
    dtype: str = "float32"

    @property
    def op(self):
        return self.overload.partition(".")[0]


FAULTS: dict[str, Fault] = {}


def fault(model, overload, **details):
    def add(kernel):
        FAULTS[kernel.__name__] = Fault(model, overload, kernel, **details)
        return kernel

    return add


def start():
    simdevice.start()
    for name, each in FAULTS.items():
        simdevice.replace(each.overload, each.kernel, lambda call, name=name: _applies(name, call))


def _applies(name, call):
    each = FAULTS[name]
    is_in_its_mode = (call.site.mode != "eager") == (each.shows == "compiled")
    is_its_dtype = call.element_type == getattr(torch, each.dtype)
    if applies := name in AWAKE and is_in_its_mode and is_its_dtype and each.when(call):
        REACHED.add(name)
    return applies


def _as_tf32(x):
    return (x.contiguous().view(torch.int32) + 0x1000 & ~0x1FFF).view(torch.float32)


def _flushed(x, below):
    return x.where(x.abs() >= below, 0)


@fault("gpt2", "native_layer_norm")
def layer_norm_has_its_own_epsilon(call):
    return call(eps=1e-6)


@fault("gpt2", "native_layer_norm_backward")
def layer_norm_gradient_forgets_the_mean(call):
    return call(mean=torch.zeros_like(call.mean))


@fault("gpt2", "addmm")
def addmm_uses_tf32_unasked(call):
    return call(mat1=_as_tf32(call.mat1), mat2=_as_tf32(call.mat2))


@fault("gpt2", "addmm", dtype="bfloat16")
def addmm_accumulates_in_bfloat16(call):
    total = call.x
    for a, b in zip(call.mat1.split(16, 1), call.mat2.split(16), strict=True):
        total = total + (a.float() @ b.float()).bfloat16()
    return total


@fault("gpt2", "mm", shows="at one shape", when=lambda call: call.mat2.shape[1] % 2)
def mm_leaves_out_an_odd_last_column(call):
    result = call()
    result[:, -1] = 0
    return result


@fault("gpt2", "mm", when=lambda call: not call.x.is_contiguous())
def transposed_mm_drops_a_term(call):
    return call(call.x[:, 1:], mat2=call.mat2[1:])


@fault("gpt2", "_softmax")
def softmax_rounds_its_scores_to_half(call):
    return call(call.x.half().float())


@fault("gpt2", "_softmax_backward_data", shows="in small gradients")
def softmax_gradient_flushes(call):
    return _flushed(call(), 1e-7)


@fault("gpt2", "tanh")
def tanh_saturates_early(call):
    return call(call.x.clamp(-5, 5))


@fault("gpt2", "tanh_backward", shows="in small gradients")
def tanh_gradient_underflows(call):
    return call(_flushed(call.x, 6e-8))


@fault("gpt2", "_log_softmax", shows="at one shape", when=lambda call: call.x.shape[-1] > 1024)
def log_softmax_sums_whole_blocks_only(call):
    length = call.x.shape[-1] // 1024 * 1024
    return call.x - call.x[..., :length].logsumexp(-1, keepdim=True)


@fault("gpt2", "_log_softmax_backward_data", shows="in small gradients")
def log_softmax_gradient_flushes(call):
    return _flushed(call(), 1e-9)


@fault("gpt2", "nll_loss_forward")
def loss_counts_ignored_targets(call):
    loss, weight = call()
    return loss * weight / len(call.target), weight


@fault("gpt2", "embedding_dense_backward")
def embedding_gradient_drops_the_first_row(call):
    grad = call.x.clone(memory_format=torch.contiguous_format)
    grad.view(-1, grad.shape[-1])[0] = 0
    return call(grad)


@fault("gpt2", "sum.dim_IntList", when=lambda call: call.dim == [0] and call.x.ndim == 2)
def column_sum_drops_a_row(call):
    return call(call.x[1:])


@fault("gpt2", "addcdiv_")
def addcdiv_rounds_its_factor_to_bfloat16(call):
    return call(value=torch.tensor(call.value).bfloat16().item())


@fault("gpt2", "sqrt", shows="in small gradients")
def sqrt_flushes(call):
    return call(_flushed(call.x, 1e-20))


@fault("gpt2", "lerp_.Scalar")
def lerp_rounds_its_weight_to_half(call):
    return call(weight=torch.tensor(call.weight).half().item())


@fault("gpt2", "linalg_vector_norm", shows="in small gradients")
def norm_squares_in_half(call):
    return call(_flushed(call.x, 2**-12))


@fault("gpt2", "cat", shows="at one shape", when=lambda call: call.x[0].shape[-2:-1] == (9,))
def cat_puts_the_new_token_first(call):
    return call(call.x[::-1])


@fault("gpt2", "tanh", shows="compiled")
def compiled_tanh_is_a_clamp(call):
    return call.x.clamp(-1, 1)


@fault("gpt2", "native_layer_norm_backward", shows="compiled")
def compiled_layer_norm_gradient_forgets_the_mean(call):
    return call(mean=torch.zeros_like(call.mean))


@fault("resnet", "convolution", shows="at one shape", when=lambda call: call.weight.shape[-1] == 7)
def wide_convolution_pads_with_the_edge(call):
    return call(F.pad(call.x, [3] * 4, "replicate"), padding=[0, 0])


@fault("resnet", "convolution_backward", when=lambda call: call.stride == [2, 2])
def strided_weight_gradient_drops_an_image(call):
    grad_input, *_ = call()
    return grad_input, *call(call.x[1:], input=call.input[1:])[1:]


@fault("resnet", "native_batch_norm", when=lambda call: call.training)
def running_variance_is_biased(call):
    result = call()
    variance = call.x.var((0, 2, 3))
    call.running_var.sub_(call.momentum * variance * len(variance) / call.x.numel())
    return result


@fault("resnet", "native_batch_norm_backward", dtype="bfloat16")
def batch_norm_gradient_takes_the_statistics_as_constants(call):
    _, *others = call()
    scale = (call.weight * call.save_invstd).view(-1, 1, 1)
    return (call.x * scale).to(call.x.dtype), *others


@fault("resnet", "max_pool2d_with_indices_backward")
def max_pool_gradient_overwrites(call):
    planes = torch.zeros(call.self.shape).flatten(2)
    return planes.scatter(2, call.indices.flatten(2), call.x.flatten(2)).view(call.self.shape)


@fault("resnet", "threshold_backward")
def relu_gradient_passes_at_zero(call):
    return call(threshold=-1e-30)


@fault("resnet", "mean.dim", dtype="bfloat16")
def mean_miscounts(call):
    count = call.x.shape[-1] * call.x.shape[-2]
    return call() * count / (count + 1)


@fault("resnet", "max_pool2d_with_indices", shows="compiled")
def compiled_max_pool_has_a_small_window(call):
    return call(kernel_size=[2, 2], padding=[0, 0])
