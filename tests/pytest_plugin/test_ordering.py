"""The cases are ordered so that the longest batches start first."""

import itertools

from conformance.checks.catalogue import catalogue
from conformance.config.batches import batch_of
from conformance.config.families import family_of
from conformance.pytest_plugin.ordering import longest_first


def test_workers_start_with_the_longest_batches_and_end_with_eager_ones():
    ordered = longest_first(list(catalogue("full")))
    batches = [list(cases) for _, cases in itertools.groupby(ordered, lambda case: batch_of(case))]
    assert len(batches) == len({batch_of(case) for case in ordered})
    usual = [case.mode == "eager" for case in ordered if case.op in ("sin", "nansum", "matmul")]
    assert usual == sorted(usual)
    compiled = [batch for batch in batches if batch[0].mode == "compiled"]
    assert compiled[0][0].family == "programs"  # few cases, and the slowest kernels
    unary = [len(batch) for batch in compiled if batch[0].family == "unary"]
    assert unary == sorted(unary, reverse=True)


def test_one_worker_loads_an_operators_kernels_for_all_families():
    cases = [case for case in catalogue("full") if case.op == "sin" and case.mode == "eager"]
    binding = [case for case in cases if family_of(case).is_binding]
    assert {"unary", "opinfo", "derivatives", "meta", "sparse"} <= {c.family for c in binding}
    assert len({batch_of(case) for case in binding}) == 1


def test_the_core_levels_eager_batches_start_among_the_compiled_ones():
    ordered = longest_first(list(catalogue("core")))
    modes = [next(cases).mode for _, cases in itertools.groupby(ordered, batch_of)]
    assert 2 <= modes[:16].count("eager") <= 8


def test_huge_tensors_start_after_the_ground_and_all_go_to_one_worker():
    ordered = longest_first(list(catalogue("exhaustive")))
    ground, huge = ([c for c in ordered if c.family == name] for name in ("ground", "huge"))
    assert ordered[: len(ground + huge)] == ground + huge
    assert len({batch_of(case) for case in huge}) == 1
