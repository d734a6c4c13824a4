"""Holds the rows for `pad` and `interpolate`, which `conv_pool` adds to the family `windows`."""

from __future__ import annotations

from collections.abc import Iterator

from conformance.checks.kinds.samples import Samples
from conformance.checks.templates.size_sweep import Gradients, Sizes, SizeSweep
from conformance.numerics import tolerances
from conformance.numerics.dtypes import BOOL
from conformance.numerics.layouts import Shape
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BEYOND_A_GRID
from conformance.samples.sample import Operator


def long_shapes(dims: int) -> Iterator[Shape]:
    """Yield (batch, channels, *image) shapes with each axis very long in turn, then a big image."""
    small = (1, 1, *[2] * dims)
    for axis in range(len(small)):
        yield (*small[:axis], BEYOND_A_GRID, *small[axis + 1 :])
    if dims > 1:
        yield (*small[:-2], 259, 257)


def paddings(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = data.random(2, 3, 5, n)
    yield op(x, (3, -1, -2, 1), value=7)
    if data.dtype is not BOOL:
        for mode in ("reflect", "replicate", "circular"):
            yield op(x, (2, 1, 0, 3), mode=mode)
            yield op(data.random(2, 2, 3, 4, n), (1, 2, 3, 0, 2, 1), mode=mode)
            yield op(data.random(2, 3, n), (1, 2), mode=mode)
    yield op(x, (0, 0))


def long_paddings(op: Operator, data: InputGenerator) -> Samples:
    for dims in (1, 2, 3):
        sides = (1, 0, 0, 1, 1, 0)[: 2 * dims]
        for shape in long_shapes(dims):
            x = data.whole(1, 99, *shape)
            yield from (op(x, sides, mode=mode) for mode in ("constant", "reflect", "replicate"))


def interpolations(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield resizings by powers of two, whose source positions are exact in any float dtype."""
    x = data.whole(1, 99, 1, 3, 6, n)
    yield op(x, scale_factor=(2.0, 0.5), mode="nearest")
    if data.dtype.is_float:
        yield op(x, scale_factor=(0.5, 2.0), mode="bilinear")
        yield op(x, size=(11, 2 * n - 1), mode="bilinear", align_corners=True)
        yield op(x, scale_factor=2.0, mode="bicubic")
        yield op(x, scale_factor=(0.5, 4.0), mode="nearest-exact")
        yield op(data.whole(1, 99, 2, 3, n), scale_factor=4.0, mode="linear")
        yield op(data.whole(1, 99, 1, 2, 3, 2, n), scale_factor=(2.0, 1.0, 2.0), mode="trilinear")


def long_interpolations(op: Operator, data: InputGenerator) -> Samples:
    for dims, linear in enumerate(("linear", "bilinear", "trilinear"), start=1):
        factors = (*[1.0] * (dims - 1), 2.0)
        for shape in long_shapes(dims):
            x = data.whole(1, 99, *shape)
            yield from (op(x, scale_factor=factors, mode=mode) for mode in ("nearest", linear))


PAD = SizeSweep(
    operator(f"{FUNCTIONAL}pad", bound=tolerances.exact),
    paddings,
    sizes=Sizes(smallest=3, largest=4099),
    gradients=Gradients(of_operands=[0], infinite_grad_output=True),
    build_long_axes=long_paddings,
)
INTERPOLATE = SizeSweep(
    operator(f"{FUNCTIONAL}interpolate"),
    interpolations,
    sizes=Sizes(smallest=2, largest=4099),
    gradients=Gradients(of_operands=[0]),
    build_long_axes=long_interpolations,
)
