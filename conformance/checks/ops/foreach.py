"""Checks of the foreach operators, against the references of the operators that they apply."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops import unary
from conformance.checks.templates import scaling
from conformance.checks.templates.elementwise import with_forms
from conformance.model import FLOAT_NAMES, Case
from conformance.numerics.dtypes import BFLOAT16, BOOL, EVERY_DTYPE, FLOAT32, FLOAT64, FLOATS, INT64
from conformance.numerics.expected import PerConvention, exactly
from conformance.numerics.layouts import OFFSET, TRANSPOSED, Shape
from conformance.numerics.operand import Operand
from conformance.numerics.references import elementwise, norms
from conformance.numerics.references.formulas import floating
from conformance.numerics.references.functions import BINARY, UNARY
from conformance.opinfo import database
from conformance.samples import values
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import ONE
from conformance.samples.sample import Function, Operator, Sample
from conformance.samples.variants import every_layout, mixed, optional_forms

_UNARY = {op.name: op for op in unary.OPS}
EXACT = ("add", "sub", "mul", "maximum", "minimum", "clamp_min", "clamp_max")
# The reference for one tensor of a list, by the plain operator's name. Names with no foreach
# variant are ignored. `_foreach_lerp` is checked at the core level.
REFERENCES: dict[str, Function] = {
    **UNARY,
    **{name: BINARY[name] for name in EXACT},
    "div": BINARY["true_divide"],
    "pow": elementwise.power,
    "addcmul": lambda x, a, b, value=1: elementwise.addcmul(x, a, b, value, split=True),
    "addcdiv": lambda x, a, b, value=1: elementwise.addcdiv(x, a, b, value, split=True),
    "norm": norms.vector_norm,
    "max": lambda x: exactly(x.values.max(), x.dtype),
}
# The plain operator's name, by that of its foreach variant.
_APPLIED = {f"_foreach_{name}": name for name in REFERENCES}
COMPILED_IN_INTEGERS = ("add", "mul", "div", "maximum")
COMPILED = (*COMPILED_IN_INTEGERS, "addcmul", "addcdiv", "pow", "sqrt", "neg", "abs", "norm")


def applied(op: Operator) -> str:
    """Return the name of the plain operator that a foreach operator applies to each tensor."""
    return _APPLIED[op.name]


def _operator(name: str) -> Operator:
    def reference(tensors: list[Operand], *args: Any, **options: Any) -> list[Any]:
        lists = [arg if isinstance(arg, list) else [arg] * len(tensors) for arg in args]
        found = [REFERENCES[name](*each, **options) for each in zip(tensors, *lists, strict=True)]
        return [
            each.outputs("flushed") if isinstance(each, PerConvention) else each for each in found
        ]

    return database.operator(f"_foreach_{name}", reference)


OPS = [_operator(name) for variant, name in _APPLIED.items() if variant in database.entries()]


def only(case: Case) -> bool:
    name = _APPLIED[case.op]
    if case.dtype == "bool" and name not in (*UNARY, "add", "mul", "max"):
        return False
    return not case.mode.is_compiled or (
        name in COMPILED and (case.dtype in FLOAT_NAMES or name in COMPILED_IN_INTEGERS)
    )


def calls(op: Operator, data: InputGenerator, shapes: Sequence[Shape]) -> Iterator[Sample]:
    """Yield samples on lists of tensors of those shapes, and with each way to pass scalars."""
    name, is_float = applied(op), data.dtype.is_float
    if name in _UNARY:
        yield op([unary.ordinary(_UNARY[name], data, shape) for shape in shapes])
        return
    first, second, third = ([data.nonzero(*shape) for shape in shapes] for _ in range(3))
    # Where possible, the scalars would change if they passed through a narrower type.
    least = 2.1 if data.dtype is FLOAT64 else 2.5 if is_float else 2
    least = 2**53 + 1 if data.dtype is INT64 and data.eager and name in EXACT else least
    scalars = [least + number % 5 for number in range(len(shapes))]
    if name == "max":
        filled = [shape for shape in shapes if all(shape)]
        yield op(
            [
                data.whole(-99, -3, *shape).put((-1,) * len(shape), data.whole(-2, -1).values)
                for shape in filled
            ]
        )
    elif name == "norm":
        spiky = [(x * 2.0**-6).put((-1,) * x.ndim, 9) if x.values.size else x for x in first]
        yield from (op(spiky, order) for order in (2, 1))
        yield from (op([x for x in spiky if x.values.size], order) for order in (np.inf, 3))
    elif name in ("addcmul", "addcdiv"):
        yield op(first, second, third, scalars[0])
        yield op(first, second, third, scalars)
    elif name == "pow":
        bases, exponents = ([data.whole(1, 3, *shape) for shape in shapes] for _ in range(2))
        yield from (
            op(bases, exponents),
            op(bases, 2),
            op(bases, [2 + k % 2 for k in range(len(shapes))]),
        )
    else:
        yield op(first, second)
        if data.dtype is not BOOL:
            yield from (op(first, scalars), op(first, scalars[0]))
        if name in ("add", "sub") and data.dtype is not BOOL:
            yield op(*([data.whole(-9, 9, *shape) for shape in shapes] for _ in range(2)), alpha=3)
        if name in ("mul", "div"):
            yield op(first, data.nonzero())


@check(*OPS, dtypes=EVERY_DTYPE, only=only)
def lists(op: Operator, data: InputGenerator) -> Samples:
    """Every tensor of a list gets its own result, also in lists of hundreds or with empty ones."""
    if not data.eager:
        for n in data.lengths(ONE):
            yield from list(calls(op, data, [(n,), (3, 5), (2, n)]))[
                : 2 if data.dtype is FLOAT32 else 1
            ]
        return
    many = [(number % 11,) for number in range(400 if data.dtype is FLOAT32 else 130)]
    for shapes in ([(67,), (0,), (), (65_537,), (3, 5), (4099,), (0,)], many):
        for sample in calls(op, data, shapes):
            yield sample
            yield from optional_forms(sample, data.targets[:1])


@check(*OPS, dtypes=FLOATS, modes=EAGER)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """A NaN or an infinity affects the result of its own tensor, and no other's."""
    for sample in calls(op, data, [(67,), (67,), (3,), (4099,), (67,)]):
        for position, tensors in enumerate(sample.args):
            if isinstance(tensors, list) and isinstance(tensors[0], Operand):
                specials = zip(
                    tensors, (0, -1, 1, 2048), (np.nan, -np.nan, -np.inf, np.inf), strict=False
                )
                marked = [*(x.put(at, special) for x, at, special in specials), tensors[-1]]
                args = (*sample.args[:position], marked, *sample.args[position + 1 :])
                yield from with_forms([replace(sample, args=args)], data)


