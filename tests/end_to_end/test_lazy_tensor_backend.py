"""A real backend that is not ours: PyTorch's lazy tensors."""

import pytest
from helpers.paths import BACKENDS
from helpers.scripts import run_script

LAZY = (
    "--device=lazy",
    f"--conformance-profile={BACKENDS / 'lazy.yaml'}",
    f"--conformance-skiplist={BACKENDS / 'lazy-known.yaml'}",
)


def test_the_script_of_a_write_that_is_lost_in_a_view_fails_too(kit):
    selection = "strided_statistics and float32 and eager and batch_norm"
    run = kit.run(*LAZY[:2], "-k", selection, "--conformance-shrink-time=0")
    (result,) = run.results
    assert result["status"] == "fail"
    code, output = run_script(run.out / result["repro"])
    assert (code, "AssertionError" in output) == (1, True), output


@pytest.mark.slow
def test_lazy_fails_exactly_where_it_is_known_to_be_wrong(kit):
    run = kit.run(*LAZY, "-k", "scales or strided_statistics or fused and float32")
    assert run.code == 0, run.output[-3000:]
    assert {"pass", "fail", "unsupported"} <= set(run.statuses.values())


@pytest.mark.whole
def test_lazy_runs_to_a_certificate(kit):
    run = kit.run(*LAZY)
    assert run.code == 0, run.output[-3000:]
    assert (run.certificate["missing"], run.certificate["verdict"]) == (0, "not-conformant")
