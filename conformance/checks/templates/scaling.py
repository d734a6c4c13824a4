"""Strategies that move a call to the ends of a dtype's range, for any operator that computes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.config.conventions import SUBNORMALS
from conformance.config.selector import matches
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType
from conformance.numerics.expected import Anything, PerConvention
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo.oracle import Oracle, is_valid
from conformance.samples.sample import Sample

# Below any usual epsilon, beyond the range of exp, and large. The accumulator holds their squares.
_EXPONENTS = {
    FLOAT16: (-7, 5),
    BFLOAT16: (-28, -50, 5, 24, 50),
    FLOAT32: (-28, -50, 5, 24, 50),
    FLOAT64: (-60, -200, 7, 60),
}
# Through atomic additions or a half-precision FFT, PyTorch's own kernels overflow sooner in these.
_ADD_UP_IN_THE_DTYPE = (
    "fft.*",
    "index_*",
    "scatter*",
    "put",
    "*embedding_bag",
    "*.multi_margin_loss",
)
_TAKE_A_MODULUS = ("abs", "sgn", "angle", "reciprocal", "true_divide", "div", "log", "sqrt")
_NEVER_OVERFLOW = ("angle", "log", "sqrt")  # though the modulus does


def rescaled(sample: Sample, dtype: DType, squares: bool = True) -> Samples:
    """The call with all its floats scaled by powers of two, and with the first alone.

    One that squares nothing goes to the ends of the range, as any does in float16.
    """
    floats = [x for x in sample.operands if x.dtype is dtype and x.values.size]
    oracle = Oracle(sample.op, tolerances.where_steady)
    for chosen in [floats, floats[:1]][: len(floats)]:
        exponents = list(_EXPONENTS[dtype])
        if dtype is FLOAT16 or not squares:
            largest = max(np.abs(np.nan_to_num(x.values, posinf=0, neginf=0)).max() for x in chosen)
            exponents.append(dtype.max_exponent - 1 - int(np.frexp(max(largest, 1))[1]))
        if dtype is FLOAT16 and matches(sample.op.name, _ADD_UP_IN_THE_DTYPE):
            exponents = exponents[:1]
        for exponent in exponents + [dtype.min_exponent * 3 // 4] * (not squares):
            yield from filter(is_valid, [_scaled(sample, chosen, 2.0**exponent).judged_by(oracle)])


def rescaled_complex(sample: Sample, dtype: DType) -> Samples:
    """For an elementwise operator. Those that divide by a modulus go beyond its square's range."""
    far = dtype.real.max_exponent * 5 // 8
    oracle = Oracle(sample.op, tolerances.where_steady)
    exponents = [-28, -12, 5, 24, *(-far, far) * (sample.op.name in _TAKE_A_MODULUS)]
    for exponent in exponents + [dtype.real.max_exponent] * (sample.op.name in _NEVER_OVERFLOW):
        yield _scaled(sample, sample.operands, 2.0**exponent).judged_by(oracle)


def among_subnormals(sample: Sample, dtype: DType, count: int = 1) -> Sample:
    """For an operator that adds up or picks the small whole numbers of its first float operands."""
    first = [x for x in sample.operands if x.dtype is dtype][:count]
    return unless_flushed(_scaled(sample, first, dtype.smallest_normal / 256))


def unless_flushed(sample: Sample, bound: Bound = tolerances.unflushed) -> Sample:
    """A call with subnormal numbers is judged where the profile does not say that they vanish."""
    oracle = Oracle(sample.op, bound, sample.output, sample.grad_inputs)

    def reference(*args: Any, **options: Any) -> PerConvention:
        kept = oracle(*args, **options)
        flushed = [Anything(each.dtype, each.value) for each in kept]
        return PerConvention(SUBNORMALS, lambda value: kept if value == "kept" else flushed)

    return sample.judged_by(reference)


def _scaled(sample: Sample, chosen: Sequence[Operand], factor: float) -> Sample:
    return sample.replacing({x: x * factor for x in chosen})
