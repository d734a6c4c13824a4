"""Checks of elementwise operators of one tensor.

The reference is the kit's own formula for an operator in `UNARY`, and the CPU for any other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.checks.templates import elementwise, scaling
from conformance.model import FLOAT_NAMES, Case, Mode
from conformance.numerics import tolerances
from conformance.numerics.dtypes import (
    BFLOAT16,
    COMPLEXES,
    EVERY_DTYPE,
    FLOAT16,
    FLOAT32,
    FLOATS,
    WITH_COMPLEX,
    Array,
)
from conformance.numerics.expected import Anything, Expected
from conformance.numerics.layouts import Shape
from conformance.numerics.operand import Operand
from conformance.numerics.references.formulas import floating
from conformance.numerics.references.functions import FUNCTIONAL, UNARY
from conformance.opinfo import database, overrides
from conformance.opinfo.oracle import Oracle, by_oracle, gradient
from conformance.samples import values
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BROAD
from conformance.samples.sample import Operator, Sample

# The sets of keyword arguments to try. Each optional argument gets a value other than 0, 1 and its
# default, which every dtype can hold.
OPTIONS: dict[str, list[dict[str, Any]]] = {
    "clamp": [{"min": 2, "max": 5}, {"min": 3, "max": 2}],
    "nan_to_num": [{"nan": 2.0, "posinf": 3.0, "neginf": -5.0}],
    "logit": [{}, {"eps": 0.125}],
    "polygamma": [{"n": 1}, {"n": 0}, {"n": 2}],
    "mvlgamma": [{"p": 3}],
    f"{FUNCTIONAL}hardtanh": [{"min_val": 2, "max_val": 5}],
    f"{FUNCTIONAL}threshold": [{"threshold": 2, "value": 7}],
    f"{FUNCTIONAL}hardshrink": [{"lambd": 0.75}],
    f"{FUNCTIONAL}softshrink": [{"lambd": 0.75}],
    f"{FUNCTIONAL}leaky_relu": [{"negative_slope": 0.1}, {"negative_slope": -2.5}],
    f"{FUNCTIONAL}elu": [{"alpha": 1.75}],
    f"{FUNCTIONAL}celu": [{"alpha": 1.75}],
    f"{FUNCTIONAL}gelu": [{}, {"approximate": "tanh"}],
    f"{FUNCTIONAL}softplus": [{"beta": 2.5, "threshold": 5.0}, {}],
}
# The extra arguments of operators that only `every_16_bit_value` checks, because they return
# complex32, take a second tensor or may be random.
_IRREGULAR: dict[str, Callable[[InputGenerator], tuple[Any, ...]]] = {
    "chalf": lambda _: (),
    f"{FUNCTIONAL}prelu": lambda data: (data.tensor([-0.375]),),
    f"{FUNCTIONAL}rrelu": lambda _: (0.25, 0.5),
}
# These get no scaled inputs: a cast would overflow, and tanhshrink, x - tanh(x), would cancel.
UNSCALED = ("byte", "char", "short", "int", "long", "half", "bfloat16", f"{FUNCTIONAL}tanhshrink")
_ACTIVATIONS = tuple(
    FUNCTIONAL + name
    for name in (
        "relu",
        "relu6",
        "hardtanh",
        "threshold",
        "hardshrink",
        "softshrink",
        "leaky_relu",
        "hardsigmoid",
        "hardswish",
        "elu",
        "celu",
        "selu",
        "gelu",
        "silu",
        "mish",
        "softplus",
        "logsigmoid",
        "softsign",
        "tanhshrink",
    )
)
# Their gradients are also checked far from 0, where a naive formula overflows.
SATURATING = ("sigmoid", "tanh", "erf", "atan", *_ACTIVATIONS)
# These have poles at 0 and at the negative integers.
_GAMMA_FUNCTIONS = ("lgamma", "mvlgamma", "digamma", "polygamma", "special.polygamma")
_PIECEWISE = tuple(FUNCTIONAL + name for name in ("relu", "relu6", "hardtanh", "softshrink"))
# Of the operators that have no formula in UNARY, only these are compiled.
COMPILED_TOO = ("digamma", "erfinv", "i0", "sinc", "angle", "special.erfcx", "special.ndtr")
# A special function's series may take a number of steps that grows with its argument.
_LARGEST_FOR_A_SERIES = 1000
# The usual formulas for these are accurate only in absolute terms where the result is small.
_ABSOLUTE = ("sinc", "special.ndtr")


def _operator(name: str) -> Operator:
    if name in UNARY:
        return database.operator(name, UNARY[name], tolerances.elementwise)
    entry = database.entries()[name][0]
    op = entry.operator
    if name == "polygamma":  # torch.polygamma takes the order first, so use the method
        method, in_place = torch.Tensor.polygamma, torch.Tensor.polygamma_
        op = replace(op, function=method, in_place=in_place, takes_out=False)
    return by_oracle(op, overrides.bound_of(entry, tolerances.elementwise))


def with_relative_tolerance(sample: Sample) -> Sample:
    """Judge a sample against the CPU with a relative tolerance, however small the result.

    Any result is accepted at a pole, a subnormal input or an infinity, where the CPU is not
    reliable. A sample whose reference is one of the kit's formulas is returned unchanged.
    """
    name = sample.op.name
    if name in UNARY:
        return sample
    usual = partial(tolerances.elementwise, least=1 if name in _ABSOLUTE else 0)
    bound = overrides.bound_of(database.entries()[name][0], usual)

    def reference(x: Operand, *args: Any, **options: Any) -> list[Expected]:
        is_pole = (name in _GAMMA_FUNCTIONS) & (
            np.abs(x.values - np.rint(x.values)) <= -4 * x.dtype.accumulator.eps * x.values
        )
        is_tiny = (x.values != 0) & (np.abs(x.values) < x.dtype.accumulator.smallest_normal)
        is_open = is_pole | is_tiny | np.isinf(x.values)
        answer = Oracle(sample.op, bound)(x, *args, **options)
        return [each.or_else(Anything(each.dtype, each.value), is_open) for each in answer]

    return sample.judged_by(reference)


OPS = [
    _operator(name)
    for name, (entry, *_) in database.entries().items()
    if (entry.kind == "unary" or name in UNARY)
    and name not in _IRREGULAR
    and not overrides.why_left_out(entry)
]


def is_worth_a_kernel(case: Case) -> bool:
    """Return whether to keep the case, given that each compiled one costs a kernel.

    A compiler converts integers to floats the same way for all functions, so one integer dtype is
    enough. For most functions without a formula it only calls a library, so few are compiled.
    """
    if not case.mode.is_compiled:
        return True
    if case.op not in UNARY:
        return (case.mode, case.dtype) == (Mode.COMPILED, "float32") and case.op in COMPILED_TOO
    converts = UNARY[case.op].gives is floating and case.dtype not in FLOAT_NAMES
    return not converts or (case.mode, case.dtype) == (Mode.COMPILED, "int32")


def calls(op: Operator, x: Operand, data: InputGenerator) -> list[Sample]:
    """Return a sample for each set of options.

    Each set costs a kernel when compiled, so there only float32 with static sizes takes them all.
    """
    every = data.eager or (data.mode is Mode.COMPILED and data.dtype is FLOAT32)
    return [
        op(x, *args, **options) for args, options in _arguments(op.name)[: None if every else 1]
    ]


@cache
def _arguments(name: str) -> list[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Return the sets of (args, kwargs) that follow the tensor.

    An operator in neither OPTIONS nor UNARY gets those of its first OpInfo sample.
    """
    if name in OPTIONS or name in UNARY:
        return [((), options) for options in OPTIONS.get(name, [{}])]
    entry = database.entries()[name][0]
    samples = entry.samples(entry.operator, FLOAT32, seed=0)
    return [(sample.args[1:], sample.kwargs) for sample in samples[:1]] or [((), {})]


