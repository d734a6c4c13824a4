"""Operators of no class whose kernels change with the size: transforms, solvers and losses."""

from __future__ import annotations

import numpy as np

from conformance.checks.kinds.samples import Samples
from conformance.checks.templates import size_sweep
from conformance.checks.templates.size_sweep import Sized
from conformance.numerics import tolerances
from conformance.numerics.dtypes import COMPLEXES, FLOAT32, FLOAT64, FLOATS, INT64
from conformance.numerics.references.functions import F
from conformance.opinfo.database import operator
from conformance.samples.generator import InputGenerator
from conformance.samples.sample import DEVICE, Operator

WIDE = (FLOAT32, FLOAT64, *COMPLEXES)


def transforms(op: Operator, data: InputGenerator, n: int) -> Samples:
    yield op(data.random(2, n))
    yield op(data.random(n, 3), n=n + 3, dim=0, norm="ortho")


def systems(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Positive definite and well conditioned, with a determinant far beyond float32."""
    noise = data.random(n, n).values
    matrix = data.tensor((noise + noise.conj().T) / np.sqrt(n) + 16 * np.eye(n))
    if op.name == "linalg.solve_triangular":  # which reads one triangle alone
        yield op(matrix, data.random(n, 3), upper=True)
        yield op(matrix, data.random(3, n), upper=False, left=False)
        yield op(matrix * 0.125, data.random(n, 3), upper=False, unitriangular=True)
    else:
        yield op(matrix, data.random(n, 3)) if "solve" in op.name else op(matrix)


def distances(op: Operator, data: InputGenerator, n: int) -> Samples:
    """Far from the origin, where expanding the square would cancel."""
    x, y = data.whole(-9, 9, n, 5) + 4096, data.whole(-9, 9, 7, 5) + 4096.5
    if "pdist" in op.name:
        yield from (op(x, p=p) for p in (2.0, 1.0, 3.0, np.inf))
        return
    yield op(x, y, compute_mode="donot_use_mm_for_euclid_dist")
    yield from (op(data.random(3, n), data.random(4, n), p=p) for p in (1.0, 3.0, np.inf))


def losses(op: Operator, data: InputGenerator, n: int) -> Samples:
    """The last element carries much of the total."""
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
size_sweep.register(
    "sundry",
    [
        *(
            Sized(operator(f"fft.{name}", dtypes=WIDE), transforms, traced=0, least=2)
            for name in ("fft", "ifft", "rfft")
        ),
        *(
            Sized(
                operator(f"linalg.{name}", dtypes=WIDE),
                systems,
                swept=0,
                traced=0,
                most=257,
                expands=False,
            )
            for name in ("cholesky", "inv", "solve", "solve_triangular", "slogdet")
        ),
        Sized(operator("cdist"), distances, traced=0, most=4099),
        Sized(operator(f"{F}pdist"), distances, swept=0, traced=0, least=2, most=257),
        *(
            Sized(operator(f"{F}{name}", dtypes=FLOATS), losses, (0,), traced=0, most=8193)
            for name in LOSSES
        ),
        Sized(
            operator("arange", bound=tolerances.exact, dtypes=(FLOAT32, FLOAT64, INT64)),
            ranges,
            traced=0,
        ),
    ],
)
