"""The small floats have their published ranges, and rounding to them finds the nearest value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.numerics.dtypes import E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, E8M0FNU
from conformance.numerics.formats import pack_float4, unpack_float4

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@pytest.mark.parametrize(
    ("dtype", "smallest", "after_one", "largest"),
    [
        (E4M3FN, 2**-9, 1.125, 448),
        (E5M2, 2**-16, 1.25, 57344),
        (E4M3FNUZ, 2**-10, 1.125, 240),
        (E5M2FNUZ, 2**-17, 1.25, 57344),
        (E8M0FNU, 2**-127, 2, 2**127),
    ],
    ids=str,
)
def test_ranges(dtype, smallest, after_one, largest):
    assert (dtype.smallest_subnormal, 1 + dtype.eps) == (smallest, after_one)
    assert dtype.limits[1] == largest
    info = dtype.format.info
    assert (dtype.digits, dtype.max_exponent) == (info.nmant + 1, info.maxexp - 1)


@seeded
@given(
    st.sampled_from([E4M3FN, E5M2, E4M3FNUZ, E5M2FNUZ]),
    st.integers(0, 122),
    st.sampled_from([-0.4, -(2.0**-40), 0, 2.0**-40, 0.4]),
    st.sampled_from([-1, 1]),
)
def test_a_float64_is_rounded_once_and_a_tie_goes_to_even(dtype, code, past_the_tie, sign):
    below, above = dtype.from_bits(np.array([code, code + 1])).astype(np.float64)
    value = below + (above - below) * (0.5 + past_the_tie)
    goes_up = past_the_tie > 0 or (past_the_tie == 0 and code % 2)
    assert dtype.round(sign * value) == sign * (above if goes_up else below)


def test_the_first_float4_of_a_pair_is_in_the_low_bits():
    packed = pack_float4([[0.5, -6, 2.4, 100]])
    assert packed.tolist() == [[0xF1, 0x74]]
    assert unpack_float4(packed).tolist() == [[0.5, -6, 2, 6]]
