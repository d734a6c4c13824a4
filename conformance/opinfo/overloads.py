"""Lists the overloads of ATen that have a kernel of their own on CUDA, and those left untested."""

from __future__ import annotations

from fnmatch import fnmatchcase

import yaml

from conformance.devices import torch_private

# Each key is a space-separated list of globs, and the first match wins.
_LEFT_OUT = {
    "*semi_structured* _cslt_*": "The kit has no semi-structured sparse tensors.",
    "_to_sparse* _convert_indices_*": "The family `sparse` checks it, and is not traced.",
    "sspaddmm.out": "Its kernel for dense tensors only raises an error.",
    "_validate_compressed_sparse_indices": "The kit checks a sparse tensor's indices on the CPU.",
    "_nested_* *jagged*": "Only nn.Transformer makes nested tensors, and it is not traced then.",
    "quantize_per_* dequantize.self _make_per_*_quantized_tensor": (
        "The kit has no quantised tensors."
    ),
    "_scaled_grouped_mm* _mixed_dtypes_linear *.quantized": (
        "Of the quantised kernels, the kit has no grouped product, mixed linear or attention."
    ),
    "_scaled_mm*.out _grouped_mm.out": "The form without out= runs the same code.",
    "*miopen*": "It is ROCm's, which the public operator reaches there.",
    "batch_norm_*stats* batch_norm_elemt* batch_norm_backward_elemt batch_norm_backward_reduce": (
        "It is a step of SyncBatchNorm, which needs several processes."
    ),
    "_aminmax* range.out": "It is deprecated.",
    """
    _triton_* _compute_linear_combination* _fused_sdp_choice _fill_mem_eff_dropout_mask_
    _fake_quantize_learnable_* _fused_dropout _masked_scale _masked_softmax_backward
    cudnn_affine_grid_generator* norm.dtype_out
    """: "It is an experiment, a helper or a leftover, which no public function dispatches to.",
    "cudnn_convolution_*relu": "Only TorchScript's pass for frozen CUDA graphs calls it.",
    "*_powsum*": "It is a step of a sharded tensor's norm, which needs several processes.",
    "_fused_adagrad_*": "It is reached only where torch.optim fuses Adagrad for the device.",
    "_amp_* record_stream": "A scenario checks it, and scenarios are not traced.",
    """
    *.grad_input *.output *.no_stats_out *batch_norm*.out _conv_depthwise2d.out adaptive_avg_*.out
    binary_cross_entropy.out col2im.out cudnn_convolution.out hardswish.out huber_loss.out
    im2col.out max_*pool*.out multi_margin_loss.out reflection_pad2d.out rrelu_with_noise.out
    slow_conv_transpose3d.out
    """: "No public function takes this out=, and the form without it runs the same code.",
}


def with_cuda_kernels() -> dict[str, list[str]]:
    """Map each overload that has such a kernel to the overloads that run it, itself included."""
    text = torch_private.native_functions()
    declared = {each["func"].partition("(")[0]: each for each in yaml.safe_load(text)}
    found = {
        name: [name]
        for name, each in declared.items()
        if "ufunc_inner_loop" in each
        or any("CUDA" in keys.split(", ") for keys in each.get("dispatch", ()))
    }
    for name, each in declared.items():
        found.get(each.get("structured_delegate"), []).append(name)
    return found


def why_left_out(overload: str) -> str:
    """Return why no check is meant to reach the overload, or ""."""
    matches = (
        reason
        for patterns, reason in _LEFT_OUT.items()
        if any(fnmatchcase(overload, pattern) for pattern in patterns.split())
    )
    return next(matches, "")
