"""A tensor in a reproducer has the very bits that the case used."""

import base64
import math
import zlib

import numpy as np
import pytest
import torch

from conformance.devices.transfer import download
from conformance.numerics.dtypes import EVERY_DTYPE
from conformance.repro import literals


def samples(dtype):
    rng = np.random.default_rng(0)
    ends = [*dtype.limits, 0, 1]
    if dtype.is_float:
        ends += [-0.0, np.inf, -np.inf, np.nan, float(dtype.smallest_subnormal), 1 + dtype.eps]
        yield np.array([-np.nan, 1.0])
        yield np.full(67, 0x7FE10000, np.uint32).view(np.float32)  # a NaN with a payload
        yield rng.standard_normal(300) * 2.0 ** rng.integers(dtype.min_exponent, 12, 300)
    ends = np.array(ends, dtype.host)
    yield from (ends[0], ends[:0].reshape(3, 0), ends, np.resize(ends, (7, 11)))
    yield from (np.resize(ends[:2], (3, 99_991)), rng.choice(ends, (5, 999)))
    yield np.concatenate([np.full(999_983, ends[1]), ends])


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=str)
def test_source_is_short_and_gives_back_the_values(dtype):
    for values in map(dtype.round, samples(dtype)):
        source = "\n".join(literals.tensor("x", values, dtype))
        names = {"torch": torch, "math": math, "zlib": zlib, "base64": base64}
        exec(source, names)
        rebuilt = download(names["x"])
        assert (names["x"].dtype, rebuilt.shape) == (getattr(torch, dtype.name), values.shape)
        assert rebuilt.tobytes() == values.tobytes(), source
        assert len(source) < 10_000
