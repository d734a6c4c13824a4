"""Checks of short compiled programs around one operator: the family `programs`.

Many compiler defects appear only when an operator is fused with its neighbours. Each program is
written as source text, and its reference is the same program run eagerly on the CPU in float64. The
inputs are small whole numbers, so that nothing rounds before the operator under test.
"""

from __future__ import annotations

import linecache
import zlib
from dataclasses import replace
from functools import cache
from typing import Any

import torch

from conformance.checks.kinds.samples import GraphSharing, Samples, check
from conformance.model import FLOAT_NAMES, Case, Mode
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, INT64
from conformance.numerics.layouts import CHANNELS_LAST, DENSE, TRANSPOSED
from conformance.numerics.operand import DynamicScalar
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo.oracle import by_oracle
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import ONE
from conformance.samples.sample import Function, Operator

COMPILED_MODES = (Mode.COMPILED, Mode.DYNAMIC)

# Producers, which compute y from the input x. Most give a nonzero result for 0, so that a kernel
# fails if it lets the masked lanes of its tail into the result.
POINTWISE = ("x * 2 - 21", "x.abs() + 1", "-(x * x) - 1", "torch.where(x > 0, x, x - 3)")
REDUCING = ("x.sum(-1)", "x.amax(-1) - x.amin(-1)")
MOVING = (
    "x.flip(-1) - 11",
    "x[..., 1:] + x[..., :-1]",
    "x.transpose(1, 2) + 11",
    "torch.cat([x, x * 2], -1)",
    "x.roll(3, -1) - 11",
    "torch.nn.functional.pad(x, (1, 2), value=-11)",
    "x + torch.arange(x.shape[-1], device=x.device, dtype=x.dtype) % 5",
)
# Consumers, which use the operator's result z, and sometimes y again.
CONSUMERS = (
    "z * 3 - 1",
    "(z + 1).sum(-1)",
    "z.flatten()[1::2] + 2",
    "z.amax() - z",
    "z + 1, y * 2",
)

# The operators under test, as expressions in y. Those of OF_FLOATS take only float dtypes.
SUBJECTS = {
    "sum": "y.sum(-2)",
    "amax": "y.amax((0, -1))",
    "amin": "y.amin(-1, keepdim=True)",
    "argmax": "y.argmax()",
    "argmin": "y.argmin()",
    "max": "y.max(-1).indices",
    "min": "y.min(1).indices",
    "any": "(y > 9).any(-1).int()",
    "all": "(y != 3).all(-1).int()",
    "count_nonzero": "torch.count_nonzero(y, -1)",
    "cumsum": "y.cumsum(-1)",
    "cummax": "y.cummax(-2).values",
    # Along a short dimension, since Triton is very slow to compile a wide, fused sort.
    "sort": "y.sort(dim=1, stable=True).indices",
    "topk": "y.topk(2, -1).values",
    "gather": "y.gather(-1, y.abs().long() % 4)",
    "clamp": "y.clamp(-12, 7)",
    "remainder": "y % -8",
    "floor_divide": "y // 4",
    "tril": "y.tril(1)",
    f"{FUNCTIONAL}max_pool2d": "torch.nn.functional.max_pool2d(y, 3, 2, 1)",
}
OF_FLOATS = {
    "mean": "y.mean(-1)",
    "var": "y.var(-1, correction=0)",
    "logsumexp": "y.logsumexp(-1)",
    "softmax": "y.softmax(-1)",
    "log_softmax": "y.log_softmax(-2)",
    "linalg.vector_norm": "torch.linalg.vector_norm(y, 1, -1)",
    "matmul": "y @ y.mT",
    f"{FUNCTIONAL}layer_norm": "torch.nn.functional.layer_norm(y, y.shape[-1:])",
    f"{FUNCTIONAL}avg_pool2d": (
        "torch.nn.functional.avg_pool2d(y, 3, 2, 1, count_include_pad=False)"
    ),
}

