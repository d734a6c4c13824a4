"""The networks pass a correct device, and catch faults of each sort, with a script for each."""

import pytest
import torch
from helpers.planted import assert_script_shows_the_fault, result_of, run_planted
from helpers.reports import command

from conformance.checks.kinds.network_reference import Precision, largest, rounded_run, targets
from conformance.checks.models.networks import NETWORKS, decoding, training

FLUSHING = """
import torch
from simdevice import replace

def flushed(x, least):
    return x * (x.abs() >= least)

def flush_float16():
    replace("mm", lambda call: flushed(call(), 2**-14), lambda call: call.x.dtype is torch.float16)
"""
FAULTS = f"""{FLUSHING}
def refuse(call):
    raise RuntimeError("no such kernel")

def plant():
    flush_float16()
    replace("native_group_norm", lambda call: call(eps=1e-3))
    replace("gelu_backward", lambda call: flushed(call(), 1e-7))
    replace("native_batch_norm", lambda call: call(momentum=0.11))
    replace("index_copy_", lambda call: call(index=call.index + (len(call.index) == 1)))
    replace(
        "bmm",
        lambda call: call(call.x[..., :-1], mat2=call.mat2[:, :-1]),
        lambda call: call.x.dtype is torch.bfloat16,
    )
    replace("softplus", refuse, lambda call: call.x.dtype is torch.float16)
    replace("tanh", lambda call: call() * 1.001, lambda call: call.site.mode == "compiled")
"""
# For each case, the first tensor that is wrong, and the first wrong call.
CAUGHT = {
    "networks::inference[unet-float32-eager]": (
        "the output for batch 1",
        "native_group_norm in down.0 (GroupNorm), forward, unet.py:",
    ),
    "networks::training[encoder-float32-eager]": (
        "the gradient of layers.1.mlp.0.bias in step 1",
        "gelu_backward in layers.1.mlp.1 (GELU), backward, encoder.py:",
    ),
    "networks::training[convnet-float32-eager]": (
        "the final stem.2.running_mean",
        "native_batch_norm in stem.2 ",
    ),
    "networks::decoding[decoder-float32-eager]": (
        "the output with the cache",
        "index_copy_ in layers.0 ",
    ),
    "networks::inference[mixture_of_experts-bfloat16-eager]": (
        "the output for batch 1",
        "bmm in MixtureOfExperts",
    ),
    "networks::inference[recommender-float32-compiled]": (
        "the output for batch 1",
        "torch.compile in bottom.1 (Tanh)",
    ),
}
FLUSHED = "networks::training[encoder-float16-eager]"
RAISES = "networks::inference[recommender-float16-eager]"
SPARED = (
    "networks::inference[encoder-float32-eager]",
    "first_networks::inference[decoder-float32-eager]",
    "networks::inference[mixture_of_experts-float32-eager]",
    "networks::inference[recommender-float32-eager]",
)
COMPILING = "environment: {SIM_COMPILER: 'on'}\ncompile: {backend: sim}\n"
UNUSUAL = f"""{FLUSHING}
from simdevice.variants import other_roundings, reordered

def plant():
    reordered()
    other_roundings()
    flush_float16()
"""


@pytest.fixture(scope="module")
def faulty(kit):
    return run_planted(
        kit, FAULTS, "-n", "0", *CAUGHT, *SPARED, FLUSHED, RAISES, settings=COMPILING
    )


@pytest.mark.parametrize("case", CAUGHT)
def test_a_fault_is_caught_in_the_first_tensor_that_it_reaches(faulty, case):
    result, (tensor, _) = result_of(faulty, case), CAUGHT[case]
    assert (faulty.code, result["status"], result["area"]) == (1, "fail", "models"), faulty.output
    assert result["message"].startswith(f"{tensor} is wrong in")


