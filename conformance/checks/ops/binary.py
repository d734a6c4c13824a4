"""Checks of elementwise operators of two tensors."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from conformance.checks.kinds.samples import EAGER, STATIC, Samples, check
from conformance.checks.templates import elementwise, scaling
from conformance.model import FLOAT_NAMES, Case, Mode
from conformance.numerics import tolerances
from conformance.numerics.dtypes import (
    BOOL,
    COMPLEXES,
    EVERY_DTYPE,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    NUMBERS,
    WITH_COMPLEX,
    Array,
)
from conformance.numerics.layouts import Shape
from conformance.numerics.operand import Operand
from conformance.numerics.references.formulas import floating
from conformance.numerics.references.functions import BINARY
from conformance.opinfo import cpu, database, overrides
from conformance.opinfo.oracle import by_oracle, gradient
from conformance.samples import values
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BROAD
from conformance.samples.sample import Operator

WITH_A_FORMULA = [
    database.operator(name, formula, tolerances.elementwise) for name, formula in BINARY.items()
]
# These only swap their operands and call the plain operators.
_REFLECTED = (
    "__radd__",
    "__rsub__",
    "__rmul__",
    "__rdiv__",
    "__rmod__",
    "__rpow__",
    "__rand__",
    "__ror__",
    "__rxor__",
)
# div and pow are among these, since the core level holds their real dtypes to formulas.
JUDGED_BY_THE_CPU = [
    by_oracle(entry.operator, overrides.bound_of(entry, tolerances.elementwise))
    for name, (entry, *_) in database.entries().items()
    if entry.kind == "binary" and name not in (*BINARY, "max", "min")
    if name not in _REFLECTED and not overrides.why_left_out(entry)
]
OPS = (*WITH_A_FORMULA, *JUDGED_BY_THE_CPU)
INTEGER_DIVISIONS = ("fmod", "remainder", "floor_divide")
WITH_ALPHA = [op for op in WITH_A_FORMULA if op.name in ("add", "sub", "rsub")]
WITH_A_SCALAR = (
    *("add", "sub", "rsub", "mul", "true_divide", *INTEGER_DIVISIONS),
    *("eq", "ne", "lt", "le", "gt", "ge"),
    *("clamp_min", "clamp_max", "copysign", "xlogy", "bitwise_and"),
)
_SHIFTS = ("bitwise_left_shift", "bitwise_right_shift")
_TIMES_A_LOG = ("xlogy", "special.xlog1py")
# Their second operand is the degree, a whole number.
_POLYNOMIALS = (
    *(f"special.chebyshev_polynomial_{kind}" for kind in "tuvw"),
    *(f"special.shifted_chebyshev_polynomial_{kind}" for kind in "tuvw"),
    "special.hermite_polynomial_h",
    "special.hermite_polynomial_he",
    "special.laguerre_polynomial_l",
    "special.legendre_polynomial_p",
)


def is_worth_a_kernel(case: Case) -> bool:
    """Return whether to keep the case, given that each compiled one costs a kernel.

    Only operators with a formula are compiled. A compiler converts integers to floats the same way
    for all of them, so one integer dtype is enough for that.
    """
    if not case.mode.is_compiled:
        return True
    if case.op not in BINARY:
        return False
    converts = BINARY[case.op].gives is floating and case.dtype not in FLOAT_NAMES
    return not converts or (case.mode, case.dtype) == (Mode.COMPILED, "int32")


def is_defined(op: Operator, data: InputGenerator, a: Array, b: Array) -> Array:
    """Return a mask of the pairs that have a defined result.

    C leaves some integer results undefined, such as that of a division by 0, and a CPU may trap.
    """
    if data.dtype.is_inexact or data.dtype is BOOL:
        return np.ones(a.shape, bool)
    lowest, highest = map(int, data.dtype.limits)
    if op.name in _SHIFTS:
        return (b >= 0) & (b < 8 * b.itemsize)
    if op.name in INTEGER_DIVISIONS:
        return (b != 0) & ~((a == lowest) & (b.astype(np.int64) == -1))
    if op.name in ("gcd", "lcm"):
        multiple = np.abs(a.astype(float) / np.maximum(np.gcd(a, b), 1) * b)
        fits = multiple < 0.999 * highest if op.name == "lcm" else True
        return (lowest == 0 or (a != lowest) & (b != lowest)) & np.full(a.shape, fits)
    return np.ones(a.shape, bool)


def ordinary(
    op: Operator, data: InputGenerator, shape: Shape, other: Shape | None = None
) -> list[Operand]:
    """Return two operands inside the operator's domain, of shapes `shape` and `other`.

    Some elements are equal, so that comparisons give both answers.
    """
    other = shape if other is None else other
    # These have restricted domains.
    if op in JUDGED_BY_THE_CPU or op.name in (*_TIMES_A_LOG, *_SHIFTS):
        if data.dtype.is_inexact and op.name not in _POLYNOMIALS:
            return [data.uniform(1.25, 3, *shape), data.uniform(0.5, 3, *other)]
        x = data.uniform(0.1, 0.9, *shape) if data.dtype.is_inexact else data.whole(1, 3, *shape)
        return [x, data.whole(1, 4, *other)]
    x, y = data.random(*shape), data.nonzero(*other)
    # Multiples of 1/8, on which nothing rounds.
    if op.name in INTEGER_DIVISIONS and data.dtype.is_float:
        return [data.tensor(np.rint(each.values * 8) / 8, each.shape) for each in (x, y)]
    if op.name == "lcm":
        return [data.whole(-11, 11, *shape), data.whole(-11, 11, *other)]
    if other == shape and op.name not in INTEGER_DIVISIONS:
        y = data.tensor(np.where(data.rng.random(shape) < 0.2, x.values, y.values), shape)
        x = data.tensor(np.where(data.rng.random(shape) < 0.1, 0, x.values), shape)
    return [x, y]


def pairs(op: Operator, data: InputGenerator, a: Array, b: Array) -> Samples:
    """Yield samples that together cover every pair (a[i], b[i]) that has a defined result."""
    a, b = data.dtype.round(a), data.dtype.round(b)
    kept = is_defined(op, data, a, b)
    if op.name in INTEGER_DIVISIONS and data.dtype.is_float:  # `huge_ratios` checks the rest
        kept &= ~(
            np.isfinite(a) & (b != 0) & (np.abs(a / b) > data.dtype.accumulator.limits[1] / 4)
        )
    samples = (op(*operands) for operands in elementwise.streamed([a[kept], b[kept]], data))
    return elementwise.with_forms(samples, data)


def crossed(first: Array, second: Array) -> tuple[Array, Array]:
    """Return two arrays that pair each value of the first with each value of the second."""
    return np.repeat(first, len(second)), np.tile(second, len(first))


@check(*OPS, dtypes=WITH_COMPLEX, only=is_worth_a_kernel)
def every_length(op: Operator, data: InputGenerator) -> Samples:
    """Every element is right, in a kernel's vectorised body and in its tail."""
    for shape in elementwise.shapes(data):
        if op in WITH_A_FORMULA or not shape or shape[0] in BROAD.eager:
            operands = ordinary(op, data, shape)
            yield op(*(elementwise.dense_or_transposed(x.values, shape, data) for x in operands))