# a, b and i (see CONSTANTS) are created inside the graph, where the compiler may fold them.
ON_CONSTANTS = {
    "add": "torch.add(a, b, alpha=3) + torch.add(i, a, alpha=-2)",
    "sub": "torch.sub(a, b, alpha=3) - torch.sub(a, i, alpha=2)",
    "mul": "a * b * i",
    "div": "torch.div(a, b, rounding_mode='trunc') + torch.div(i, b, rounding_mode='trunc')",
    "floor_divide": "a // b + i // b + (i - 40) // 8",
    "remainder": "a % b + i % b + (i - 40) % 8",
    "fmod": "torch.fmod(a, b) + torch.fmod(i - 40, 8)",
    "pow": "b**3 + (i % 4) ** 2",
    "maximum": "torch.maximum(i, a) + torch.minimum(i - 9, b)",
    "abs": "(i - 40).abs() + b.abs()",
    "addcmul": "torch.addcmul(a, b, i, value=2)",
    "where": "torch.where(i > a, a, b)",
    "sum": "a.sum() + (i % 4).sum()",
    "cumsum": "b.cumsum(0) + (i > 30).cumsum(0)",
    "to": "(i * 9).long().to(torch.int8) + a.to(torch.int32) / 2",
}
LARGE_INTEGERS = {
    "arange": "torch.arange(2**40, 2**40 + len(x), device=x.device) + i.long() * (2**31 + 5)",
    "full": "torch.full(x.shape, 2**53 + 1, device=x.device) + torch.full_like(x, 3).long()",
}
CONSTANTS = (
    "a = torch.full(x.shape, 7, device=x.device, dtype=x.dtype)",
    "b = torch.full(x.shape, -2, device=x.device, dtype=x.dtype)",
    "i = torch.arange(len(x), device=x.device).to(x.dtype)",
)

# Each program reads the square tensor x in one order and writes it in another.
WRITES = {
    "clone": (
        "x[1:].copy_(x[:-1].clone())",
        "x[:, :-1].copy_(x[:, 1:].clone())",
        "y = x.clone(); x.add_(1); return y - 2 * x",
    ),
    "flip": ("x.copy_(x.flip(0))", "x.mul_(x.flip(1))"),
    "roll": ("x.add_(x.roll(1, 0))",),
    "transpose": ("x.copy_(x.transpose(0, 1) + 1)",),
    "sum": ("x.sub_(x.sum(0, keepdim=True).to(x.dtype).sign())",),
    "index_put": ("x[torch.arange(1, len(x), device=x.device)] = x[:-1] * 2",),
    "index_add": ("x.index_add_(0, torch.arange(len(x), device=x.device).flip(0), x * 2)",),
    "scatter": (
        "x.scatter_(1, (torch.arange(len(x), device=x.device).flip(0)).expand(x.shape), x + 1)",
    ),
    "slice_scatter": ("x.copy_(torch.slice_scatter(x, x[:-2] + 1, 0, 2))",),
    "diagonal": ("y = x.diagonal(); x.add_(x[0] * 2); return y * 3",),
}

