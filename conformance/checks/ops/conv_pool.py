"""Checks of convolution, pooling and unfold: the family `windows`, with `pad_resize`'s rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.ops.pad_resize import INTERPOLATE, PAD, long_shapes
from conformance.checks.ops.products import signs
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import (
    NOT_COMPILED,
    Compilation,
    Gradients,
    Sizes,
    SizeSweep,
    SpecialValues,
)
from conformance.model import Mode
from conformance.numerics import tolerances
from conformance.numerics.dtypes import FLOAT32, FLOATS
from conformance.numerics.layouts import Shape
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo import canonical
from conformance.opinfo.database import operator
from conformance.opinfo.oracle import by_oracle, gradient
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import Operator, Sample


def _in_1d_2d_3d(stem: str) -> tuple[str, ...]:
    return tuple(f"{FUNCTIONAL}{stem}{dims}d" for dims in (1, 2, 3))


CONV = _in_1d_2d_3d("conv")
CONV_TRANSPOSE = _in_1d_2d_3d("conv_transpose")
MAX_POOL = _in_1d_2d_3d("max_pool")
AVG_POOL = _in_1d_2d_3d("avg_pool")
ADAPTIVE_MAX_POOL = _in_1d_2d_3d("adaptive_max_pool")
ADAPTIVE_AVG_POOL = _in_1d_2d_3d("adaptive_avg_pool")
_SPATIAL_DIMS = {
    name: dims
    for names in (CONV, CONV_TRANSPOSE, MAX_POOL, AVG_POOL, ADAPTIVE_MAX_POOL, ADAPTIVE_AVG_POOL)
    for dims, name in enumerate(names, start=1)
}


@dataclass(frozen=True)
class Window:
    """Holds the geometry of a sliding window, with an entry for each spatial dimension."""

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    def last(self, dims: int) -> Window:
        """Return the window for the last `dims` dimensions."""
        return Window(*(sizes[-dims:] for sizes in vars(self).values()))


# The sizes in this one differ between dimensions, so that a mix-up of dimensions shows.
USUAL = Window((2, 2, 3), (1, 1, 2), (1, 0, 1), (1, 2, 1))
PLAIN = Window((3, 3, 3), (1, 1, 1), (1, 1, 1), (1, 1, 1))
TILED = Window((2, 2, 2), (2, 2, 2), (0, 0, 0), (1, 1, 1))
POINT = Window((1, 1, 1), (1, 1, 1), (0, 0, 0), (1, 1, 1))


def dims_of(op: Operator) -> int:
    return _SPATIAL_DIMS[op.name]


def random_window(data: InputGenerator, dims: int, width: int) -> Window:
    """Draw a window that fits an image of that width, whose other sides are at least 5."""
    kernel = data.rng.integers(1, 4, dims)
    kernel[-1] = min(data.choice((1, 2, 3, 4, 5, 7)), width)
    dilation = data.rng.integers(1, 3, dims)
    dilation[-1] = dilation[-1] if width > 13 else 1
    padding = data.rng.integers(0, kernel // 2 + 1)
    return Window(
        *(tuple(map(int, a)) for a in (kernel, data.rng.integers(1, 4, dims), padding, dilation))
    )


def windows(op: Operator, data: InputGenerator, width: int) -> Iterator[Window]:
    """Yield the windows to try: random ones only in eager mode, where they cost no kernel."""
    dims = dims_of(op)
    if data.eager:
        yield from (random_window(data, dims, width) for _ in range(2))
    yield from (USUAL.last(dims), PLAIN.last(dims))
    if data.eager:
        yield TILED.last(dims)


def image(op: Operator, width: int) -> Shape:
    """Return the spatial shape of an input of that width."""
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
    """Return a sample on small whole numbers. `channels` is (input channels, output channels)."""
    fill, (inner, outer) = signs(data), channels
    options = {"stride": window.stride, "padding": window.padding, "dilation": window.dilation}
    weight = (outer, inner // groups)
    if op.name in CONV_TRANSPOSE:
        weight = (inner, outer // groups)
        options["output_padding"] = tuple(step - 1 for step in window.stride)
    operands = fill(batch, inner, *shape), fill(*weight, *window.kernel), data.whole(-9, 9, outer)
    return op(*operands, groups=groups, **options)


def convolutions(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples with n as the width, and then as the channels, the groups and the batch."""
    for window in windows(op, data, n):
        groups = data.choice((1, 2, 4)) if data.eager else 2
        yield convolution(op, data, window, image(op, n), (4, 8), groups)
    if n <= (257 if data.dtype is FLOAT32 else 67) // dims_of(op):
        plain, small = PLAIN.last(dims_of(op)), image(op, 7)
        yield convolution(op, data, random_window(data, dims_of(op), 7), small, (n, 3))
        yield convolution(op, data, plain, small, (3, n))
        yield convolution(op, data, POINT.last(dims_of(op)), small, (n, n + 2))
        yield convolution(op, data, plain, small, (n, n), groups=n)
        yield convolution(op, data, plain, small, (1, 2), batch=n)
    if op.name in CONV and n <= 67:
        x, weight = signs(data)(1, 2, *image(op, n)), signs(data)(3, 2, *(2, 3, 4)[-dims_of(op) :])
        yield op(x, weight, padding="same")


