"""The references against exact arithmetic, and the bounds against honest and narrow arithmetic."""

import functools
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.numerics.approx import exact
from conformance.numerics.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from conformance.numerics.expected import exactly
from conformance.numerics.layouts import EXPANDED, STRIDED
from conformance.numerics.operand import Operand
from conformance.numerics.references import lerp_forms, moments, norms, reductions
from conformance.samples.patterns import cancelling

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
dtypes = st.sampled_from(FLOATS)
rngs = st.integers(0, 2**32).map(np.random.default_rng)


def accepts(approx, values):
    expected = approx.expected() if hasattr(approx, "expected") else approx
    with np.errstate(all="ignore"):
        return bool(expected.accepts(expected.dtype.round(values)).all())


@seeded
@given(dtypes, rngs, st.integers(1, 300))
def test_sum_in_any_order_is_within_its_bound(dtype, rng, n):
    x = Operand.of(rng.standard_normal(n) * 2.0 ** rng.integers(-6, 6, n), dtype)
    assert accepts(reductions.total(x), functools.reduce(np.add, rng.permutation(x.values)))


@seeded
@given(dtypes, rngs, st.integers(2, 20_000), st.sampled_from([-1, 1]))
def test_one_dropped_or_doubled_element_shows(dtype, rng, n, sign):
    x = Operand.of(cancelling(rng, 1, n)[0], dtype)
    assert accepts(reductions.total(x), x.values.sum())
    assert not accepts(reductions.total(x), x.values.sum() + sign * rng.choice(x.values))


@seeded
@given(dtypes, rngs, st.integers(2, 300), st.integers(0, 12))
def test_welford_and_two_passes_are_within_the_bound(dtype, rng, n, offset):
    x = Operand.of(rng.standard_normal(n) + 2.0**offset, dtype)
    mean = m2 = dtype.host(0)
    for count, value in enumerate(x.values, start=1):
        delta = value - mean
        mean += delta / dtype.host(count)
        m2 += delta * (value - mean)
    assert accepts(moments.var(x), m2 / dtype.host(n - 1))
    assert accepts(moments.var(x), x.values.var(ddof=1))


def test_one_pass_variance_is_beyond_the_bound():
    x = Operand.of(np.random.default_rng(0).standard_normal((8, 67)) + 1e4, FLOAT32)
    one_pass = np.square(x.values).mean(1) - np.square(x.values.mean(1))
    assert not accepts(moments.var(x, 1, correction=0), one_pass)


@seeded
@given(rngs, st.sampled_from([1, 2, 3, 1.5, -1]))
def test_float64_reference_agrees_with_mpmath(rng, p):
    x = Operand.of(rng.standard_normal(9), FLOAT64)
    with mpmath.workprec(200):
        true = mpmath.fsum(abs(mpmath.mpf(v)) ** p for v in x.values) ** (1 / mpmath.mpf(p))
    assert accepts(norms.vector_norm(x, p), float(true))
    assert not accepts(norms.vector_norm(x, p), float(true) * (1 + 2.0**-44))


@seeded
@given(*[st.floats(-(2.0**20), 2.0**20, width=32)] * 3)
def test_fused_multiply_add_is_the_nearest_float32(a, b, c):
    (result,) = lerp_forms.fused_multiply_add(*(np.array([v], np.float32) for v in (a, b, c)))
    true = Fraction(a) * Fraction(b) + Fraction(c)
    for neighbour in np.nextafter(result, np.array([-np.inf, np.inf], np.float32)):
        assert abs(Fraction(float(result)) - true) <= abs(Fraction(float(neighbour)) - true)


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_a_second_rounding_to_16_bits_is_beyond_the_bound(dtype):
    a, b, c = (Operand.of(v, dtype) for v in np.random.default_rng(0).standard_normal((3, 99)))
    formula = exact(a) * exact(b) + exact(c)
    assert accepts(formula, a.values * b.values + c.values)
    assert not accepts(formula, dtype.round(a.values * b.values) + c.values)


def test_nan_infinity_and_the_sign_of_zero_must_be_in_place():
    expected = exactly([np.nan, np.inf, 0.0, 1.0], FLOAT32)
    assert expected.compare(np.array([-np.nan, np.inf, 0.0, 1.0], np.float32)).wrong == 0
    assert expected.compare(np.array([1.0, 3e38, -0.0, np.nan], np.float32)).wrong == 4
    assert expected.or_else(np.nan).compare(np.full(4, np.nan, np.float32)).wrong == 0


@pytest.mark.parametrize("layout", STRIDED, ids=lambda layout: layout.name)
def test_layout_holds_the_same_values_in_other_strides(layout):
    x = Operand.of(np.arange(30).reshape(2, 3, 5), FLOAT32).laid_out(layout)
    view = layout.view(torch.from_numpy(x.base().copy()), x.shape)
    assert (view.numpy() == x.values).all()
    assert view.storage_offset() or not view.is_contiguous()
    assert len(np.unique(x.values)) == (15 if layout is EXPANDED else 30)