# The scalar s reaches the operator twice: through y = x * s, and as an argument.
WITH_A_SCALAR = {
    "add": "torch.add(y, x, alpha=s + 1.0)",
    "clamp": "y.clamp(-s, s + 1.0)",
    "full_like": "y + torch.full_like(y, s + 1.0)",
    "addmm": "torch.addmm(y[:, :3], y, x.T, beta=s, alpha=s + 1.0)",
    f"{FUNCTIONAL}leaky_relu": "torch.nn.functional.leaky_relu(y, s + 1.0)",
    f"{FUNCTIONAL}softplus": "torch.nn.functional.softplus(y, beta=1 / s)",
    f"{FUNCTIONAL}layer_norm": "torch.nn.functional.layer_norm(y, (19,), eps=s + 1.0)",
    f"{FUNCTIONAL}scaled_dot_product_attention": (
        "torch.nn.functional.scaled_dot_product_attention(*[y[None] / 64] * 2, x[None], scale=s)"
    ),
}
# Here s reaches the operator only as an argument.
WITH_AN_OPTION = {
    "sub": "torch.sub(x, x.flip(0), alpha=s)",
    "pow": "(x.abs() / 8 + 1) ** s",
    "lerp": "torch.lerp(x, x.flip(0), s)",
    "addcmul": "torch.addcmul(x, x, x.flip(0), value=s)",
    "baddbmm": "torch.baddbmm(x[None, :, :3], x[None], x.T[None], alpha=s)",
    "addmv": "torch.addmv(x[:, 0], x, x[0], beta=s)",
    "clamp": "x.clamp(-2.0, s) + x.clamp(-s, 2.0)",
    "masked_fill": "x.masked_fill(x > 0, s)",
    "index_add": "x.index_add(0, torch.arange(3, device=x.device), x, alpha=s)",
    "linalg.vector_norm": "torch.linalg.vector_norm(x, s, -1)",
    "var": "x.var(-1, correction=s)",
    f"{FUNCTIONAL}elu": "torch.nn.functional.elu(x, s)",
    f"{FUNCTIONAL}hardtanh": "torch.nn.functional.hardtanh(x, -2.0, s)",
    f"{FUNCTIONAL}pad": "torch.nn.functional.pad(x, (1, 2), value=s)",
    f"{FUNCTIONAL}rms_norm": "torch.nn.functional.rms_norm(x, (19,), eps=s)",
    f"{FUNCTIONAL}smooth_l1_loss": "torch.nn.functional.smooth_l1_loss(x, x.flip(0), beta=s)",
}


@cache
def _function(parameters: str, lines: tuple[str, ...]) -> Function:
    """Define a function from the lines of its body.

    Its source goes into `linecache`, where Dynamo's messages and the reproducers look for it.
    """
    source = "\n    ".join([f"def program({parameters}):", *lines]) + "\n"
    name = f"<program {zlib.crc32(source.encode())}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    names: dict[str, Any] = {}
    exec(compile(source, name, "exec"), globals(), names)
    names["program"].__doc__ = "; ".join(lines)
    return names["program"]


def program(
    op: Operator,
    *lines: str,
    parameters: str = "x",
    bound: tolerances.Bound = tolerances.normwise,
    writes: tuple[int, ...] = (),
) -> Operator:
    """Return an operator that runs those lines under `op`'s name, with the CPU as reference."""
    function = _function(parameters, lines)
    return by_oracle(replace(op, function=function, writes=writes, program="; ".join(lines)), bound)


def placeholders(*tables: dict[str, Any]) -> list[Operator]:
    """Return an operator for each key, to name the cases. `program` replaces its function."""
    dtypes = (FLOAT32, BFLOAT16, FLOAT16, INT32, INT64)
    return [Operator(name, torch.clone, torch.clone, dtypes) for table in tables for name in table]


def is_chosen(case: Case) -> bool:
    """Keep one float and one integer dtype in each mode, and bfloat16 with static sizes."""
    chosen = ("float32", "int32") if case.mode is Mode.DYNAMIC else ("float32", "bfloat16", "int64")
    return case.dtype in chosen and (case.op in SUBJECTS or case.dtype in FLOAT_NAMES)


@check(*placeholders(SUBJECTS, OF_FLOATS), modes=COMPILED_MODES, only=is_chosen)
def neighbours(op: Operator, data: InputGenerator) -> Samples:
    """The operator is right when fused with a producer and a consumer, in several layouts."""
    subject = (SUBJECTS | OF_FLOATS)[op.name]
    steps = [(POINTWISE, DENSE), (REDUCING, CHANNELS_LAST), (MOVING, TRANSPOSED)]
    if (data.mode, data.dtype) != (Mode.COMPILED, FLOAT32):
        steps = [data.choice(steps[:: 2 if data.dtype is BFLOAT16 else 1])]
    chosen = [
        (
            program(
                op,
                f"y = {data.choice(producers)}",
                f"z = {subject}",
                f"return {data.choice(CONSUMERS)}",
            ),
            layout,
        )
        for producers, layout in steps
    ]
    for n in data.lengths(ONE, most=67):
        for each, layout in chosen * 4:
            yield each(data.whole(-9, 9, 2, 3, 5, n).laid_out(layout))


