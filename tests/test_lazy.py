"""A real backend that is not ours: PyTorch's lazy tensors."""

from pathlib import Path

import pytest

BACKENDS = Path(__file__).parent / "backends"
LAZY = (
    "--device=lazy",
    f"--conformance-profile={BACKENDS / 'lazy.yaml'}",
    f"--conformance-skiplist={BACKENDS / 'lazy-known.yaml'}",
)


@pytest.mark.whole
def test_lazy_fails_exactly_where_it_is_known_to_be_wrong(kit):
    run = kit.run(*LAZY, "-k", "scales or strided_statistics or fused and float32")
    assert run.code == 0, run.output[-3000:]
    assert {"pass", "fail", "unsupported"} <= set(run.statuses.values())


@pytest.mark.whole
def test_lazy_runs_to_a_certificate(kit):
    run = kit.run(*LAZY)
    assert run.code == 0, run.output[-3000:]
    assert (run.certificate["missing"], run.certificate["verdict"]) == (0, "not-conformant")
