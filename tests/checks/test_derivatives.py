"""`derivatives`, `empties` and `overloads` catch a wrong device, and a wrong autograd formula."""

import numpy as np
import pytest
import torch
from helpers.planted import assert_script_shows_the_fault, result_of, run_planted
from helpers.reports import command
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.execution.sample_source import source_of
from conformance.model import Case
from conformance.numerics import tolerances
from conformance.numerics.dtypes import FLOAT32
from conformance.numerics.operand import Operand
from conformance.opinfo.differences import slopes
from conformance.opinfo.oracle import by_oracle
from conformance.opinfo.stepwise import stepwise
from conformance.samples.sample import Operator

FAULTS = """
import torch
from simdevice import replace


def plant():
    seen = []

    def differs_the_second_time(call):
        is_repeated = any(x.equal(call.x) for x in seen)
        seen.append(call.x.clone())
        return call() + is_repeated

    replace("tanh_backward", lambda call: call.x.clone())
    replace("sigmoid_backward", lambda call: call() * 1.01)
    replace("elu_backward", lambda call: call.x.clone())
    replace("expm1", differs_the_second_time)
    replace("bmm", lambda call: call().flip(0))
    replace("embedding_dense_backward", lambda call: call(scale_grad_by_freq=False))
    replace("median", lambda call: call(call.x.flatten()[:65536]))
    replace("poisson", lambda call: call(call.x.round()))
    replace("_standard_gamma_grad", lambda call: call() * 1.05)
    replace("_ctc_loss_backward.Tensor", lambda call: -call())
    replace("randperm.generator_out", lambda call: call().clamp_(min=1))
    replace("mm.dtype mm.dtype_out", lambda call: call.x.float() @ call.mat2.float())
    replace("addmm.dtype", lambda call: call.x.addmm(call.mat1, call.mat2).float())
    replace("mm", lambda call: call() + 1, when=lambda call: call.x.shape[1] == 0)
    replace("index_add_", lambda call: call() + 1, when=lambda call: not call.index.numel())
"""
CAUGHT = [
    "derivatives::gradients[tanh-float32-eager]",
    "derivatives::forward_gradients[sigmoid-float32-eager]",
    "derivatives::second_gradients[nn.functional.elu-float32-eager]",
    "derivatives::checkpointed_gradients[expm1-float32-eager]",
    "derivatives::vmap[mm-float32-eager]",
    "derivatives::gradient_options[nn.functional.embedding-float32-eager]",
    "empties::forward[mm-float32-eager]",
    "empties::backward[index_select-float32-eager]",
    "overloads::values[median-float32-eager]",
    "overloads::distribution[poisson-float32-eager]",
    "overloads::draw_gradients[gamma-float32-eager]",
    "overloads::values[nn.functional.ctc_loss-float32-eager]",
    "overloads::values[randperm-float32-eager]",
]
# The CPU has no out_dtype, so only the faulty device has these kernels. That of mm is right.
WIDE = {f"overloads::wide_products[{op}-float16-eager]": op == "mm" for op in ("mm", "addmm")}
SHARED = {
    "derivatives::second_gradients[linalg.det-float32-eager]": (
        "second-forward-derivative-through-lu"
    ),
    "derivatives::gradients[as_strided_scatter-float32-eager]": (
        "as-strided-scatter-gradient-is-inverted"
    ),
}


@pytest.fixture(scope="module")
def faulty(kit):
    return run_planted(kit, FAULTS, *CAUGHT, *WIDE)


@pytest.fixture(scope="module")
def correct(kit):
    return run_planted(kit, FAULTS, *CAUGHT, *SHARED, "--conformance-kernels", wrong=False)


@pytest.mark.parametrize("case", CAUGHT)
def test_a_fault_is_caught_with_a_script_that_shows_it(faulty, correct, case):
    assert (faulty.statuses[case], correct.statuses[case]) == ("fail", "pass")
    assert_script_shows_the_fault(faulty, case)


