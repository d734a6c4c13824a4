"""Checks of softmax, the losses built on it, and the normalisation layers."""

from __future__ import annotations

import numpy as np

from conformance.checks.core import welford
from conformance.checks.kinds.samples import EAGER, Samples, check
from conformance.checks.templates import dimwise, size_sweep
from conformance.checks.templates.dimwise import Compiles, Dimwise
from conformance.checks.templates.size_sweep import (
    Gradients,
    Sizes,
    SizeSweep,
    SpecialValues,
)
from conformance.numerics.dtypes import FLOAT16, FLOAT32, FLOAT64, FLOATS, Array
from conformance.numerics.operand import Operand
from conformance.numerics.references import rows
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.lengths import BEYOND_A_GRID
from conformance.samples.patterns import peaks, raised_spikes
from conformance.samples.sample import Operator


def troughs(data: InputGenerator, count: int, n: int) -> Array:
    return -peaks(data, count, n)


dimwise.register(
    "softmax",
    [
        Dimwise(operator("softmax", rows.softmax, dtypes=FLOATS), peaks, takes_dtype_argument=True),
        Dimwise(
            operator("log_softmax", rows.log_softmax, dtypes=FLOATS),
            peaks,
            takes_dtype_argument=True,
        ),
        Dimwise(
            operator(f"{FUNCTIONAL}softmin", rows.softmin, dtypes=FLOATS),
            troughs,
            compiles=Compiles.NOTHING,
        ),
    ],
)


