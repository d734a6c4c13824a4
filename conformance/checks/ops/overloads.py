"""Checks of public calls whose kernels OpInfo's samples never reach, as `list kernels` shows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops import overload_calls as calls
from conformance.checks.ops.random_ops import COUNT, SHAPE, Quantile, band, discrete, normal
from conformance.checks.templates.wrapping import respelled
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, DType
from conformance.numerics.expected import Expected, exactly
from conformance.numerics.operand import Operand
from conformance.numerics.tolerances import Bound
from conformance.opinfo import canonical
from conformance.opinfo.database import operator, public
from conformance.opinfo.oracle import by_oracle, gradient
from conformance.opinfo.stepwise import stepwise
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import DEVICE, Function, Operator, Sample

_LENGTHS = (5, 1031, 70_001)
_MOST_FOR_A_GRADIENT = 1031
_LONGEST_SIDE = 67  # of an image
_SLOPE_ERROR = 0.02  # PyTorch only approximates the gradient of a draw

Calls = Callable[[Operator, InputGenerator, int], list[Sample]]


@dataclass(frozen=True)
class Overload:
    """Makes the calls of one operator at a length `n`."""

    op: Operator
    calls: Calls
    differentiated: tuple[int, ...] = ()  # the operands whose gradients are judged too


def _own(name: str, function: Function, bound: Bound, dtype: DType = FLOAT32) -> Operator:
    """Describe a function that OpInfo lacks, or one of this module's."""
    writes = (0,) if function.__name__.startswith("__i") else ()
    op = Operator(name, function, function, (dtype,), writes=writes, returns=not writes)
    return by_oracle(op, bound)


def _with_gradients(name: str, function: Function) -> Operator:
    """Describe a function that returns an operator's result, and then its gradients."""
    op = Operator(name, function, function, (FLOAT32,), returns_list=True, needs=("backward",))
    return stepwise(by_oracle(op, tolerances.derived))


def _listed(name: str, bound: Bound = tolerances.exact) -> Operator:
    return operator(name, bound=bound, dtypes=(FLOAT32,))


