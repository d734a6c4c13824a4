"""For each known defect that the device shows, a case that meets it and a second defect there.

The second one spares the witness, so that only the scope can tell the two apart. Where the known
defect reaches some calls only, so does the second.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import torch

from simdevice import miniature, vendors
from simdevice.kernels import replace

FUNCTIONAL = "nn.functional."


def wrong_element(call):
    result = call()
    for tensor in result if isinstance(result, tuple) else [result]:
        if tensor.numel():
            tensor[(0,) * tensor.ndim] = 99
    return result


def wrong_gradient(call):
    return call() + 99


def writes_nan(call):
    call()
    for parameter in call.x:
        parameter.fill_(torch.nan)


def doubles(call):
    return call().mul_(2)


def reverses_rows_without_nan(call):
    has_nan = call.x.isnan().any(call.dim, keepdim=True)
    return tuple(each.where(has_nan, each.flip(call.dim)) for each in call())


def widens(call):
    result = call()
    return (result[0].double(), *result[1:]) if isinstance(result, tuple) else result.double()


def raises(call):
    raise RuntimeError("a second defect")


def raises_in_other_words(call):
    try:
        return call()
    except RuntimeError:
        raise RuntimeError("a second defect") from None


def out_is_strided(call):
    return not call.out.is_contiguous()


class Row(NamedTuple):
    case: str
    overloads: str
    kernel: Callable = wrong_element
    when: Callable = lambda call: True


def _every_value(op: str, dtype: str, overloads: str) -> Row:
    return Row(f"unary::every_value[{op}-{dtype}-eager]", overloads)


def _forms(op: str, overloads: str, when=lambda call: not call.x.is_contiguous()) -> Row:
    return Row(f"meta::forms[{op}-float32-eager]", overloads, widens, when)


def _second_order(op: str, overloads: str) -> Row:
    return Row(f"derivatives::second_gradients[{op}-float32-eager]", overloads, wrong_gradient)


def _misread_view(op: str, dtype: str) -> Row:
    case = f"integer_products::layouts[{op}-{dtype}-eager]"
    return Row(case, op, when=lambda call: call.x.storage_offset() > 0 and call.x.is_contiguous())


def _result_scale(dtype: str) -> Row:
    case = f"scaled_products::scale_result[_scaled_mm-{dtype}-eager]"
    return Row(case, "_scaled_mm", when=lambda c: c.scale_result is not None and not c.out_dtype)


ROWS = {
    "second-forward-derivative-through-lu": _second_order("linalg.det", "mul.Tensor"),
    "second-forward-derivative-of-norms": _second_order(f"{FUNCTIONAL}layer_norm", "mul.Tensor"),
    "second-forward-derivative-of-cumprod": _second_order("cumprod", "cumsum"),
    "second-forward-derivative-of-householder-product": _second_order(
        "linalg.householder_product", "mul.Tensor"
    ),
    "triangular-solve-tangent-reads-both-triangles": _second_order("triangular_solve", "mm bmm"),
    "matrix-exp-is-wrong-in-16-bits": Row(
        "opinfo::samples[matrix_exp-bfloat16-eager]", "linalg_matrix_exp", widens
    ),
    "as-strided-scatter-gradient-is-inverted": Row(
        "derivatives::gradients[as_strided_scatter-float32-eager]", "as_strided_scatter"
    ),
    "embedding-bag-divides-by-another-count": Row(
        f"derivatives::gradient_options[{FUNCTIONAL}embedding_bag-float32-eager]",
        "_embedding_bag_backward",
        lambda call: -call(),
        lambda call: call.scale_grad_by_freq,
    ),
    "int-mm-leaves-its-result-unwritten": _misread_view("_int_mm", "int8"),
    "int8-weights-ignore-the-scales-stride": _misread_view("_weight_int8pack_mm", "float32"),
    "scale-result-divides": _result_scale("float8_e4m3fn"),
    "scale-result-needs-out-dtype": _result_scale("float8_e4m3fn"),
    "scale-result-is-ignored-for-fnuz": _result_scale("float8_e4m3fnuz"),
    "fake-batch-norm-strides": _forms(f"{FUNCTIONAL}batch_norm", "native_batch_norm"),
    "fake-copysign-strides": _forms("copysign", "copysign.Tensor"),
    "fake-floor-divide-strides": _forms("floor_divide", "floor_divide"),
    "fake-xlogy-strides": _forms("xlogy", "xlogy.Tensor"),
    "fake-dropout-backward-strides": _forms("native_dropout_backward", "native_dropout_backward"),
    "fake-channel-shuffle-strides": _forms(f"{FUNCTIONAL}channel_shuffle", "channel_shuffle"),
    "fake-max-pool1d-strides": _forms(f"{FUNCTIONAL}max_pool1d", "max_pool2d_with_indices"),
    "fake-max-unpool-strides": _forms(f"{FUNCTIONAL}max_unpool2d", "max_unpool2d"),
    "fake-nll-loss-strides": _forms(
        f"{FUNCTIONAL}nll_loss", "nll_loss2d_forward", lambda call: True
    ),
    "fake-pad-strides": _forms(f"{FUNCTIONAL}pad", "replication_pad3d"),
    "fake-real-fft-is-contiguous": _forms("fft.rfft", "_fft_r2c", lambda call: True),
    "fake-fft-strides": _forms("fft.fft2", "_fft_c2c"),
    "fake-conv1d-strides": _forms(f"{FUNCTIONAL}conv1d", "convolution"),
    "fake-normal-strides": _forms("normal", "normal.Tensor_Tensor"),
    "softsign-wraps": _every_value(f"{FUNCTIONAL}softsign", "int8", "div.Tensor"),
    "hardswish-overflows": _every_value(f"{FUNCTIONAL}hardswish", "bfloat16", "hardswish"),
    "bessel-overflows": _every_value("i0", "float32", "i0"),
    "sinh-overflows": _every_value("sinh", "float32", "sinh"),
    "sinh-overflows-in-bfloat16": _every_value("cosh", "bfloat16", "cosh"),
    "sinh-overflows-in-float64": _every_value("sinh", "float64", "sinh"),
    "lgamma-overflows": _every_value("lgamma", "bfloat16", "lgamma"),
    "erf-absolute-accuracy": _every_value("erf", "bfloat16", "erf"),
    "polygamma-underflows": _every_value("polygamma", "bfloat16", "polygamma"),
    "gelu-overflows": _every_value(f"{FUNCTIONAL}gelu", "bfloat16", "gelu"),
    "sinc-overflows": Row("sweeps::every_float32[sinc-float32-eager]", "sinc"),
    "airy-overflows": Row(
        "sweeps::every_float32[special.airy_ai-float32-eager]", "special_airy_ai"
    ),
    "fmod-quotient-overflows": Row("binary::huge_ratios[fmod-float32-eager]", "fmod.Tensor"),
    "floor-divide-in-16-bits": Row(
        "binary::every_size[floor_divide-bfloat16-eager]", "floor_divide"
    ),
    "nanmean-overflows": Row("reductions::every_size[nanmean-float16-eager]", "nansum"),
    "vector-norm-gradient-overflows": Row(
        "opinfo::gradients[linalg.vector_norm-float16-eager]",
        "mul.Tensor",
        wrong_gradient,
        lambda call: call.element_type is torch.float16,
    ),
    "renorm-gradient-misses-the-largest": Row(
        "opinfo::gradients[renorm-complex64-eager]", "where.self", wrong_gradient
    ),
    "bfloat16-product-makes-nan": Row("products::special_values[bmm-bfloat16-eager]", "bmm"),
    "fused-sgd-skips-vectors": Row(
        "optimizers::fused[optim.SGD-bfloat16-eager]",
        "_fused_sgd_",
        writes_nan,
        lambda call: call.x[0].numel() >= 32,
    ),
    "ihfftn-ignores-out": Row("opinfo::forms[fft.ihfftn-float32-eager]", "_fft_r2c", raises),
    "narrow-copy-ignores-out-strides": Row(
        "opinfo::forms[narrow_copy-float32-eager]", "narrow_copy.out", when=out_is_strided
    ),
    "matmul-resizes-out": Row("opinfo::forms[matmul-float64-eager]", "mm.out", raises),
    "lu-solve-conjugates-out": Row(
        "opinfo::forms[linalg.lu_solve-complex128-eager]",
        "linalg_lu_solve.out",
        when=lambda call: not call.left,
    ),
    "avg-pool3d-ignores-out-strides": Row(
        f"opinfo::forms[{FUNCTIONAL}avg_pool3d-float32-eager]",
        "avg_pool3d.out",
        when=out_is_strided,
    ),
    "gelu-ignores-strided-out": Row(
        f"unary::layouts[{FUNCTIONAL}gelu-float32-eager]", "gelu.out", when=out_is_strided
    ),
    "group-norm-ignores-weight-strides": Row(
        "opinfo::samples[native_group_norm-float32-eager]",
        "native_group_norm",
        when=lambda call: call.weight is not None and not call.weight.is_contiguous(),
    ),
    "nll-loss-gradient-refuses-strides": Row(
        f"softmax::odd_gradients[{FUNCTIONAL}nll_loss-float64-eager]",
        "nll_loss2d_backward",
        raises_in_other_words,
    ),
    "adaptive-avg-pool3d-sums-in-16-bits": Row(
        f"windows::strided[{FUNCTIONAL}adaptive_avg_pool3d-bfloat16-eager]", "_adaptive_avg_pool3d"
    ),
    "max-pool-narrow-indices": Row(
        f"windows::strided[{FUNCTIONAL}max_pool2d-int8-eager]",
        "max_pool2d_with_indices",
        raises_in_other_words,
    ),
    "max-pool3d-gradient-refuses-strides": Row(
        f"opinfo::gradients[{FUNCTIONAL}max_pool3d-float16-eager]",
        "max_pool3d_with_indices_backward",
        raises_in_other_words,
    ),
    "conv-transpose-gradient-refuses-weight": Row(
        f"windows::odd_gradients[{FUNCTIONAL}conv_transpose1d-float64-eager]",
        "convolution_backward",
        raises_in_other_words,
    ),
}


# For the defects that only the simulated GPUs have.
GPU_ROWS = {
    "embedding-renorm-strides": Row(
        f"max_norm::layouts[{FUNCTIONAL}embedding-float32-eager]",
        "embedding_renorm_",
        doubles,
        lambda call: not call.x.is_contiguous(),
    ),
    "embedding-renorm-sign": Row(
        f"max_norm::orders[{FUNCTIONAL}embedding_bag-float32-eager]",
        "embedding_renorm_",
        doubles,
        lambda call: call.norm_type == 3,
    ),
    "hardsigmoid-float32-sixth": _every_value(f"{FUNCTIONAL}hardsigmoid", "float64", "hardsigmoid"),
    "sort-orders-nan-by-sign": Row(
        "sorting::special_values[sort-float32-eager]",
        "sort.stable",
        reverses_rows_without_nan,
        lambda call: bool((call.x.isnan() & call.x.signbit()).any()),
    ),
}


def start_without_them() -> None:
    """Start the stock device, whose short sweeps reach the far end of float32 too."""
    miniature.CHUNKS += (0xFF000000,)
    miniature.start()


def start() -> None:
    start_without_them()
    _plant(ROWS)


def start_gpu() -> None:
    vendors.rocm()
    _plant(GPU_ROWS)


def _plant(rows: dict[str, Row]) -> None:
    """Plant the second defects, each only while the kit is calling its row's operator."""
    for row in rows.values():
        op = row.case.partition("[")[2].partition("-")[0]
        replace(row.overloads, row.kernel, lambda c, row=row, op=op: _op() == op and row.when(c))


def _op() -> str | None:
    """Give the operator of the case that is running, or None in a witness."""
    frame = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code.co_name == "run" and "cases" in frame.f_locals:
            return frame.f_locals["cases"][0].op
    return None