def classes(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield losses over n classes, and then over n examples. Each has an ignore_index."""
    targets = data.indices([-7, n - 1, 0, n // 2])
    x, weight = data.tensor(peaks(data, 4, n), (4, n)), data.uniform(0.5, 2, n)
    smoothing = {"label_smoothing": 0.25} if op.name == f"{FUNCTIONAL}cross_entropy" else {}
    yield op(x, targets, weight, ignore_index=-7, reduction="none")
    yield op(x, targets, weight, ignore_index=-7, **smoothing)
    if smoothing:  # cross_entropy also takes a probability for each class as its target
        yield op(x, data.tensor(np.exp(peaks(data, 4, n) + 14.0)), weight, **smoothing)
    if n < 5000:
        many = data.indices(data.rng.integers(0, 5, n), (n,)).put(-1, 4)
        for reduction in ("mean", "sum"):
            yield op(
                data.random(n, 5),
                many,
                data.uniform(0.5, 2, 5),
                ignore_index=2,
                reduction=reduction,
            )
        pixels = data.indices(data.rng.integers(0, 5, (2, 3, n))).put((..., -1), 4)
        yield op(data.random(2, 5, 3, n), pixels, data.uniform(0.5, 2, 5), ignore_index=2)


def many_examples(op: Operator, data: InputGenerator) -> Samples:
    for shape in ((BEYOND_A_GRID,), (BEYOND_A_GRID, 1, 2)):
        x = data.random(shape[0], 3, *shape[1:])
        yield op(x, data.indices(data.rng.integers(0, 3, shape)), reduction="none")


def many_rows(op: Operator, data: InputGenerator) -> Samples:
    """Yield a sample with a very large batch, and one with very many channels."""
    for shape in ((BEYOND_A_GRID, 2, 4), (2, BEYOND_A_GRID - 1, 4)):
        x = data.random(*shape) + np.array([-6, 6, 2, -2])
        more = {welford.BATCH_NORM: (None, None, None, None, True), welford.GROUP_NORM: (2,)}
        yield op(x, *more.get(op, ()))


def instances(op: Operator, data: InputGenerator, n: int) -> Samples:
    x = data.tensor(raised_spikes(data.rng, 6, n), (2, 3, n))
    yield op(x, weight=data.nonzero(3), bias=data.random(3), eps=0.375)
    yield op(data.random(2, 3, n) + 8)
    if data.dtype is not FLOAT16:
        yield op(x * 2.0**-12, eps=2.0**-23)


def neighbourhoods(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(data.random(2, 7, n), 4, alpha=0.5, beta=0.6, k=1.5)
    yield op(data.random(2, n, 3), 3, alpha=0.5, beta=0.6, k=1.5)


def _two_spiky_tensors(data: InputGenerator, n: int) -> list[Operand]:
    return [data.tensor(raised_spikes(data.rng, 3, n), (3, n)) for _ in range(2)]


def angles(op: Operator, data: InputGenerator, n: int) -> Samples:
    x, y = _two_spiky_tensors(data, n)
    yield op(x, y + 1, dim=1)
    yield op(x * 2.0**-10, (y + 1) * 2.0**-10, dim=1)
    yield op(x.transpose(), (y + 1).transpose(), dim=0, eps=30.0)


def distances(op: Operator, data: InputGenerator, n: int) -> Samples:
    x, y = _two_spiky_tensors(data, n)
    yield from (op(x, y * -0.5, p=p, eps=0.25) for p in (2.0, 3.0, 1.0))


def layers(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples of a normalisation layer, with and without its optional arguments."""
    sample = welford.with_parameters(op, data, n)
    if op is welford.BATCH_NORM:
        yield op(sample.args[0], None, None, **sample.kwargs)
        yield op(data.random(n + 2, 6), None, None, **sample.kwargs)
    else:
        yield sample
        yield sample.changing(weight=None, **({} if op is welford.RMS_NORM else {"bias": None}))
    if data.dtype is not FLOAT16 and n <= 129:  # tiny inputs, with an eps far below the default
        x, small = sample.args[0] * 2.0**-13, {"eps": 2.0**-27}
        if op is welford.BATCH_NORM:
            running = sample.args[1] * 2.0**-13, sample.args[2] * 2.0**-26
            yield op(x, *running, **sample.kwargs | small | {"training": False})
        else:
            yield op(x, *sample.args[1:], **sample.kwargs | small)
    if op in (welford.LAYER_NORM, welford.RMS_NORM):  # the weight's gradient sums over n rows
        yield op(data.random(n, 12), weight=data.nonzero(12))


def unit_rows(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield from (op(data.nonzero(3, n), p=p, dim=1) for p in (2.0, 3.0))
    yield op(data.nonzero(n, 3), dim=0, eps=4.0 * np.sqrt(n).item())


size_sweep.register(
    "softmax",
    [
        *(
            SizeSweep(
                operator(f"{FUNCTIONAL}{name}"),
                classes,
                gradients=Gradients(of_operands=[0]),
                special_values=SpecialValues(non_finite=(np.nan, -np.inf)),
                expanded_operands=False,
                build_long_axes=many_examples,
            )
            for name in ("cross_entropy", "nll_loss")
        ),
        SizeSweep(
            operator(f"{FUNCTIONAL}instance_norm"),
            instances,
            sizes=Sizes(smallest=3),
            gradients=Gradients(of_operands=(0, 1, 2), nonzero_mean_grad_output=True),
            special_values=SpecialValues(non_finite=[np.nan]),
            build_long_axes=many_rows,
        ),
        SizeSweep(
            operator(f"{FUNCTIONAL}local_response_norm"),
            neighbourhoods,
            sizes=Sizes(largest=4099, samples_per_ordinary_size=0),
            gradients=Gradients(of_operands=(0, 1, 2)),
        ),
        SizeSweep(
            operator(f"{FUNCTIONAL}cosine_similarity"),
            angles,
            sizes=Sizes(largest=4099),
            gradients=Gradients(of_operands=(0, 1, 2)),
        ),
        SizeSweep(
            operator(f"{FUNCTIONAL}pairwise_distance"),
            distances,
            sizes=Sizes(largest=1025, samples_per_ordinary_size=0),
            gradients=Gradients(of_operands=(0, 1, 2)),
        ),
        SizeSweep(
            operator(f"{FUNCTIONAL}normalize"),
            unit_rows,
            sizes=Sizes(largest=1025),
            gradients=Gradients(of_operands=(0, 1, 2)),
            forward_is_in_core=True,
        ),
        *(
            SizeSweep(
                op,
                layers,
                sizes=Sizes(smallest=3, largest_in_every_dtype=True),
                gradients=Gradients(of_operands=(0, 1, 2), nonzero_mean_grad_output=True),
                build_long_axes=many_rows,
                forward_is_in_core=True,
            )
            for op in welford.LAYERS
        ),
    ],
)


@check(*welford.LAYERS, dtypes=(FLOAT32, FLOAT64), modes=EAGER)
def small_eps(op: Operator, data: InputGenerator) -> Samples:
    """An eps far below the default is used as given, not raised to a library's minimum."""
    return (sample for sample in layers(op, data, 67) if sample.kwargs.get("eps", 1) < 1e-6)