@pytest.mark.parametrize("case", CAUGHT)
def test_a_failure_is_traced_to_the_kernel_at_fault(faulty, case):
    culprit = result_of(faulty, case)["message"].partition("the first wrong call is ")[2]
    assert culprit.startswith(CAUGHT[case][1]), result_of(faulty, case)["message"]


@pytest.mark.parametrize("case", [*CAUGHT][-3:])
def test_a_script_shows_the_fault(faulty, case):
    assert_script_shows_the_fault(faulty, case)


def test_an_exception_is_traced_to_the_call_that_raises(faulty):
    message = result_of(faulty, RAISES)["message"]
    assert message.startswith("the call raised RuntimeError: no such kernel")
    assert "the first wrong call is softplus in top.1 (Softplus)" in message


def test_cases_that_no_fault_reaches_pass_and_the_report_holds(faulty):
    assert {faulty.statuses[case] for case in SPARED} == {"pass"}
    assert "recommender. Run: yes (fails in float16 and compiled in float32;" in faulty.output
    assert "The report holds." in command("verify", faulty.out).output


@pytest.fixture(scope="module")
def unusual(kit):
    """A correct device that rounds differently, and declares that it flushes float16."""
    cases = [f"networks::training[{name}-bfloat16-eager]" for name in NETWORKS]
    cases += [*CAUGHT, FLUSHED, "networks::inference[lstm-float32-compiled]"]
    settings = COMPILING + "conventions: {subnormals: {value: flushed, dtype: float16}}"
    return run_planted(kit, UNUSUAL, "-n", "0", *cases, settings=settings)


def test_a_device_that_rounds_differently_passes(unusual):
    assert (unusual.code, {*unusual.statuses.values()}) == (0, {"pass"}), unusual.output


def test_a_device_may_flush_small_gradients_only_if_it_declares_that(faulty, unusual):
    assert (faulty.statuses[FLUSHED], unusual.statuses[FLUSHED]) == ("fail", "pass")


def test_a_network_that_needs_what_the_profile_disclaims_is_unsupported(kit):
    settings = """
unsupported_capabilities: {backward: Inference only.}
unsupported:
  - {op: nn.functional.group_norm, dtype: bfloat16, reason: Not yet.}
  - {dtype: float16, reason: It has none.}
"""
    lacking = {
        "networks::training[unet-float32-eager]": "backward",
        "networks::inference[unet-bfloat16-eager]": "nn.functional.group_norm in bfloat16",
        "networks::inference[convnet-float16-eager]": "",
    }
    passing = "networks::inference[convnet-bfloat16-eager]"
    run = run_planted(kit, FAULTS, "-n", "0", *lacking, passing, wrong=False, settings=settings)
    assert run.statuses == dict.fromkeys(lacking, "unsupported") | {passing: "pass"}
    assert {case: result_of(run, case).get("lacks", "") for case in lacking} == lacking
    assert "The report holds." in command("verify", run.out).output


@pytest.mark.parametrize("name", NETWORKS)
def test_each_gradient_has_a_tight_bound_that_other_roundings_keep_to(name):
    """A jump in a gradient, as at a kink or a tie, would break one or the other."""
    precision = Precision(torch.float32)
    expected = targets(training, NETWORKS[name], precision)
    for grid in (1.0, 1.63):
        found = rounded_run(training, NETWORKS[name], precision, grid)
        for key, target in expected.items():
            assert largest(found[key] - target.values) <= target.bound, key
            assert target.bound < 2e-4 * largest(target.values), key


def test_the_reference_decodes_alike_with_the_cache_and_without():
    expected = targets(decoding, NETWORKS["decoder"], Precision(torch.float32))
    cached, whole = (expected[f"the output {how} the cache"].values for how in ("with", "without"))
    assert largest(cached - whole) < 1e-13 * largest(whole)


def test_explain_shows_the_network_and_the_bound_of_each_tensor():
    shown = command("explain", "networks::training[recommender-bfloat16-compiled]").output
    assert "class Recommender" in shown
    assert "the gradient of items.weight in step 3: within" in shown
