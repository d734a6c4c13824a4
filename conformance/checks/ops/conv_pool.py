"""Convolution, pooling, and the other operators that slide a window."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops.products import signs
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import Sized
from conformance.model import Mode
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL, FLOAT32, FLOATS
from conformance.numerics.layouts import Shape
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import F
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.opinfo.oracle import by_oracle, gradient
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BEYOND_A_GRID
from conformance.samples.sample import Operator, Sample


@dataclass(frozen=True)
class Window:
    """Its sizes differ from one dimension to the next, so that a mix-up shows."""

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    def last(self, dims: int) -> Window:
        return Window(*(sizes[-dims:] for sizes in vars(self).values()))


USUAL = Window((2, 2, 3), (1, 1, 2), (1, 0, 1), (1, 2, 1))
PLAIN = Window((3, 3, 3), (1, 1, 1), (1, 1, 1), (1, 1, 1))
TILED = Window((2, 2, 2), (2, 2, 2), (0, 0, 0), (1, 1, 1))
POINT = Window((1, 1, 1), (1, 1, 1), (0, 0, 0), (1, 1, 1))


def dims_of(op: Operator) -> int:
    return int(op.name[-2])


def drawn(data: InputGenerator, dims: int, width: int) -> Window:
    """A window that fits the width, and at least 5 in the other dimensions."""
    kernel = data.rng.integers(1, 4, dims)
    kernel[-1] = min(data.choice((1, 2, 3, 4, 5, 7)), width)
    dilation = data.rng.integers(1, 3, dims)
    dilation[-1] = dilation[-1] if width > 13 else 1
    padding = data.rng.integers(0, kernel // 2 + 1)
    return Window(
        *(tuple(map(int, a)) for a in (kernel, data.rng.integers(1, 4, dims), padding, dilation))
    )


def windows(op: Operator, data: InputGenerator, width: int) -> Iterator[Window]:
    """Compiled, the same at every size. Eagerly, a seeded draw first."""
    dims = dims_of(op)
    if data.eager:
        yield from (drawn(data, dims, width) for _ in range(2))
    yield from (USUAL.last(dims), PLAIN.last(dims))
    if data.eager:
        yield TILED.last(dims)


def image(op: Operator, width: int) -> Shape:
    return (5, 6, width)[-dims_of(op) :]


def convolution(
    op: Operator,
    data: InputGenerator,
    window: Window,
    shape: Shape,
    channels: tuple[int, int],
    groups: int = 1,
    batch: int = 2,
) -> Sample:
    fill, (inner, outer) = signs(data), channels
    options = {"stride": window.stride, "padding": window.padding, "dilation": window.dilation}
    weight = (outer, inner // groups)
    if "transpose" in op.name:
        weight = (inner, outer // groups)
        options["output_padding"] = tuple(step - 1 for step in window.stride)
    operands = fill(batch, inner, *shape), fill(*weight, *window.kernel), data.whole(-9, 9, outer)
    return op(*operands, groups=groups, **options)


def convolutions(op: Operator, data: InputGenerator, n: int) -> Samples:
    """The size as the width, and then as the channels, the groups and the batch."""
    for window in windows(op, data, n):
        groups = data.choice((1, 2, 4)) if data.eager else 2
        yield convolution(op, data, window, image(op, n), (4, 8), groups)
    if n <= (257 if data.dtype is FLOAT32 else 67) // dims_of(op):
        plain, small = PLAIN.last(dims_of(op)), image(op, 7)
        yield convolution(op, data, drawn(data, dims_of(op), 7), small, (n, 3))
        yield convolution(op, data, plain, small, (3, n))
        yield convolution(op, data, POINT.last(dims_of(op)), small, (n, n + 2))
        yield convolution(op, data, plain, small, (n, n), groups=n)
        yield convolution(op, data, plain, small, (1, 2), batch=n)
    if "transpose" not in op.name and n <= 67:
        x, weight = signs(data)(1, 2, *image(op, n)), signs(data)(3, 2, *(2, 3, 4)[-dims_of(op) :])
        yield op(x, weight, padding="same")


def negative(data: InputGenerator, *shape: int) -> Operand:
    """No two neighbours tie, and a stray 0 from the padding beats them all."""
    steps = [np.arange(n) * step for n, step in zip(shape[::-1], (17, 29, 43, 5, 3), strict=False)]
    sizes = (sum(np.ix_(*steps[::-1])) + data.rng.integers(127)) % 127 + 1
    return data.tensor(-sizes if data.dtype.limits[0] < 0 else sizes, shape)


def max_pools(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = negative(data, 2, 3, *image(op, n))
    for number, window in enumerate(windows(op, data, n)):
        options = {"ceil_mode": number % 2 == 0, "return_indices": number != 1}
        yield op(x, window.kernel, window.stride, window.padding, window.dilation, **options)
    if n <= 257:
        yield op(negative(data, 1, n, *image(op, 7)), 3, 2, 1)


def average_pools(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = data.whole(1, 9, 2, 3, *image(op, n))
    for number, window in enumerate(windows(op, data, n)):
        options = {"ceil_mode": number % 2 == 0, "count_include_pad": number in (1, 2)}
        yield op(x, window.kernel, window.stride, window.padding, **options)
    if dims_of(op) > 1:
        yield op(x, 2, divisor_override=3)
    yield op(x, (*x.shape[2:-1], min(n, 257)))
    if n <= 257:
        yield op(data.whole(1, 9, 1, n, *image(op, 7)), 3, 2, 1)


def adaptive_pools(op: Operator, data: InputGenerator, n: int) -> Samples:
    is_max = "max" in op.name
    shape = (2, 3, *image(op, n))
    x = negative(data, *shape) if is_max else data.whole(1, 9, *shape).put((..., -1), 99)
    widths = (7, 1, n + 2) if n < 120 or not is_max else (n // 9, n + 2)  # too narrow for ties
    # With symbolic sizes the windows are even at the first length, and uneven later.
    sizes = [(2, 4, width) for width in widths] if data.eager else [(2, 4, 7)]
    for size in [(1, 3, 8)] if data.mode is Mode.DYNAMIC else sizes:
        yield op(x, size[-dims_of(op) :], **{"return_indices": True} if is_max else {})
    if not is_max:
        yield op(x, 1)


def paddings(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = data.random(2, 3, 5, n)
    yield op(x, (3, -1, -2, 1), value=7)
    for mode in ("reflect", "replicate", "circular") if data.dtype is not BOOL else ():
        yield op(x, (2, 1, 0, 3), mode=mode)
        yield op(data.random(2, 2, 3, 4, n), (1, 2, 3, 0, 2, 1), mode=mode)
        yield op(data.random(2, 3, n), (1, 2), mode=mode)
    yield op(x, (0, 0))


def patches(op: Operator, data: InputGenerator, n: int) -> Samples:
    for window in (drawn(data, 2, n), USUAL.last(2)):
        yield op(
            data.random(2, 3, 6, n), window.kernel, window.dilation, window.padding, window.stride
        )


def resizings(op: Operator, data: InputGenerator, n: int) -> Samples:
    """By powers of two, so that each source position is exact in any float type."""
    x = data.whole(1, 99, 1, 3, 6, n)
    yield op(x, scale_factor=(2.0, 0.5), mode="nearest")
    if data.dtype.is_float:
        yield op(x, scale_factor=(0.5, 2.0), mode="bilinear")
        yield op(x, size=(11, 2 * n - 1), mode="bilinear", align_corners=True)
        yield op(x, scale_factor=2.0, mode="bicubic")
        yield op(x, scale_factor=(0.5, 4.0), mode="nearest-exact")
        yield op(data.whole(1, 99, 2, 3, n), scale_factor=4.0, mode="linear")
        yield op(data.whole(1, 99, 1, 2, 3, 2, n), scale_factor=(2.0, 1.0, 2.0), mode="trilinear")


def long_shapes(dims: int) -> Iterator[Shape]:
    """A batch, its channels and an image: each axis long in turn, and then large frames."""
    small = (1, 1, *[2] * dims)
    for axis in range(len(small)):
        yield (*small[:axis], BEYOND_A_GRID, *small[axis + 1 :])
    if dims > 1:
        yield (*small[:-2], 259, 257)


def long_windows(op: Operator, data: InputGenerator) -> Samples:
    window = replace(TILED, stride=POINT.stride).last(dims_of(op))
    for batch, channels, *shape in long_shapes(dims_of(op)):
        if "conv" in op.name:
            for pair in dict.fromkeys([(channels, 1), (1, channels)]):
                yield convolution(op, data, window, tuple(shape), pair, batch=batch)
        else:
            # So few that the product of the two widths fits 32 bits.
            outputs = tuple(min(n // 2, 16_001) for n in shape)
            yield op(
                negative(data, batch, channels, *shape), outputs if "adaptive" in op.name else 2
            )


def long_images(op: Operator, data: InputGenerator) -> Samples:
    for dims, linear in enumerate(("linear", "bilinear", "trilinear"), start=1):
        for shape in long_shapes(dims):
            x = data.whole(1, 99, *shape)
            if "pad" in op.name:
                sides = (1, 0, 0, 1, 1, 0)[: 2 * dims]
                yield from (
                    op(x, sides, mode=mode) for mode in ("constant", "reflect", "replicate")
                )
            else:
                factors = (*[1.0] * (dims - 1), 2.0)
                yield from (op(x, scale_factor=factors, mode=mode) for mode in ("nearest", linear))


def _rows(name: str, build: size_sweep.Builder, bound: tolerances.Bound) -> list[Sized]:
    """For one, two and three dimensions."""
    pooled = canonical.pooled_1d, canonical.pooled_2d, canonical.pooled_3d
    return [
        Sized(
            operator(
                f"{F}{name}{dims}d",
                bound=bound,
                canonical_form=pooled[dims - 1] if "max" in name else None,
            ),
            build,
            grad_inputs=(0, 1, 2),
            gradient_bound=tolerances.normwise if bound is tolerances.exact else bound,
            swept=int(dims == 1 or (dims == 2 and "transpose" not in name)),
            traced=int(dims == 2),
            linear=int("pool" in name),
            integers=["int64"],
            one_step=True,
            local=(np.nan, np.inf) if "avg" in name else (),
            long=long_windows,
            wide="max_pool" in name and dims < 3,
            least=3,
            most=(70_001, 12_007 if "max" in name else 1543, 129)[dims - 1],
        )
        for dims in (1, 2, 3)
    ]


CONVOLUTIONS = [
    *_rows("conv", convolutions, tolerances.nearest_whole),
    *_rows("conv_transpose", convolutions, tolerances.nearest_whole),
]
MAX_POOLS = [
    *_rows("max_pool", max_pools, tolerances.exact),
    *_rows("adaptive_max_pool", adaptive_pools, tolerances.exact),
]
size_sweep.register(
    "windows",
    [
        *CONVOLUTIONS,
        *MAX_POOLS,
        *_rows("avg_pool", average_pools, tolerances.normwise),
        *_rows("adaptive_avg_pool", adaptive_pools, tolerances.normwise),
        Sized(
            operator(f"{F}pad", bound=tolerances.exact),
            paddings,
            (0,),
            least=3,
            most=4099,
            picks=True,
            long=long_images,
        ),
        Sized(
            operator(f"{F}unfold", bound=tolerances.exact),
            patches,
            (0,),
            traced=0,
            least=3,
            most=4099,
        ),
        Sized(operator(f"{F}interpolate"), resizings, (0,), least=2, most=4099, long=long_images),
    ],
)


@check(*(row.op for row in CONVOLUTIONS), dtypes=FLOATS, modes=EAGER)
def precision(op: Operator, data: InputGenerator) -> Samples:
    """Operands keep all their digits, and long sums have a full accumulator."""
    for channels in (3, 64):
        sample = convolution(op, data, PLAIN.last(dims_of(op)), image(op, 9), (channels, 16))
        inexact = sample.substituted(lambda x: data.random(*x.shape))
        yield by_oracle(op)(*inexact.args, **inexact.kwargs)


@check(
    *(row.op for row in MAX_POOLS),
    dtypes=FLOATS,
    modes=EAGER,
    basis="PyTorch's rule that NaN propagates",
)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """A NaN wins its windows wherever it stands, and a window of -inf gives -inf."""
    for n in (9, 67):
        for sample in (adaptive_pools if "adaptive" in op.name else max_pools)(op, data, n):
            x, *rest = sample.args
            for special in (np.nan, -np.nan, np.inf):
                yield op(x.put(data.rng.random(x.shape) < 0.05, special), *rest, **sample.kwargs)
            yield op(x.put(0, -np.inf), *rest, **sample.kwargs | {"return_indices": False})


def pool_of_pairs(x: torch.Tensor) -> torch.Tensor:
    pool = getattr(torch.nn.functional, f"max_pool{x.dim() - 2}d")
    return pool(torch.stack([x, x], -1).flatten(-2), 2)


@check(
    *(row.op for row in MAX_POOLS if "adaptive" not in row.op.name),
    dtypes=FLOATS,
    modes=EAGER,
    backward=True,
)
def tied_gradients(op: Operator, data: InputGenerator) -> Samples:
    """Equal maxima in a window get its gradient once between them."""
    doubling = replace(op, function=pool_of_pairs, canonical_form=None)
    for n in (9, 67):
        yield gradient(doubling(negative(data, 2, 3, *image(op, n))), data, bound=tolerances.exact)
