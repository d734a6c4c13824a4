"""The tolerances of the full level admit correct rounding, and nothing much beyond it."""

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.numerics import tolerances
from conformance.numerics.dtypes import BFLOAT16, COMPLEX64, FLOAT16, FLOAT32, FLOAT64, FLOATS
from conformance.numerics.expected import Expected
from conformance.numerics.operand import Operand
from conformance.numerics.references.functions import UNARY
from conformance.numerics.tolerances import Evidence
from conformance.opinfo.oracle import by_oracle
from conformance.samples import values
from conformance.samples.sample import Operator

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TRUE = {
    **{name: getattr(mpmath, name) for name in ("exp", "expm1", "log1p", "sin", "tanh", "erfc")},
    "asinh": mpmath.asinh,
    "lgamma": mpmath.loggamma,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "nn.functional.gelu": lambda x: x * mpmath.ncdf(x),
    "nn.functional.mish": lambda x: x * mpmath.tanh(mpmath.log1p(mpmath.exp(x))),
}


def evidence(true, cpu_result, dtype=FLOAT32, perturbed=()):
    return Evidence(dtype, dtype.real, true, dtype.round(cpu_result), lambda: perturbed)


@pytest.mark.parametrize("name", TRUE)
@seeded
@given(size=st.floats(2.4, 2.6) | st.floats(0.01, 0.6), dtype=st.sampled_from(FLOATS))
def test_formula_admits_the_true_value_and_not_one_far_off(name, size, dtype):
    x = Operand.of([size], dtype)
    with mpmath.workprec(200):
        true = np.array([float(TRUE[name](mpmath.mpf(float(x.values[0]))))])
    expected = UNARY[name](x)
    assert expected.accepts(dtype.round(true)).all()
    off = max(3 * dtype.eps, 500 * dtype.accumulator.eps)
    assert not expected.accepts(dtype.round(true * (1 + off))).any()


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_a_sixteen_bit_type_is_swept_whole(dtype):
    swept = np.concatenate(
        [values.across(dtype, np.random.default_rng(0)), values.not_finite(dtype)]
    )
    assert len(np.unique(swept.view(np.uint32))) == 2**16


@seeded
@given(
    st.lists(st.floats(1, 100), min_size=1, max_size=9),
    st.sampled_from([FLOAT32, FLOAT64, COMPLEX64]),
)
def test_the_cpus_result_cannot_excuse_its_own_gross_error(numbers, dtype):
    true = np.array(numbers) * (1 + 1j if dtype.is_complex else 1)
    expected = tolerances.normwise(evidence(true, true * 1.01, dtype))
    assert not expected.compare(dtype.round(true * (1 + dtype.real.eps))).wrong
    assert expected.compare(dtype.round(true * 1.01)).wrong


@pytest.mark.parametrize(("dtype", "is_accepted"), [(FLOAT16, True), (BFLOAT16, False)], ids=str)
def test_the_cpus_infinity_is_taken_for_an_overflow_only_in_float16(dtype, is_accepted):
    def halve(x):
        return x / 2 if x.dtype is torch.float64 else x * torch.inf

    (expected,) = by_oracle(Operator("halve", halve, halve))(Operand.of([3], dtype)).expectation()
    assert not expected.compare(dtype.round([1.5])).wrong
    assert expected.compare(dtype.round([np.inf])).wrong == (not is_accepted)


def test_the_cpus_nan_is_accepted_where_the_result_overflows_bfloat16():
    true, nans = np.array([1e39, 1e38]), np.float32([np.nan, np.nan])
    expected = tolerances.elementwise(evidence(true, nans, BFLOAT16))
    assert expected.final.accepts(nans).tolist() == [True, False]


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_the_cpus_infinities_in_a_16_bit_matrix_exp_are_no_reference(dtype):
    op = by_oracle(Operator("matrix_exp", torch.matrix_exp, torch.matrix_exp))
    (expected,) = op(Operand.of([[1, 2], [3, 4]], dtype)).expectation()
    assert not expected.compare(dtype.round([[51.97, 74.74], [112.1, 164.07]])).wrong
    assert expected.compare(dtype.round([[np.inf, -np.inf], [-np.inf, np.inf]])).wrong == 4


def test_an_ill_conditioned_call_gets_room_and_a_steady_one_does_not():
    true, actual = np.array([1.0]), np.float32([1.001])
    assert tolerances.normwise(evidence(true, true, perturbed=[true + 1e-7])).compare(actual).wrong
    assert (
        not tolerances.normwise(evidence(true, true, perturbed=[true + 1e-3])).compare(actual).wrong
    )


def test_a_small_element_has_its_own_bound_only_elementwise():
    true, actual = np.array([1e6, 1.0]), np.float32([1e6, 1.01])
    assert not tolerances.normwise(evidence(true, true)).compare(actual).wrong
    assert tolerances.elementwise(evidence(true, true)).compare(actual).wrong


def test_a_tiny_result_is_judged_only_where_the_cpu_gets_it_too():
    true, zero = np.array([1e-20]), np.float32([0])
    assert tolerances.if_well_conditioned(evidence(true, true)).compare(zero).wrong
    assert not tolerances.if_well_conditioned(evidence(true, zero)).compare(zero).wrong


def test_a_complex_error_counts_in_either_part():
    expected = Expected(COMPLEX64, np.array([3 + 4j] * 3), 1e-5)
    actual = np.complex64([3 + 4.000005j, 3.0001 + 4j, 3 - 4j])
    assert expected.accepts(actual).tolist() == [True, False, False]