@pytest.mark.parametrize("case", WIDE)
def test_a_wide_product_must_not_be_rounded_first(faulty, case):
    result = result_of(faulty, case)
    assert result["status"] == ("pass" if WIDE[case] else "fail")
    assert result["calls"] > 1  # the first has no out_dtype


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="later releases mend one of the two")
@pytest.mark.parametrize("case", SHARED)
def test_a_formula_that_the_cpu_shares_is_found_wrong(correct, case):
    assert correct.code == 0, correct.output
    assert [met["defect"] for met in result_of(correct, case)["defects"]] == [SHARED[case]]


def test_the_kernels_of_a_run_are_listed_with_their_sizes(correct, faulty):
    listed = command("list", "kernels", "--report", correct.out).output
    states = dict(line.split(maxsplit=1) for line in listed.splitlines() if line)
    assert states["tanh_backward.grad_input"].startswith("reached        with up to 400 elements")
    assert states["erfc.out"] == "not reached"
    refused = command("list", "kernels", "--report", faulty.out)
    assert (refused.exit_code, "--conformance-kernels" in refused.output) == (4, True)


def slope_of(function, value):
    x = Operand.of([value], FLOAT32)
    (slope,) = slopes(Operator("f", function, function)(x), {x: np.ones(1)})
    return x.values, slope


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.floats(-20, 20))
def test_a_slope_admits_the_true_derivative_and_no_other(value):
    x, slope = slope_of(torch.exp, value)
    true = np.exp(x.astype(float))
    assert not slope.contradicts(true).any()
    assert slope.contradicts(true * 1.001 + 0.001).all()


@pytest.mark.parametrize("function", [torch.abs, torch.floor, torch.reciprocal, torch.sqrt])
def test_a_kink_a_jump_or_a_pole_contradicts_nothing(function):
    with np.errstate(all="ignore"):
        assert not slope_of(function, 0)[1].contradicts(np.array([123.0])).any()


def cancelling(x):
    """Return 0, from two large terms that round alike on the CPU."""
    return (1000 * x.exp()) - (1000 * x.exp())


def at_the_maximum(x):
    thirds = x / 3
    return (thirds == thirds.max()).to(x.dtype)


def stepwise_bound(function):
    op = stepwise(by_oracle(Operator("f", function, function), tolerances.derived))
    (expected,) = op(Operand.of([0.1, 0.7, 1.3], FLOAT32)).expectation()
    return np.max(expected.final.error) / FLOAT32.eps


def test_a_derivative_may_lose_a_few_roundings_of_terms_that_cancel():
    term = 1000 * np.exp(1.3)
    assert 2 * term < stepwise_bound(cancelling) < 64 * term


def test_a_selection_does_not_widen_the_bound_of_a_derivative():
    assert stepwise_bound(at_the_maximum) == pytest.approx(32)


def test_no_tangent_is_written_twice_to_one_place():
    case = Case.parse("derivatives::forward_gradients[nn.functional.max_unpool1d-float32-eager]")
    indices = [s.args[1].values for s in source_of(case).samples(case) if "tangents" in s.kwargs]
    assert indices
    assert all(np.diff(np.sort(each)).all() for each in indices)


def test_a_device_without_a_backward_pass_passes_none_of_its_checks(kit, tmp_path):
    profile = tmp_path / "inference.yaml"
    lacking = "unsupported_capabilities: {backward: Inference only.}"
    profile.write_text(f"{{schema: 1, name: inference, extends: cpu, device_type: cpu, {lacking}}}")
    options = "--device=inference", f"--conformance-profile={profile}", "--conformance-level=full"
    run = kit.run(*options, "derivatives", "empties", "-k", "[tanh-float32")
    passed = {result["check"] for result in run.results if result["status"] != "unsupported"}
    assert passed == {"derivatives.vmap", "empties.forward"}, run.output