def ordinary(op: Operator, data: InputGenerator, shape: Shape) -> Operand:
    """Return values well inside the operator's domain, and away from 0, where formulas cancel."""
    low, high = database.entries()[op.name][0].domain
    if op.name in _GAMMA_FUNCTIONS:
        low = 1.5 if op.name == "mvlgamma" else 0
    low, high = (-4 if low is None else low + 0.1), (7 if high is None else high - 0.1)
    if op.name == "byte":
        low = 0
    if data.dtype.is_inexact:
        x = data.uniform(low, high, *shape)
        return x.put(np.abs(x.values) < 0.5, 0.75) if data.dtype.is_float else x
    return data.whole(int(np.ceil(low)), int(np.floor(high)), *shape)


def samples_at(inputs: Array, op: Operator, data: InputGenerator) -> Samples:
    """Yield samples that together apply the operator to all the inputs."""
    samples = (each for (x,) in elementwise.streamed([inputs], data) for each in calls(op, x, data))
    return (
        elementwise.with_forms(samples, data)
        if op.name in UNARY
        else map(with_relative_tolerance, samples)
    )


@check(*OPS, dtypes=WITH_COMPLEX, only=is_worth_a_kernel)
def every_length(op: Operator, data: InputGenerator) -> Samples:
    """Every element is right, in a kernel's vectorised body and in its tail."""
    for shape in elementwise.shapes(data):
        if op.name in UNARY or not shape or shape[0] in (*BROAD.eager, 4099, 70_001):
            x = elementwise.dense_or_transposed(ordinary(op, data, shape).values, shape, data)
            yield calls(op, x, data)[0]


