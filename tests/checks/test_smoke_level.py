"""The smoke level passes a correct device, and sorts a faulty one's failures by cause."""

import subprocess
import sys

import pytest
from helpers.paths import SIM
from helpers.reports import command

from conformance.checks.catalogue import catalogue
from conformance.config.skiplist import read_skiplist

SMOKE = "--conformance-level=smoke"
LOSES_WRITES = """
import simdevice

def start():
    simdevice.start()
    def into_a_copy(call):
        call(call.x.clone())
        return call.x
    simdevice.replace("copy_ lerp_.Scalar", into_a_copy, lambda call: call.x.stride()[-1:] == (2,))
"""
FAULTS = (
    "max_pool_skips_nan",
    "sigmoid_ignores_the_strides_of_out",
    "batch_norm_tracks_the_biased_variance",
    "argmax_orders_nan_by_its_sign_bit",
    "log_softmax_gradient_sums_whole_vectors_of_long_rows",
)


def test_full_has_the_smoke_level_and_core_does_not():
    smoke, core, full = (set(catalogue(level)) for level in ("smoke", "core", "full"))
    assert smoke < full
    assert not smoke & core
    assert next(iter(catalogue("smoke"))).family == "ground"


@pytest.mark.slow
def test_a_correct_device_passes_and_its_certificate_says_what_it_is(kit):
    run = kit.sim(SMOKE)
    assert run.code == 0, run.output
    assert "only a smoke test" in run.output
    assert all("smoke test" in (run.out / n).read_text() for n in ("summary.md", "badge.svg"))
    assert all(result["seconds"] >= 0 for result in run.results)
    assert command("verify", run.out).exit_code == 0


@pytest.fixture(scope="module")
def faulty(kit):
    cases = "max_pool2d-bfloat16 or sigmoid-float32 or batch_norm-float32 or argmax-float16"
    chosen = f"eager and ({cases} or log_softmax-float32)"
    # In CI, pytest does not cut the messages in its short summary.
    return kit.sim(SMOKE, "-k", chosen, faults=FAULTS, env={"CI": "true"})


def test_each_fault_is_a_cause_with_its_kernel_and_least_condition(faulty):
    assert sorted(cause["title"] for cause in faulty.certificate["causes"]) == [
        "_log_softmax_backward_data: wrong when differentiated and an axis is long",
        "argmax: wrong when an input holds NaN",
        "max_pool2d_with_indices: wrong when an input holds NaN",
        "native_batch_norm: wrong when given training=",
        "sigmoid: wrong when given out= and a tensor has strides or an offset",
    ]


def test_the_terminal_has_a_block_for_each_cause_and_names_things_as_pytorch_does(faulty):
    assert faulty.output.count("\nreproduce: ") == len(FAULTS)
    assert "more failed for the same causes" in faulty.output
    assert "running_var is wrong in" in faulty.output
    (index,) = (r["message"] for r in faulty.results if r["op"] == "argmax" and r["repro"])
    assert "ULP" not in index
    assert "row:       input[2, :]" in index
    assert "it has nan at 4098 and -50.0 at" in index


def test_the_skip_list_gets_the_reason_of_each_cause(faulty, tmp_path):
    assert command("skiplist", "update", faulty.out, "-o", tmp_path / "k.yaml").exit_code == 0
    reasons = {listed.entry.reason for listed in read_skiplist(tmp_path / "k.yaml")}
    assert reasons == {cause["title"] for cause in faulty.certificate["causes"]}


def test_lost_writes_are_blamed_on_the_ground_and_not_on_lerp(kit):
    cwd = kit.folder()
    (cwd / "loses.py").write_text(LOSES_WRITES)
    profile = "{schema: 1, name: sim, device_type: sim, setup: 'loses:start', compile: false}"
    (cwd / "sim.yaml").write_text(profile)
    options = "--device=sim", "--conformance-profile=sim.yaml", SMOKE
    chosen = "float32 and eager and (ground or lerp)"
    run = kit.run(*options, "-k", chosen, cwd=cwd, env={"PYTHONPATH": str(SIM)})
    (cause,) = run.certificate["causes"]
    assert cause["title"].startswith("Writes through views are broken")
    assert cause["follow"] == ["everyday::layouts[lerp-float32-eager]"]


@pytest.mark.slow
def test_a_smoke_run_keeps_the_entries_of_other_levels(kit):
    cwd = kit.folder()
    entries = "- {op: sum, reason: any}\n- {check: totals.scales, op: mean, reason: of core}"
    (cwd / "k.yaml").write_text(f"schema: 1\nentries:\n{entries}\n")
    run = kit.eager_sim(SMOKE, "--conformance-skiplist=k.yaml", "-k", "[sum-float32-eager", cwd=cwd)
    assert run.code == 0, run.output
    assert command("skiplist", "update", run.out, "-o", cwd / "k.yaml").exit_code == 0
    kept = [listed.entry for listed in read_skiplist(cwd / "k.yaml")]
    of_core = [case for case in catalogue("core") if case.op == "sum"]
    assert all(any(entry.selects(case) for entry in kept) for case in of_core)


@pytest.mark.slow
def test_it_catches_half_of_the_planted_faults_in_its_operators():
    script = SIM.parents[1] / "benchmarks" / "smoke_faults.py"
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-500:] + ran.stderr[-2000:]
