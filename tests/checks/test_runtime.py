"""The runtime's checks pass a correct device, and catch each fault that is planted in one."""

import re
import subprocess
import sys

import pytest
from broken_runtime import FAULTS
from helpers.paths import ROOT, SIM
from helpers.scripts import run_script

from conformance.config.families import FAMILIES

OWN_FAMILIES = [family for family in FAMILIES.values() if family.module.startswith("runtime.")]
RUNTIME = SIM / "runtime.yaml"
BROKEN = f"{{schema: 1, name: sim, extends: {RUNTIME}, setup: 'broken_runtime:start'}}"


def run_level(kit, profile, *args, **options):
    device = "--device=sim", f"--conformance-profile={profile}", "--conformance-level=full"
    return kit.run(*device, *args, **options)


def test_a_correct_device_passes_and_only_what_cannot_fail_has_a_note(kit):
    names = [family.name for family in OWN_FAMILIES]
    run = run_level(kit, RUNTIME, "-n0", "-m", "runtime", "-k", "float32", *names)
    assert run.code == 0, run.output
    results = run.results
    assert {r["lacks"] for r in results if r["status"] != "pass"} == {"generators", "dlpack"}
    assert {r["id"].partition("[")[0] for r in results if r.get("note")} == {
        "devices::context_restores",
        "devices::operators_follow_operands",
        "memory::pageable_source_outlives_copy",  # the source is copied before the call returns
    }
    recorded = {r["id"].partition("[")[0] for r in results if r["status_reason"] == "recorded"}
    assert "habits::leaves_the_cpus_generator" in recorded


@pytest.mark.parametrize(
    ("device", "left_out"),
    [
        (["--device=sim", f"--profile={RUNTIME}"], {"generator_is_ignored"}),
        (["--device=cpu", "generator_is_ignored"], set()),
    ],
)
def test_each_fault_is_caught_alone(device, left_out):
    names = [] if device[-1] in FAULTS else list(FAULTS)
    command = [sys.executable, ROOT / "benchmarks" / "runtime_faults.py", "--runs=2"]
    ran = subprocess.run([*command, *device, *names], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert set(re.findall(r"(\w+): left out", ran.stdout)) == left_out


def test_a_lost_race_fails_the_run_with_a_script_that_shows_it(kit):
    names = "wait_stream_does_nothing", "softmax_runs_on_the_wrong_stream"
    names += "memory_is_reused_too_soon", "graph_replays_only_once"
    cwd = kit.folder()
    (cwd / "broken.yaml").write_text(BROKEN)
    env = {"BROKEN_DEVICE": "sim", "BROKEN_SETUP": "simdevice.runtime:start"}
    faulty = env | {"BROKEN_FAULTS": ",".join(names), "PYTHONPATH": str(SIM)}
    run = run_level(kit, "broken.yaml", *(FAULTS[n].case_id for n in names), cwd=cwd, env=faulty)
    assert run.code == 1, run.output
    results = {result["id"]: result for result in run.results}
    for name in names:
        result = results[FAULTS[name].case_id]
        assert (result["status"], result["flaky"]) == ("fail", False)
        script = run.out / result["repro"]
        code, output = run_script(script, **env, BROKEN_FAULTS=name)
        assert (code, result["symptom"]["detail"] in output) == (1, True), output
        code, output = run_script(script, **env)
        assert code == 0, output
