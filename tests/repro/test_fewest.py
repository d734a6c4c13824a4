"""`fewest` cuts a list down to the items that a failure needs."""

from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.repro.fewest import fewest


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.integers(1, 300).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), max_size=2))
    )
)
def test_it_keeps_just_the_items_that_are_needed(problem):
    size, needed = problem
    assert fewest(range(size), lambda kept: needed <= set(kept)) == sorted(needed)


def test_what_is_left_still_shows_it_when_the_tries_run_out():
    assert 100 <= len(fewest(range(300), lambda kept: len(kept) >= 100)) < 300
