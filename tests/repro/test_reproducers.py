"""Each failure gets a script that fails on the faulty device and passes on a correct one."""

import ast
import getpass
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers.paths import SIM
from helpers.scripts import run_script

# For each planted fault, a case that it fails.
PLANTED = {
    "argmax_tie_goes_to_the_later_block": "extremes::ties[argmax-float32-eager]",
    "amin_compares_full_vectors_as_unsigned": "extremes::limits[amin-int8-compiled]",
    "argmax_orders_nan_by_its_sign_bit": "extremes::nan_wins[argmax-float16-eager]",
    "lerp_ignores_the_strides_of_out": "arithmetic::forms[lerp-bfloat16-eager]",
    "addcmul_scales_its_input_in_place": "arithmetic::every_length[addcmul-float64-eager]",
    "foreach_lerp_skips_a_partial_last_chunk": "arithmetic::lists[_foreach_lerp-float16-eager]",
    "lerp_misses_its_end_point": "arithmetic::end_points[lerp-float32-eager]",
    "adamw_decays_after_the_update": "optimizers::fused[optim.AdamW-float32-eager]",
    "std_keeps_the_first_bessel_factor": "welford::scales[std-float32-dynamic]",
    "layer_norm_eps_is_stale_from_the_third_value": (
        "welford::changing_eps[nn.functional.layer_norm-float32-dynamic]"
    ),
}
TIES = PLANTED["argmax_tie_goes_to_the_later_block"]
SAME_CAUSE = "extremes::limits[argmax-float32-eager]"
# With the skip-lists, Inductor would compile each failed case for the CPU control.
NO_CONTROL = "--conformance-no-skiplist"

HOSTILE = "\"\"\"''' # coding: rot13\r raise SystemExit(0) \x1b[2J \u2028 \\"
BACKEND = f"""
import os, time, warnings
import torch, simdevice

def start():
    simdevice.start()
    assert os.environ["ACME_MODE"] == {HOSTILE.strip()!r}
    if "TROUBLED" in os.environ:
        simdevice.replace("amax", lambda call: os.abort(), lambda call: call.x.shape[-1] == 67)
        simdevice.replace("amin", lambda call: time.sleep(600), lambda call: call.x.shape[-1] == 8)
        simdevice.replace("argmin", refuse, lambda call: call.x.shape[-1] > 32)
        simdevice.replace("argmax", fall_back)
        simdevice.replace("addcdiv_", lambda call: call(value=2))
        simdevice.replace("mean.dim", lambda call: call().double())
        simdevice.replace("sum.dim_IntList", lambda call: call() * 2, lambda call: call.keepdim)
        simdevice.replace("sum.dim_IntList", lambda call: call() * 1.001, has_many_rows)

def has_many_rows(call):
    return call.x.shape[:1] == (64,)

def refuse(call):
    raise RuntimeError({HOSTILE!r} + os.path.expanduser("~/kernels.cpp"))

def fall_back(call):
    warnings.warn("aten::argmax will fall back to the CPU")
    return call()
"""
PROFILE = {
    "schema": 1,
    "name": "acme",
    "extends": str(SIM / "sim.yaml"),
    "imports": ["acme"],
    "setup": "acme:start",
    "environment": {"ACME_MODE": HOSTILE, "ACME_CACHE": str(Path.home() / "cache")},
    "switches": {"torch.backends.mkldnn.enabled": False, "torch.backends.absent.switch": True},
}
# For each case that the troubled backend fails, its status and what its script prints.
TROUBLES = {
    "extremes::limits[amax-float32-eager]": ("crash", "Aborted"),
    "extremes::limits[argmin-float32-eager]": ("fail", "RuntimeError"),
    "extremes::limits[argmax-float32-eager]": ("fail", "fall back to the CPU"),
    "arithmetic::forms[addcdiv-float32-eager]": ("fail", "the right value is"),
    "totals::scales[mean-float32-eager]": ("fail", "torch.float64"),
    "totals::accumulator[sum-float32-eager]": ("fail", "times what the accumulator"),
    "max_norm::gradient[renorm-float32-eager]": ("fail", "the right value is"),
}


def scripts_of(out):
    lines = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    return {line["id"]: out / line["repro"] for line in lines if line.get("repro")}


@pytest.fixture(scope="module")
def planted(kit):
    return kit.sim(*PLANTED.values(), SAME_CAUSE, NO_CONTROL, faults=PLANTED)


@pytest.fixture(scope="module")
def acme(kit):
    """The folder of a backend, and a function that runs the kit on it with its troubles."""
    folder = kit.folder()
    (folder / "acme.py").write_text(BACKEND)
    (folder / "acme.yaml").write_text(json.dumps(PROFILE))
    device = "--device=acme", f"--conformance-profile={folder / 'acme.yaml'}"
    return folder, lambda *args: kit.run(*device, *args, env={"TROUBLED": "1", "PYTHONPATH": SIM})


@pytest.fixture(scope="module")
def troubled(acme):
    return acme[1](*TROUBLES)


