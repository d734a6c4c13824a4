"""A call that is not judged is counted, and a profile drops no more than it disclaims."""

from helpers.profiles import run_under

from conformance.certificate.claim import LACKING

QUICK = "--conformance-shrink-time=0"


def test_a_dtype_disclaimed_for_one_operator_leaves_its_indices(kit):
    floats, integers = (f"opinfo::samples[gather-{dtype}-eager]" for dtype in ("float32", "int64"))
    disclaimer = "unsupported: {op: gather, dtype: int64, reason: No kernel.}"
    run = run_under(kit, disclaimer, floats, integers, QUICK)
    assert run.statuses == {floats: "pass", integers: "unsupported"}
    assert LACKING not in run.certificate["dropped"]


def test_a_disclaimed_capability_costs_only_the_calls_that_need_it(kit):
    forward, backward = (f"opinfo::{c}[flip-float32-eager]" for c in ("samples", "gradients"))
    fused = "optimizers::fused[optim.Adam-float32-eager]"
    disclaimer = "unsupported_capabilities: {backward: Inference., fused_optimizers: Inference.}"
    backend = "replace('_fused_adam_', lambda call: 1 / 0)"
    run = run_under(kit, disclaimer, forward, backward, fused, QUICK, backend=backend)
    assert run.statuses == {forward: "pass", backward: "unsupported", fused: "unsupported"}
    assert run.code == 0
    assert run.certificate["dropped"][LACKING] > 0


def test_a_case_whose_calls_are_all_dropped_does_not_pass(kit):
    backend = "torch.library.impl('aten::flip', 'CPU')(lambda *args: torch.ones(2) @ torch.ones(3))"
    run = run_under(kit, "", "opinfo::samples[flip-float32-eager]", QUICK, backend=backend)
    (result,) = run.results
    assert (run.code, result["status"], result["calls"]) == (1, "error", 0)
    assert result["dropped"]["the CPU refuses it"] > 0