@check(
    *OPS,
    dtypes=EVERY_DTYPE,
    only=lambda case: is_worth_a_kernel(case) and (case.op in UNARY or case.dtype in FLOAT_NAMES),
)
def every_value(op: Operator, data: InputGenerator) -> Samples:
    """Every finite 8-bit or 16-bit input is right, and so are wider ones of every magnitude."""
    inputs = values.across(data.dtype, data.rng)
    if op.name not in UNARY and data.dtype.accumulator is data.dtype:
        inputs = inputs[np.abs(inputs.astype(float)) <= _LARGEST_FOR_A_SERIES]
    yield from samples_at(inputs, op, data)


@check(
    *(op for op in OPS if op.name in UNARY),
    dtypes=(FLOAT32,),
    modes=STATIC,
)
def moderate_values(op: Operator, data: InputGenerator) -> Samples:
    """The result is right for the magnitudes that occur in models, from 2**-30 to 8.

    This is separate from `every_value`, so that a known failure at the ends of the range does not
    hide one here.
    """
    sizes = 2.0 ** data.rng.uniform(-30, 3, 4000)
    yield from samples_at(data.dtype.round(sizes * data.signs(4000)), op, data)


@check(*map(database.operator, _IRREGULAR), dtypes=[FLOAT16, BFLOAT16], modes=EAGER)
def every_16_bit_value(op: Operator, data: InputGenerator) -> Samples:
    """The operators that the family's other checks leave out are right for all 65,536 inputs."""
    inputs = np.concatenate([values.across(data.dtype, data.rng), values.not_finite(data.dtype)])
    yield by_oracle(op, partial(tolerances.elementwise, least=0))(
        data.tensor(inputs), *_IRREGULAR[op.name](data)
    )


@check(
    *OPS,
    dtypes=FLOATS,
    only=is_worth_a_kernel,
    basis="IEEE 754 and C99; for other functions, the documented formula or else the CPU's result",
)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """Infinities and NaNs give the standard results, and do not affect neighbouring elements."""
    inputs = np.concatenate(
        [values.not_finite(data.dtype), [np.inf, -np.inf] * 8, ordinary(op, data, (19,)).values],
        dtype=data.dtype.host,
    )
    yield from samples_at(inputs, op, data)


@check(*(op for op in OPS if op.name not in UNSCALED), dtypes=COMPLEXES, modes=EAGER)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Tiny and huge complex inputs give the right result: no hidden epsilon, no early overflow."""
    sample = calls(op, data.nonzero(67), data)[0]
    yield from (sample, *scaling.rescaled_complex(sample, data.dtype))


@check(*OPS, dtypes=WITH_COMPLEX, modes=EAGER)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """The input may have any layout, and in-place and out= calls write only their targets."""
    sample = calls(op, ordinary(op, data, (2, 3, 5, 19)), data)[0]
    is_one_kernel = (
        op.name in UNARY and not UNARY[op.name].intermediate_ulps and op.name not in _ACTIVATIONS
    )
    for variant in elementwise.in_every_layout(sample, data, keeps_order=is_one_kernel):
        yield replace(variant, may_be_rejected=bool(variant.written))
    if op.name in UNARY:
        yield from elementwise.in_mixed_layouts(
            lambda shape: data.choice(calls(op, ordinary(op, data, shape), data)), data
        )


@check(*OPS, dtypes=FLOATS, modes=EAGER, backward=True)
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """The gradient is right in a kernel's vectorised body and in its tail, for every option."""
    for n in (7, 67, 1025, 4099):
        for sample in calls(op, ordinary(op, data, (n,)), data):
            yield gradient(sample, data, bound=tolerances.elementwise)
    if op.name in SATURATING:  # inputs that overflow exp, even in float64
        far = ordinary(op, data, (67,)) * 2.0 ** data.rng.integers(2, 9, 67)
        yield from (gradient(t, data, bound=tolerances.elementwise) for t in calls(op, far, data))
    if op.name in _PIECEWISE:  # at a kink, autograd documents the smallest subgradient
        for sample in calls(op, data.whole(-12, 28, 1025) * 0.25, data):
            yield gradient(sample, data, bound=tolerances.exact)