def _shifts(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    return [op(data.whole(0, 999, n), by) for by in (3, data.whole(0, 9, n))]


def _whole_tensor(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    return [op(data.random(n)), op(data.random(n, 2))]


def _a_row(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    return [op(data.random(n))]


def _in_place(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    return [replace(op, writes=(0,), returns=False)(data.random(n) * 4, inplace=True)]


def _grid(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    """Quantise eighths with an odd numerator in steps of a half, so that none is a tie."""
    x = data.whole(-20, 20, 2, n) * 0.25 + 0.125
    if "tensor" in op.name:
        return [op(x, 0.5, 3, 0, 9), op(x, data.full(0.5), Operand.of(3, INT32), 0, 9)]
    zero_points = Operand.of([3, 5], INT32)
    return [op(x, data.tensor([0.5, 1]), zero_points, 0, 0, 9)]


def _observed(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    """Move the observed range to that from -2 to 6 - 1/32, which has 255 steps of 1/32."""
    x = (data.whole(-90, 200, n) * (1 / 32) + 1 / 128).put(0, -3).put(-1, 7)
    switches = [data.indices([1]) for _ in range(2)]
    state = [*(data.full(each, 1) for each in (-1, 5 - 1 / 16, 1)), Operand.of([0], INT32)]
    return [op(x, *switches, *state, 0.5, 0, 255, 0)]


def _scalars_in_a_tensor(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    scalars = data.tensor([0.5, -3])
    op = replace(op, in_place=public(f"torch.{op.name}_"))  # OpInfo's may be another function
    sample = op(*([data.nonzero(n), data.nonzero(3)] for _ in range(3)), scalars)
    forms = {"with_cpu_scalars": sample, "in_place_with_cpu_scalars": sample.in_place()}
    return [respelled(name, form, {scalars: "{}.cpu()"}) for name, form in forms.items()]


def _antialiased(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    images = [data.random(batch, 2, 7, min(n, _LONGEST_SIDE)) for batch in (1, 0)]
    return [op(x, (3, 4), mode="bicubic", antialias=True) for x in images]


def _transcripts(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    """Make the calls that cuDNN takes: int32 targets in one row, for inputs of one length."""
    steps, lengths = min(n, 12), [2, 1, 2]
    logits = data.rng.standard_normal((steps, len(lengths), min(n, _LONGEST_SIDE)))
    log_probs = data.tensor(logits - np.log(np.exp(logits).sum(-1, keepdims=True)))
    targets = Operand.of(data.rng.integers(1, 5, sum(lengths)), INT32)
    listed = [steps] * len(lengths), lengths
    forms = listed, [Operand.of(each, INT32) for each in listed]
    return [op(log_probs, targets, *form) for form in forms]


def _convolutions(op: Operator, data: InputGenerator, n: int) -> list[Sample]:
    name, axes = op.name.rpartition(".")[2], int(op.name[-2])
    x = data.random(2, 3, *[5] * (axes - 1), min(n, _LONGEST_SIDE))
    weight = data.random(3, 3, *[2] * axes)
    return [op(name, x, weight, **options) for options in ({"stride": 2}, {"dilation": 2})]


def _permutation(n: int, **_: object) -> list[Expected]:
    return [exactly(np.arange(n, dtype=float), FLOAT64)]


_OVERLOADS = [
    *(
        Overload(_own(name, getattr(torch.Tensor, name), tolerances.exact, INT32), _shifts)
        for name in ("__lshift__", "__rshift__", "__ilshift__", "__irshift__")
    ),
    *(Overload(_listed(name), _whole_tensor) for name in ("median", "nanmedian")),
    *(
        Overload(_listed(f"nn.functional.{name}", tolerances.elementwise), _in_place)
        for name in ("hardswish", "hardtanh")
    ),
    Overload(
        _listed("bucketize"), lambda op, data, n: [op(2.5, data.tensor(np.linspace(-7, 9, n)))]
    ),
    Overload(
        _listed("isin"),
        lambda op, data, n: [op(3.0, data.whole(0, 9, n)), op(data.whole(0, 9, n), 3.0)],
    ),
    Overload(_listed("remainder"), lambda op, data, n: [op(-23.0, data.whole(1, 9, n))]),
    Overload(
        _listed("unique_consecutive"),
        lambda op, data, n: [op(data.whole(0, 1, n, 2), return_counts=True, dim=0)],
    ),
    Overload(
        _listed("_foreach_add"),
        lambda op, data, n: [op([data.whole(0, 9, n), data.whole(0, 9, 3)], data.full(2), alpha=3)],
    ),
    Overload(
        _listed("_foreach_pow", tolerances.elementwise),
        lambda op, data, n: [op(1.5, [data.random(n), data.random(3)])],
    ),
    Overload(
        _own("nn.functional.interpolate", F.interpolate, tolerances.normwise),
        _antialiased,
        (0,),
    ),
    Overload(
        _own("nn.utils.weight_norm", calls.weight_norm, tolerances.normwise),
        lambda op, data, n: [op(data.random(3, n), data.random(3, 1))],
        (0, 1),
    ),
    *(
        Overload(_own(each.__name__, each, tolerances.in_own_dtype), _grid)
        for each in (torch.fake_quantize_per_tensor_affine, torch.fake_quantize_per_channel_affine)
    ),
    Overload(
        operator(
            "fused_moving_avg_obs_fake_quant",
            bound=tolerances.in_own_dtype,
            dtypes=(FLOAT32,),
            writes=(3, 4, 5, 6),
        ),
        _observed,
    ),
    *(
        Overload(_listed(name, tolerances.elementwise), _scalars_in_a_tensor)
        for name in ("_foreach_addcmul", "_foreach_addcdiv")
    ),
    Overload(_with_gradients("nn.functional.ctc_loss", calls.ctc_loss_of), _transcripts),
    *(
        Overload(_with_gradients(f"nn.functional.{name}", calls.without_cudnn), _convolutions)
        for name in ("conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d")
    ),
    Overload(_own("set_", calls.pointed_at, tolerances.exact), _a_row),
    Overload(_own("is_set_to", calls.is_set_to_each, tolerances.exact), _a_row),
    Overload(
        _listed("eye"),
        lambda op, data, n: [op(side := min(n, 1031)).into(data.random(side, side))],
    ),
    Overload(
        _listed("nonzero_static"),
        lambda op, data, n: [
            op(data.whole(0, 1, n), size=n // 2).into(data.indices(np.full((n // 2, 1), 7)))
        ],
    ),
    Overload(
        Operator(
            "randperm", torch.randperm, _permutation, (FLOAT32,), canonical_form=canonical.ascending
        ),
        lambda op, data, n: [op(n, dtype=FLOAT32, device=DEVICE)],
    ),
]
_BY_NAME = {each.op.name: each for each in _OVERLOADS}


@check(*(each.op for each in _OVERLOADS), dtypes=(FLOAT32, INT32), modes=EAGER)
def values(op: Operator, data: InputGenerator) -> Samples:
    """An overload that OpInfo leaves out, or keeps short, is right on short and long inputs."""
    overload = _BY_NAME[op.name]
    for n in _LENGTHS:
        for sample in overload.calls(op, data, n):
            yield sample
            if overload.differentiated and n <= _MOST_FOR_A_GRADIENT:
                yield gradient(sample, data, overload.differentiated)


def _product(*args: Any, out_dtype: DType | None = None) -> list[Expected]:
    *added, first, second = (x.values.astype(float) for x in args)
    return [exactly(sum(added, first @ second), out_dtype or args[0].dtype)]


@check(
    *(operator(name, _product) for name in ("mm", "bmm", "addmm", "baddbmm")),
    dtypes=(FLOAT16, BFLOAT16),
    modes=EAGER,
)
def wide_products(op: Operator, data: InputGenerator) -> Samples:
    """A device that takes out_dtype gives a 16-bit product in float32, not rounded first."""

    def call(inner: int, largest: int) -> Sample:
        shapes = [(19, 33), (19, inner), (inner, 33)][0 if "add" in op.name else 1 :]
        batch = [2] if "bmm" in op.name else []
        return op(*(data.whole(1, largest, *batch, *shape) for shape in shapes))

    yield call(5, 3)  # PyTorch promises out_dtype only on CUDA
    for inner in _LENGTHS:
        wide = replace(call(inner, 9).changing(out_dtype=FLOAT32), may_be_rejected=True)
        yield wide
        yield wide.into(Operand.of(np.full(wide.expectation()[0].value.shape, 7), FLOAT32))


_POISSON = [math.exp(-2.5) * 2.5**k / math.factorial(k) for k in range(40)]
# For each function: its arguments, of which a float is a tensor's value, and its quantile function.
_LAWS: dict[Function, tuple[tuple[float, ...], Quantile]] = {
    torch.poisson: ((2.5,), discrete([*range(40)], _POISSON)),
    torch.binomial: ((2.0, 0.25), discrete([0, 1, 2], [9 / 16, 6 / 16, 1 / 16])),
    torch.normal: ((1, 2.5), normal(1, 2.5)),
    calls.gamma: ((1.0,), lambda q: -np.log1p(-q) / 2),
    calls.beta: ((2.0,), np.sqrt),
    calls.random_: ((0.0, 7), lambda q: np.floor(7 * q)),
    calls.randperm: ((0.0,), lambda q: np.floor(4 * COUNT * q)),
}


def _drawing(function: Function) -> Operator:
    def reference(*_: object) -> list[Expected]:
        return [band(_LAWS[function][1], FLOAT32)]

    return Operator(function.__name__, function, reference, canonical_form=canonical.ascending)


@check(*map(_drawing, _LAWS), dtypes=(FLOAT32,), modes=EAGER)
def distribution(op: Operator, data: InputGenerator) -> Samples:
    """The draws of a random function that OpInfo leaves out have the documented distribution."""
    arguments, _ = _LAWS[op.function]
    yield op(*(data.full(x, *SHAPE) if isinstance(x, float) else x for x in arguments))


def _differentiated_draws(law: str) -> Operator:
    def reference(concentration: Operand, _: str) -> list[Expected]:
        return [Expected(FLOAT64, np.zeros(concentration.shape), _SLOPE_ERROR)]

    form, needs = calls.slope_errors, ("backward",)
    return Operator(law, calls.draws_and_slopes, reference, canonical_form=form, needs=needs)


@check(*map(_differentiated_draws, ("gamma", "beta")), dtypes=(FLOAT32,), modes=EAGER)
def draw_gradients(op: Operator, data: InputGenerator) -> Samples:
    """The gradient of rsample is the slope of the draw's quantile in the concentration."""
    yield op(data.uniform(0.5, 12, *SHAPE), op.name)