@check(*WITH_A_FORMULA, dtypes=EVERY_DTYPE, only=is_worth_a_kernel)
def every_size(op: Operator, data: InputGenerator) -> Samples:
    """The result is right at every magnitude: limits, adjacent values, multiples, large ratios."""
    marks, drawn = values.edge_values(data.dtype), values.across(data.dtype, data.rng)
    a, b = (data.rng.choice(drawn, 1500) for _ in range(2))
    if data.dtype.is_float:  # subnormal operands have a check of their own
        a, b = (np.where(np.abs(x) < data.dtype.smallest_normal, 1, x) for x in (a, b))
        near = [a * (1 + data.dtype.eps), a / data.rng.integers(1, 100, a.size), -a]
    else:
        near = [a ^ data.dtype.host(1), data.whole(-9, 63, a.size).values]
    left, right = crossed(marks, marks)
    if not data.dtype.is_float:  # whole quotients, and large common factors
        factors = np.concatenate([data.whole(1, 255, 500).values, b[:500] // 64])
        left = np.concatenate([left, factors * data.whole(-9, 9, 1000).values])
        right = np.concatenate([right, factors])
    yield from pairs(
        op, data, np.concatenate([left, *[a] * (1 + len(near))]), np.concatenate([right, b, *near])
    )


@check(*(op for op in WITH_A_FORMULA if op.name in INTEGER_DIVISIONS), dtypes=FLOATS, modes=EAGER)
def huge_ratios(op: Operator, data: InputGenerator) -> Samples:
    """A remainder is exact even where the quotient is beyond the dtype's range."""
    a, b = data.nonzero(67) * (data.dtype.limits[1] / 4), data.nonzero(67) * 2.0**-8
    yield op(a, b)


@check(
    *(op for op in OPS if op.name in ("add", "mul", "div", "true_divide")),
    dtypes=COMPLEXES,
    modes=EAGER,
)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Tiny and huge complex inputs give the right result: no hidden epsilon, no early overflow."""
    sample = op(data.nonzero(67), data.nonzero(67))
    yield from (sample, *scaling.rescaled_complex(sample, data.dtype))


@check(
    *WITH_A_FORMULA,
    dtypes=FLOATS,
    only=is_worth_a_kernel,
    basis="IEEE 754 and C99; for other functions, the documented formula",
)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """Zeros of both signs, infinities and NaN give the standard results in every combination."""
    special = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 3, np.inf, -np.inf, np.nan, -np.nan])
    yield from pairs(op, data, *crossed(special, special))
    if data.eager:  # a broadcast operand may take a different kernel
        row = data.tensor(np.resize(special, 67))
        for other in (special[:, None], *special[[1, 7, 9]]):
            yield from (op(row, data.tensor(other)), op(data.tensor(other), row))


@check(*WITH_A_FORMULA, dtypes=FLOATS, modes=EAGER)
def subnormals(op: Operator, data: InputGenerator) -> Samples:
    """Subnormal operands and results keep their value."""
    small = data.dtype.smallest_normal * np.array([0.25, -0.5, 0.75, 1, -1.25, 0])
    yield from pairs(op, data, *crossed(small, np.append(small, [2, -0.5])))


@check(*(op for op in JUDGED_BY_THE_CPU if op.name == "nextafter"), dtypes=FLOATS, modes=EAGER)
def smallest_steps(op: Operator, data: InputGenerator) -> Samples:
    """nextafter is right from and towards the zeros, the subnormal numbers and the limits."""
    tiny = data.dtype.smallest_subnormal
    marks = np.append(values.edge_values(data.dtype), [tiny, -tiny, np.inf, -np.inf, np.nan])
    judged = scaling.unless_flushed(op(), tolerances.in_own_dtype).op
    return pairs(judged, data, *crossed(marks, marks))


@check(
    *(op for op in WITH_A_FORMULA if op.name in WITH_A_SCALAR),
    dtypes=NUMBERS,
    modes=STATIC,
    only=lambda case: not case.mode.is_compiled or case.dtype in ("float32", "int64"),
)
def scalars(op: Operator, data: InputGenerator) -> Samples:
    """A Python int or float keeps its full precision as an operand, and a 0-d tensor works too."""
    dtype, (x, _) = data.dtype, ordinary(op, data, (67,))
    numbers: list[float]
    if dtype.is_float:
        numbers = [2.5, -3, 2.0, 1]
    elif dtype.limits[0] < 0:
        numbers = [3, -7]
    else:
        numbers = [3]
    if dtype is INT64 and BINARY[op.name].gives is not floating:
        numbers.insert(0, 2**53 + 1)
        x = x.put(np.s_[::2], x.values[::2] % 3 + 2**53)
    if dtype is FLOAT64 and op.name not in INTEGER_DIVISIONS:
        numbers.append(0.1)
    # Scalars outside float16's range, as in loss scaling.
    if dtype is FLOAT16 and op.name in ("mul", "true_divide"):
        numbers += [2.0**17, 2.0**-26]
        x = x.put(np.s_[::2], x.values[::2] * 2.0**-8).put(np.s_[1::4], 4096)
    for number in numbers if data.eager else numbers[:2]:
        fits = data.tensor(number).values == number
        equal_in_places = x.put(np.s_[::7], number) if fits else x
        yield from elementwise.with_forms([op(equal_in_places, number)], data)
        if data.eager and fits:
            yield op(equal_in_places, data.tensor(number))


@check(*WITH_ALPHA, dtypes=NUMBERS, modes=STATIC)
def alpha(op: Operator, data: InputGenerator) -> Samples:
    """alpha scales the operand that it should, also in place and with out=."""
    sample = op(
        data.whole(-9, 9, 5, 67), data.whole(-9, 9, 5, 67), alpha=-2.5 if data.dtype.is_float else 3
    )
    yield sample
    if data.eager:
        for other in (2, data.whole(-9, 9, 67), data.whole(2, 9)):
            yield from elementwise.with_forms([op(sample.args[0], other, **sample.kwargs)], data)
        yield from elementwise.in_every_layout(sample, data, keeps_order=False)


@check(
    *WITH_A_FORMULA,
    dtypes=EVERY_DTYPE,
    modes=EAGER,
    basis="PyTorch's rules of type promotion, as the CPU applies them",
)
def mixed_dtypes(op: Operator, data: InputGenerator) -> Samples:
    """Operands of two dtypes are promoted, and give a result of the promoted dtype."""
    promoting = by_oracle(op, tolerances.elementwise)
    x = data.whole(1, 100, 67) if data.dtype is not BOOL else data.random(67)
    yield promoting(x, data.whole(1, 1 if data.dtype is BOOL else 5, 67).put(0, 1))
    for other, shape in itertools.product((FLOAT32, INT64, FLOAT16), ((67,), ())):
        y = Operand.of(data.rng.integers(1, 6, shape) + (0.5 if other.is_float else 0.0), other)
        yield from (
            t
            for t in (promoting(x, y), promoting(y, x))
            if t.args[1].values.all() and not cpu.refuses(t)
        )


@check(*OPS, dtypes=WITH_COMPLEX, modes=EAGER)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """Operands may have any layout or broadcast, and in-place and out= write only their targets."""
    shape = (2, 3, 5, 19)
    sample = op(*ordinary(op, data, shape))
    for variant in elementwise.in_every_layout(sample, data, keeps_order=op in WITH_A_FORMULA):
        yield replace(variant, may_be_rejected=bool(variant.written))
    for narrow in ((19,), (5, 1), (3, 1, 1), (2, 1, 5, 1), ()):
        yield from elementwise.with_forms([op(*ordinary(op, data, shape, narrow))], data)
        yield op(*ordinary(op, data, narrow, shape))
    if op in WITH_A_FORMULA:
        yield from elementwise.in_mixed_layouts(lambda each: op(*ordinary(op, data, each)), data)
        yield op(*ordinary(op, data, (131, 1), (257,)))
    if op in WITH_A_FORMULA and op.in_place and BINARY[op.name].gives(data.dtype) is data.dtype:
        _, y = ordinary(op, data, (67,))
        yield replace(op(y, y).in_place(), may_be_rejected=True)


@check(*WITH_A_FORMULA, dtypes=FLOATS, modes=EAGER, backward=True)
def gradients(op: Operator, data: InputGenerator) -> Samples:
    """Both gradients are right, also where they are summed over a broadcast dimension."""
    for shape, other in (((4099,), (4099,)), ((67, 33), (33,)), ((3, 1), (3, 1025))):
        operands = ordinary(op, data, shape, other)
        if data.dtype is FLOAT16:  # PyTorch's formulas square the operands, which could underflow
            operands = [x.put((x.values != 0) & (abs(x.values) < 0.125), 0.125) for x in operands]
        yield gradient(op(*operands), data, grad_inputs=(0, 1))