@check(
    *placeholders(ON_CONSTANTS),
    dtypes=(FLOAT32, INT64),
    modes=COMPILED_MODES,
    only=lambda case: case.mode is Mode.COMPILED or case.dtype == "int64",
)
def constants(op: Operator, data: InputGenerator) -> Samples:
    """The operator and its options are right on tensors that are created inside the graph."""
    return made_in_the_graph(op, data, ON_CONSTANTS[op.name])


@check(
    *placeholders(LARGE_INTEGERS), dtypes=[INT64], modes=COMPILED_MODES, sharing=GraphSharing.NONE
)
def large_integers(op: Operator, data: InputGenerator) -> Samples:
    """An int64 that is created inside the graph keeps its bits beyond 2**31 and 2**53."""
    return made_in_the_graph(op, data, LARGE_INTEGERS[op.name])


def made_in_the_graph(op: Operator, data: InputGenerator, expression: str) -> Samples:
    """Return samples of a program that defines the CONSTANTS which the expression uses."""
    used = compile(expression, "", "eval").co_names
    lines = [line for line in CONSTANTS if line[0] in used]
    each = program(op, *lines, f"z = {expression}", "return z, z + x")
    return (each(data.whole(-9, 9, n)) for n in data.lengths(ONE))


def _large_ones_alone(case: Case) -> GraphSharing:
    is_large = case.mode is Mode.COMPILED and case.dtype == "float32"
    return GraphSharing.NONE if is_large else GraphSharing.CHECK


@check(
    *placeholders(WRITES),
    dtypes=(FLOAT32, INT32),
    modes=COMPILED_MODES,
    sharing=_large_ones_alone,
    only=lambda case: case.mode is Mode.COMPILED or case.dtype == "float32",
)
def aliased_writes(op: Operator, data: InputGenerator) -> Samples:
    """A tensor that is read in one order and written in another is read before it is written."""
    # A parallel kernel shows this defect only if the tensor is too large for all its blocks to run
    # at once.
    is_large = data.mode is Mode.COMPILED and data.dtype is FLOAT32
    for n in [2048] if is_large else data.lengths(ONE):
        for text in WRITES[op.name]:
            yield program(op, *text.split("; "), bound=tolerances.exact, writes=(0,))(
                data.whole(-9, 9, n, n)
            )


@check(
    *placeholders(WITH_A_SCALAR), dtypes=[FLOAT32], modes=[Mode.DYNAMIC], sharing=GraphSharing.NONE
)
def changing_scalars(op: Operator, data: InputGenerator) -> Samples:
    """Each call uses its own scalar, where the graph uses it both as data and as an option."""
    each = program(op, "y = x * s", f"return {WITH_A_SCALAR[op.name]}", parameters="x, s")
    for scalar in (1.5, 2.5, 7.5, 20.5, 1.5):
        yield each(data.whole(-9, 9, 3, 19), DynamicScalar(scalar))


@check(
    *placeholders(WITH_AN_OPTION),
    dtypes=[FLOAT32],
    modes=[Mode.DYNAMIC],
    sharing=GraphSharing.CHECK,
)
def changing_options(op: Operator, data: InputGenerator) -> Samples:
    """Each call uses its own value of an option."""
    each = program(op, f"return {WITH_AN_OPTION[op.name]}", parameters="x, s")
    for scalar in (1.5, 2.5, 7.5, 1.5):
        yield each(data.whole(-9, 9, 3, 19), DynamicScalar(scalar))
