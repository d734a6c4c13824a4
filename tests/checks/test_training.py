"""The families of training pass a correct device, and catch a fault each, with a script for it."""

import pytest
import torch
from helpers.planted import result_of, run_planted
from helpers.scripts import run_script

from conformance.checks.catalogue import catalogue
from conformance.config.families import families_up_to
from conformance.devices import torch_private
from conformance.devices.call import Call
from conformance.execution.sample_source import source_of
from conformance.model import Case
from conformance.opinfo.exclusions import left_out

FAULTS = """
import torch
from simdevice import replace

def plant():
    replace("_transformer_encoder_layer_fwd", lambda call: call(mask=None, mask_type=None))
    replace("native_batch_norm", lambda call: call(momentum=0.5))
    replace("_prelu_kernel_backward", lambda call: (call()[0], -call()[1]))
    replace("_foreach_maximum_.List", lambda call: None)
    replace("_amp_update_scale_", lambda call: call(scale_backoff_factor=1.0))
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    own = torch.Generator()  # which checkpointing does not know of
    replace("bernoulli_.float", lambda call: call(generator=own))
    torch.nn.functional.conv2d = torch.autocast("sim", enabled=False)(torch.conv2d)
"""
CAUGHT = {
    "modules::evaluation[nn.TransformerEncoderLayer-float32-eager]": "is wrong in",
    "modules::training[nn.BatchNorm1d-float32-eager]": "is wrong in",
    "modules::gradients[nn.PReLU-float32-eager]": "is wrong in",
    "optim::steps[optim.Adamax-float32-eager]": "foreach=True",
    "autocast::convolutions[nn.functional.conv2d-float16-eager]": "It is torch.float32",
    "autocast::scaler_backs_off[GradScaler-float16-eager]": "step 1 leaves the scale 65536",
    "recomputation::masks[nn.functional.dropout-float32-eager]": "draws the same numbers again",
    "essentials::tied_weights[Module.to-float32-eager]": "still one parameter",
}
RECORDED = "autocast_lists::widened[autocast-float16-eager]"
SCENARIOS = "autocast or recomputation or essentials"
SAMPLES = "nn.BatchNorm1d or nn.PReLU or nn.GRUCell or Adamax or (evaluation and EncoderLayer)"


def chosen(keywords):
    """Naming the families spares pytest an item for each other case of the level."""
    families = [family.name for family in families_up_to("full") if family.area == "training"]
    return *families, "-n", "0", "-m", "training", "-k", keywords


@pytest.fixture(scope="module")
def faulty(kit):
    return run_planted(kit, FAULTS, "-n0", *CAUGHT, RECORDED)


@pytest.mark.parametrize("case", CAUGHT)
def test_a_fault_is_caught_with_a_script_that_shows_it(faulty, case):
    result = result_of(faulty, case)
    assert (faulty.code, result["status"]) == (1, "fail"), faulty.output
    assert CAUGHT[case] in result["message"]
    script, folder = faulty.out / result["repro"], faulty.out.parent
    code, output = run_script(script, folder, WRONG="1")
    assert code != 0
    assert "AssertionError" in output or "UnmetExpectationError" in output, output
    code, output = run_script(script, folder, WRONG="")
    assert code == 0, output


def test_a_list_unlike_cudas_is_only_recorded(faulty):
    result = result_of(faulty, RECORDED)
    assert (result["status"], result["status_reason"]) == ("pass", "recorded")
    assert "softmax" in result["message"]


def test_a_correct_device_passes(kit):
    run = run_planted(kit, FAULTS, *chosen(f"{SCENARIOS} or {SAMPLES}"), wrong=False)
    assert run.code == 0, run.output
    assert {*CAUGHT} < {*run.statuses}
    assert {*run.statuses.values()} == {"pass"}


def test_a_device_for_inference_is_not_failed_for_what_it_disclaims(kit):
    lacking = "unsupported_capabilities: {backward: Inference only., autocast: None yet.}"
    cases = "autocast or recomputation or recomputed_dropout or (gradients and nn.PReLU)"
    run = run_planted(kit, FAULTS, *chosen(cases), settings=lacking)
    assert run.code == 0, run.output
    assert {*run.statuses.values()} == {"unsupported"}


def test_every_module_and_optimizer_is_tested_or_left_out_with_a_reason():
    known = {case.op for case in catalogue("full")} | {*left_out("cpu")}
    assert {f"nn.{info.name}" for info in torch_private.module_infos()} <= known
    assert {f"optim.{info.name}" for info in torch_private.optimizer_infos()} <= known


@pytest.mark.filterwarnings("ignore:.*nested.tensor")
@pytest.mark.parametrize(
    ("module", "kernel"),
    [
        ("MultiheadAttention", "_native_multi_head_attention"),
        ("TransformerEncoderLayer", "_transformer_encoder_layer_fwd"),
        ("TransformerEncoder", "_transformer_encoder_layer_fwd"),
        ("Transformer", "_nested_tensor_from_mask"),
    ],
)
def test_evaluation_reaches_the_fast_path(module, kernel):
    case = Case.parse(f"modules::evaluation[nn.{module}-float32-eager]")
    *_, sample = source_of(case).samples(case)
    with torch_private.recorded_operators() as called:
        Call(sample, torch.device("cpu")).make()
    assert f"aten::{kernel}" in called