def negative(data: InputGenerator, *shape: int) -> Operand:
    """Return negative values, so that a stray 0 from the padding wins any maximum.

    No two neighbours are equal. An unsigned dtype gets positive values.
    """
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
    is_max = op.name in ADAPTIVE_MAX_POOL
    shape = (2, 3, *image(op, n))
    x = negative(data, *shape) if is_max else data.whole(1, 9, *shape).put((..., -1), 99)
    # The values of `negative` repeat every 127 elements, so a maximum's window must be narrower.
    widths = (7, 1, n + 2) if n < 120 or not is_max else (n // 9, n + 2)
    # In dynamic mode the output width of 8 divides the first lengths, and not the later ones.
    sizes = [(2, 4, width) for width in widths] if data.eager else [(2, 4, 7)]
    for size in [(1, 3, 8)] if data.mode is Mode.DYNAMIC else sizes:
        yield op(x, size[-dims_of(op) :], **{"return_indices": True} if is_max else {})
    if not is_max:
        yield op(x, 1)


def patches(op: Operator, data: InputGenerator, n: int) -> Samples:
    for window in (random_window(data, 2, n), USUAL.last(2)):
        yield op(
            data.random(2, 3, 6, n), window.kernel, window.dilation, window.padding, window.stride
        )


def long_convolutions(op: Operator, data: InputGenerator) -> Samples:
    window = replace(TILED, stride=POINT.stride).last(dims_of(op))
    for batch, channels, *shape in long_shapes(dims_of(op)):
        for pair in dict.fromkeys([(channels, 1), (1, channels)]):
            yield convolution(op, data, window, tuple(shape), pair, batch=batch)


def long_pools(op: Operator, data: InputGenerator) -> Samples:
    for shape in long_shapes(dims_of(op)):
        yield op(negative(data, *shape), 2)


def long_adaptive_pools(op: Operator, data: InputGenerator) -> Samples:
    for shape in long_shapes(dims_of(op)):
        # Capped, so that the input's width times the output's fits in 32 bits.
        output_size = tuple(min(n // 2, 16_001) for n in shape[2:])
        yield op(negative(data, *shape), output_size)


def _row(
    name: str,
    build: size_sweep.Builder,
    build_long_axes: Callable[[Operator, InputGenerator], Samples],
    bound: tolerances.Bound,
) -> SizeSweep:
    """Return the row of a convolution or a pool. More spatial dimensions get smaller sizes."""
    dims = _SPATIAL_DIMS[name]
    is_max = name in MAX_POOL + ADAPTIVE_MAX_POOL
    is_average = name in AVG_POOL + ADAPTIVE_AVG_POOL
    is_cheap = dims == 1 or (dims == 2 and name not in CONV_TRANSPOSE)
    pooled = {1: canonical.pooled_1d, 2: canonical.pooled_2d, 3: canonical.pooled_3d}
    return SizeSweep(
        operator(name, bound=bound, canonical_form=pooled[dims] if is_max else None),
        build,
        sizes=Sizes(
            smallest=3,
            largest={1: 70_001, 2: 12_007 if is_max else 1543, 3: 129}[dims],
            largest_in_every_dtype=is_max and dims < 3,
            samples_per_ordinary_size=1 if is_cheap else 0,
        ),
        gradients=Gradients(
            of_operands=(0, 1, 2),
            bound=tolerances.normwise if bound is tolerances.exact else bound,
            subnormal_grad_output=True,
        ),
        compilation=Compilation(integer_dtypes=["int64"]) if dims == 2 else NOT_COMPILED,
        special_values=SpecialValues(
            non_finite=(np.nan, np.inf) if is_average else (),
            subnormal_operands=1 if is_max or is_average else 0,
        ),
        build_long_axes=build_long_axes,
    )


CONVOLUTIONS = [
    _row(name, convolutions, long_convolutions, tolerances.nearest_whole)
    for name in CONV + CONV_TRANSPOSE
]
MAX_POOLS = [
    *(_row(name, max_pools, long_pools, tolerances.exact) for name in MAX_POOL),
    *(
        _row(name, adaptive_pools, long_adaptive_pools, tolerances.exact)
        for name in ADAPTIVE_MAX_POOL
    ),
]
size_sweep.register(
    "windows",
    [
        *CONVOLUTIONS,
        *MAX_POOLS,
        *(_row(name, average_pools, long_pools, tolerances.normwise) for name in AVG_POOL),
        *(
            _row(name, adaptive_pools, long_adaptive_pools, tolerances.normwise)
            for name in ADAPTIVE_AVG_POOL
        ),
        PAD,
        SizeSweep(
            operator(f"{FUNCTIONAL}unfold", bound=tolerances.exact),
            patches,
            sizes=Sizes(smallest=3, largest=4099),
            gradients=Gradients(of_operands=[0]),
            compilation=NOT_COMPILED,
        ),
        INTERPOLATE,
    ],
)


@check(*(row.op for row in CONVOLUTIONS), dtypes=FLOATS, modes=EAGER)
def precision(op: Operator, data: InputGenerator) -> Samples:
    """Operands are not rounded to fewer digits, and long sums use a full-precision accumulator."""
    for channels in (3, 64):
        sample = convolution(op, data, PLAIN.last(dims_of(op)), image(op, 9), (channels, 16))
        inexact = sample.substituted(lambda x: data.random(*x.shape))
        yield by_oracle(op)(*inexact.args, **inexact.kwargs)


@check(
    *(row.op for row in MAX_POOLS),
    dtypes=FLOATS,
    modes=EAGER,
    basis="what PyTorch computes on the CPU, where NaN propagates",
)
def special_values(op: Operator, data: InputGenerator) -> Samples:
    """A NaN is the maximum of every window that holds it, and a window of -inf gives -inf."""
    build = adaptive_pools if op.name in ADAPTIVE_MAX_POOL else max_pools
    for n in (9, 67):
        for sample in build(op, data, n):
            x, *rest = sample.args
            for special in (np.nan, -np.nan, np.inf):
                yield op(x.put(data.rng.random(x.shape) < 0.05, special), *rest, **sample.kwargs)
            yield op(x.put(0, -np.inf), *rest, **sample.kwargs | {"return_indices": False})


def pool_of_pairs(x: torch.Tensor) -> torch.Tensor:
    """Max-pool x with each element doubled, so that every window has a tie."""
    pool = getattr(torch.nn.functional, f"max_pool{x.dim() - 2}d")
    return pool(torch.stack([x, x], -1).flatten(-2), 2)


@check(
    *(row.op for row in MAX_POOLS if row.op.name in MAX_POOL),
    dtypes=FLOATS,
    modes=EAGER,
    backward=True,
)
def tied_gradients(op: Operator, data: InputGenerator) -> Samples:
    """Equal maxima in a window together receive its gradient exactly once."""
    doubling = replace(op, function=pool_of_pairs, canonical_form=None)
    for n in (9, 67):
        yield gradient(doubling(negative(data, 2, 3, *image(op, n))), data, bound=tolerances.exact)
