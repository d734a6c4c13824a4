"""Size sweeps of FFTs, linear algebra, distances, losses and arange: the family `sundry`."""

from __future__ import annotations

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import (
    NOT_COMPILED,
    Gradients,
    Sizes,
    SizeSweep,
)
from conformance.numerics import tolerances
from conformance.numerics.dtypes import COMPLEXES, FLOAT32, FLOAT64, FLOATS, INT64
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import FUNCTIONAL
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import DEVICE, Operator

WIDE = (FLOAT32, FLOAT64, *COMPLEXES)  # these operators take no 16-bit floats


def transforms(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(data.random(2, n))
    yield op(data.random(n, 3), n=n + 3, dim=0, norm="ortho")


def _matrix(data: InputGenerator, n: int) -> Operand:
    """Return a positive definite, well-conditioned matrix, whose determinant is about 16**n."""
    noise = data.random(n, n).values
    return data.tensor((noise + noise.conj().T) / np.sqrt(n) + 16 * np.eye(n))


def matrices(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(_matrix(data, n))


def systems(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(_matrix(data, n), data.random(n, 3))


def triangular_systems(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield systems with a full matrix, of which the solver may read only one triangle."""
    matrix = _matrix(data, n)
    yield op(matrix, data.random(n, 3), upper=True)
    yield op(matrix, data.random(3, n), upper=False, left=False)
    yield op(matrix * 0.125, data.random(n, 3), upper=False, unitriangular=True)


def _distant_points(data: InputGenerator, n: int) -> tuple[Operand, Operand]:
    """Return two sets of points so far from the origin that x*x - 2*x*y + y*y would cancel."""
    return data.whole(-9, 9, n, 5) + 4096, data.whole(-9, 9, 7, 5) + 4096.5


def distances_between_sets(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(*_distant_points(data, n), compute_mode="donot_use_mm_for_euclid_dist")
    yield from (op(data.random(3, n), data.random(4, n), p=p) for p in (1.0, 3.0, np.inf))


def distances_within_a_set(op: Operator, data: InputGenerator, n: int) -> Samples:
    x, _ = _distant_points(data, n)
    yield from (op(x, p=p) for p in (2.0, 1.0, 3.0, np.inf))


def losses(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Yield samples whose last element carries much of the loss, so that a dropped tail shows."""
    x, target = data.uniform(0.2, 0.8, n).put(-1, 2.0**-7), data.uniform(0, 0.8, n).put(-1, 1)
    yield from (op(x, target, reduction=way) for way in ("mean", "none"))
    yield op(x * 2.0 ** (data.dtype.min_exponent // 2), target, reduction="none")


def ranges(op: Operator, data: InputGenerator, n: int) -> Samples:
    start = 2**40 + 1 if data.dtype in (INT64, FLOAT64) else -7
    yield op(start, start + 3 * n, 3, dtype=data.dtype, device=DEVICE)


LOSSES = (
    "mse_loss",
    "l1_loss",
    "smooth_l1_loss",
    "binary_cross_entropy_with_logits",
    "binary_cross_entropy",
)
LINEAR_ALGEBRA = {
    "cholesky": matrices,
    "inv": matrices,
    "solve": systems,
    "solve_triangular": triangular_systems,
    "slogdet": matrices,
}
size_sweep.register(
    "sundry",
    [
        *(
            SizeSweep(
                operator(f"fft.{name}", dtypes=WIDE),
                transforms,
                sizes=Sizes(smallest=2),
                compilation=NOT_COMPILED,
            )
            for name in ("fft", "ifft", "rfft")
        ),
        *(
            SizeSweep(
                operator(f"linalg.{name}", dtypes=WIDE),
                build,
                # A solver is slow, so it runs only at the sizes near a power of two.
                sizes=Sizes(largest=257, samples_per_ordinary_size=0),
                compilation=NOT_COMPILED,
                expanded_operands=False,
            )
            for name, build in LINEAR_ALGEBRA.items()
        ),
        SizeSweep(
            operator("cdist"),
            distances_between_sets,
            sizes=Sizes(largest=4099),
            compilation=NOT_COMPILED,
        ),
        SizeSweep(
            operator(f"{FUNCTIONAL}pdist"),
            distances_within_a_set,
            sizes=Sizes(smallest=2, largest=257, samples_per_ordinary_size=0),
            compilation=NOT_COMPILED,
        ),
        *(
            SizeSweep(
                operator(f"{FUNCTIONAL}{name}", dtypes=FLOATS),
                losses,
                sizes=Sizes(largest=8193),
                gradients=Gradients(of_operands=[0]),
                compilation=NOT_COMPILED,
            )
            for name in LOSSES
        ),
        SizeSweep(
            operator("arange", bound=tolerances.exact, dtypes=(FLOAT32, FLOAT64, INT64)),
            ranges,
            compilation=NOT_COMPILED,
        ),
    ],
)