@check(
    *(op for op in OPS if applied(op) in (*_UNARY, *EXACT)),
    dtypes=EVERY_DTYPE,
    modes=EAGER,
    only=only,
)
def every_size(op: Operator, data: InputGenerator) -> Samples:
    """Tiny floats and large integers are right, as they are for the operator that is applied."""
    pool = values.across(data.dtype, data.rng)
    if data.dtype.is_float:  # the plain operators' checks cover the two ends of the range
        pool = pool[(np.abs(pool) > data.dtype.smallest_normal * 256) & (np.abs(pool) < 64)]
    elif applied(op) in UNARY and UNARY[applied(op)].gives is floating:
        pool = pool[np.abs(pool.astype(float)) < 64]
    lists = ([data.tensor(data.rng.choice(pool, n)) for n in (1025, 67)] for _ in range(2))
    yield from with_forms([op(next(lists)) if applied(op) in _UNARY else op(*lists)], data)


@check(*(op for op in OPS if applied(op) not in (*_UNARY, "pow")), dtypes=FLOATS, modes=EAGER)
def scales(op: Operator, data: InputGenerator) -> Samples:
    """Tiny and huge inputs give the right result: no hidden epsilon, no early overflow."""
    for sample in calls(op, data, [(67,), (3, 5)]):
        yield from (
            sample,
            *scaling.rescaled(
                sample, data.dtype, squares=applied(op) in ("norm", "addcmul", "addcdiv")
            ),
        )
        if applied(op) != "norm" and data.dtype is not BFLOAT16:
            # How many lists the result is linear in.
            lists = 1 if applied(op) in ("mul", "div") else 2
            yield scaling.among_subnormals(sample, data.dtype, count=2 * lists)


@check(*OPS, dtypes=EVERY_DTYPE, modes=EAGER, only=only)
def layouts(op: Operator, data: InputGenerator) -> Samples:
    """Any tensor of a list may have any layout, and in-place calls write only their targets."""
    sample, *others = calls(op, data, [(2, 5, 19), (3, 4)])
    yield from every_layout(sample, data.layouts, singly=data.dtype is FLOAT32)
    yield from optional_forms(sample, data.targets)
    for other in others:
        yield from mixed(other, data, expands=False)
        yield from optional_forms(other, (OFFSET, TRANSPOSED))
