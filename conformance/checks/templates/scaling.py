"""Scales the inputs of a sample towards the ends of a dtype's range."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.config.conventions import SUBNORMALS
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from conformance.numerics.expected import Anything, PerConvention
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo.oracle import Oracle, is_valid
from conformance.samples.sample import Sample

# Powers of two that make inputs smaller than any usual epsilon, too large for exp, and larger
# still. Their squares still fit the accumulator's dtype.
_EXPONENTS = {
    FLOAT16: (-7, 5),
    BFLOAT16: (-28, -50, 5, 24, 50),
    FLOAT32: (-28, -50, 5, 24, 50),
    FLOAT64: (-60, -200, 7, 60),
}
# PyTorch's own kernels for most of these accumulate in float16, through atomic additions or a
# half-precision FFT, and so overflow early.
_NOT_SCALED_UP_IN_FLOAT16 = (
    *(
        f"fft.{name}{dims}"
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        for dims in ("", "2", "n")
    ),
    *("index_add", "index_reduce", "index_put", "put", "scatter", "scatter_add", "scatter_reduce"),
    *("index_select", "index_fill", "index_copy"),  # these only move elements
    "nn.functional.embedding_bag",
    "nn.functional.multi_margin_loss",
)
_TAKE_A_MODULUS = ("abs", "sgn", "angle", "reciprocal", "true_divide", "div", "log", "sqrt")
_NEVER_OVERFLOW = ("angle", "log", "sqrt")  # their results fit even if the modulus does not


def rescaled(sample: Sample, dtype: DType, squares: bool = True) -> Samples:
    """Yield the sample scaled by powers of two: all its float operands, then the first alone.

    Pass `squares=False` for an operator that squares nothing, which is then taken close to both
    ends of the range. In float16, operators are taken close to the top anyway.
    """
    floats = [x for x in sample.operands if x.dtype is dtype and x.values.size]
    oracle = Oracle(sample.op, tolerances.if_well_conditioned)
    for chosen in [floats, floats[:1]][: len(floats)]:
        exponents = list(_EXPONENTS[dtype])
        if dtype is FLOAT16 or not squares:
            largest = max(np.abs(np.nan_to_num(x.values, posinf=0, neginf=0)).max() for x in chosen)
            exponents.append(dtype.max_exponent - 1 - int(np.frexp(max(largest, 1))[1]))
        if dtype is FLOAT16 and sample.op.name in _NOT_SCALED_UP_IN_FLOAT16:
            exponents = exponents[:1]
        if not squares:
            exponents.append(dtype.min_exponent * 3 // 4)
        for exponent in exponents:
            yield from filter(is_valid, [_scaled(sample, chosen, 2.0**exponent).judged_by(oracle)])


def rescaled_complex(sample: Sample, dtype: DType) -> Samples:
    """Yield an elementwise sample with its complex operands scaled by powers of two.

    An operator that takes a modulus also gets values whose squared modulus is out of range.
    """
    far = dtype.real.max_exponent * 5 // 8
    oracle = Oracle(sample.op, tolerances.if_well_conditioned)
    exponents = [-28, -12, 5, 24]
    if sample.op.name in _TAKE_A_MODULUS:
        exponents += [-far, far]
    if sample.op.name in _NEVER_OVERFLOW:
        exponents.append(dtype.real.max_exponent)
    for exponent in exponents:
        yield _scaled(sample, sample.operands, 2.0**exponent).judged_by(oracle)


def among_subnormals(sample: Sample, dtype: DType, count: int = 1) -> Sample:
    """Scale the first `count` operands of that dtype down into the subnormal range.

    They must hold small whole numbers, which the operator only adds up or selects from.
    """
    first = [x for x in sample.operands if x.dtype is dtype][:count]
    return unless_flushed(_scaled(sample, first, dtype.smallest_normal / 256))


def unless_flushed(sample: Sample, bound: Bound = tolerances.unflushed) -> Sample:
    """Check the sample's values only if the profile says that the device keeps subnormals."""
    oracle = Oracle(sample.op, bound, sample.output, sample.grad_inputs)

    def reference(*args: Any, **options: Any) -> PerConvention:
        kept = oracle(*args, **options)
        flushed = [Anything(each.dtype, each.value) for each in kept]
        return PerConvention(SUBNORMALS, lambda value: kept if value == "kept" else flushed)

    return sample.judged_by(reference)


def _scaled(sample: Sample, chosen: Sequence[Operand], factor: float) -> Sample:
    return sample.replacing({x: x * factor for x in chosen})