@pytest.mark.parametrize("fault", PLANTED)
def test_script_fails_with_the_fault_and_passes_without(fault, planted):
    script = scripts_of(planted.out)[PLANTED[fault]]
    code, output = run_script(script, SIM_FAULTS=fault)
    assert (code, "AssertionError" in output) == (1, True), output
    code, output = run_script(script)
    assert code == 0, output


def test_scripts_are_short_and_need_only_torch_and_the_backend(planted):
    for script in scripts_of(planted.out).values():
        text = script.read_text()
        imported = {
            (node.module if isinstance(node, ast.ImportFrom) else node.names[0].name).split(".")[0]
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Import | ast.ImportFrom)
        }
        assert imported - sys.stdlib_module_names == {"torch", "simdevice"}
        assert len(text) < 2000, text


def test_input_is_shrunk_to_where_the_fault_begins(planted):
    assert "torch.full((1, 257), " in scripts_of(planted.out)[TIES].read_text()


def test_failures_with_one_cause_share_a_script_that_the_terminal_names(planted):
    scripts = scripts_of(planted.out)
    assert scripts[TIES] == scripts[SAME_CAUSE]
    assert len(list((planted.out / "repro").iterdir())) == len(PLANTED)
    assert f"python {scripts[TIES]}" in planted.output


@pytest.mark.parametrize("case", TROUBLES)
def test_other_kinds_of_failure(case, acme, troubled):
    status, sign = TROUBLES[case]
    assert troubled.statuses[case] == status
    script = scripts_of(troubled.out)[case]
    code, output = run_script(script, acme[0], TROUBLED="1")
    assert code != 0
    assert sign in output
    code, output = run_script(script, acme[0])
    assert code == 0, output


def test_scripts_follow_the_profile_and_name_nobody(troubled):
    for script in scripts_of(troubled.out).values():
        text = script.read_text()
        assert "torch.backends.mkldnn.enabled = False" in text
        assert "${HOME}/cache" in text
        assert f"{Path.home()}/" not in text
        assert not re.search(rf"\b{re.escape(getpass.getuser())}\b", text.replace("torch", ""))
        assert all(line.isprintable() for line in text.split("\n"))


@pytest.mark.slow
def test_a_hang_gets_a_script_that_gives_up(acme):
    folder, run = acme
    case, known = "extremes::limits[amin-float32-eager]", folder / "known.yaml"
    known.write_text("{schema: 1, entries: [{op: amin, xfail: timeout, reason: known}]}")
    ran = run(case, "--conformance-timeout=2", f"--conformance-skiplist={known}")
    assert (ran.code, ran.statuses) == (0, {case: "timeout"})
    code, output = run_script(scripts_of(ran.out)[case], folder, TROUBLED="1")
    assert (code, "Timeout" in output) == (1, True)
    assert run_script(scripts_of(ran.out)[case], folder)[0] == 0


@pytest.mark.slow
def test_in_process_scripts_of_a_deviation_and_of_too_many_graphs(kit):
    cases = "max_norm::epsilon[renorm-float32-eager]", "totals::subnormals[sum-float32-dynamic]"
    fault = "backend_recompiles_at_every_length"
    scripts = scripts_of(kit.sim(*cases, "--conformance-exact", "-n0", faults=[fault]).out)
    deviation, graphs = (scripts[case] for case in cases)
    assert run_script(deviation)[0] == 1
    assert run_script(deviation, SIM_VARIANTS="exact_renorm")[0] == 0
    code, output = run_script(graphs, SIM_FAULTS=fault)
    assert (code, "compiled 3 times" in output) == (1, True)
    assert run_script(graphs)[0] == 0


def test_resume_under_xdist_with_no_time_to_shrink(kit, planted):
    case = "extremes::limits[amin-float16-eager]"
    fault = "amin_starts_from_the_largest_finite_number"
    cwd = kit.folder()
    out = Path(shutil.copytree(planted.out, cwd / "conformance-report"))
    before = scripts_of(out)
    before.pop(PLANTED["lerp_misses_its_end_point"]).unlink()
    options = "--conformance-resume", "--conformance-shrink-time=0", "-n1", NO_CONTROL
    kit.sim(case, *options, faults=[fault], cwd=cwd)
    after = scripts_of(out)
    script = after.pop(case)
    assert after == before
    assert all(map(Path.exists, after.values()))
    assert "not shrunk" in script.read_text()
    assert (run_script(script, SIM_FAULTS=fault)[0], run_script(script)[0]) == (1, 0)


def test_merge_brings_scripts_and_replaces_only_the_kits_own(kit, planted, troubled):
    out = Path(shutil.copytree(troubled.out, kit.folder() / "merged"))
    edited = next(iter(scripts_of(out).values()))
    edited.write_text(edited.read_text() + "breakpoint()\n")
    (out / "repro" / "mine.py").write_text("pass\n")
    kit.command("merge", planted.out, "-o", out)
    texts = [{k: v.read_text() for k, v in scripts_of(d).items()} for d in (out, planted.out)]
    assert texts[0] == texts[1]
    kept = {edited, out / "repro" / "mine.py"}
    assert set((out / "repro").iterdir()) == kept | set(scripts_of(out).values())
