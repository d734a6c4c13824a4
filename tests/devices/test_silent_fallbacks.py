"""A fallback to the CPU is seen without a warning, and nothing else is taken for one."""

import json
import subprocess
import sys

import pytest
import torch
from helpers.paths import BACKENDS, SIM
from helpers.scripts import run_script

from conformance.config.errors import ConfigError
from conformance.config.profile import load_profile
from conformance.devices import execution_trace
from conformance.devices.silent_fallbacks import fallback_observers

FALL_BACK = {
    "renorm": "aten::renorm went through PyTorch's CPU fallback",
    "renorm again": "aten::renorm",
    "sin in float64": "aten::sin",
    "var by a fraction": "aten::var.correction copied its operand",
    "scatter amax": "aten::scatter_reduce.two",
    "scatter alone": "aten::scatter_reduce.two",
    "lu of one": "aten::linalg_lu_factor_ex",
    "exp after a scalar": "aten::exp",
    "tanh's gradient": "aten::tanh_backward",
    "cos": "simdevice.silent:counts grew for fallbacks",
    "compiled renorm": "aten::renorm",
    "compiled gradient": "aten::tanh_backward",
    "compiled cos": "simdevice.silent:counts",
    "compiled on the host": "the compiled code copied its inputs",
    **{f"sinc{when}": "kernel [sinc]" for when in ("", " again", " in another dtype")},
    **{f"hypot{when}": "aten::hypot.out" for when in ("", " again", " in another dtype")},
}


@pytest.fixture(scope="module")
def noticed():
    command = [sys.executable, SIM / "watched_calls.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Execution Trace Observer" not in done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", FALL_BACK)
def test_a_fallback_is_seen_and_named(noticed, name):
    assert FALL_BACK[name] in noticed[name]["notice"]


def test_nothing_else_is_taken_for_one(noticed):
    assert {name for name, seen in noticed.items() if seen["notice"]} == set(FALL_BACK)


def test_a_kind_of_call_that_stays_on_the_device_is_traced_once(noticed):
    assert [noticed[name]["traces"] for name in ("add", "add again", "compiled add")] == [1, 0, 1]


def test_only_a_warning_that_may_depend_on_the_dtype_needs_a_new_process(noticed):
    doubtful = [name for name, seen in noticed.items() if not seen["certain"]]
    assert doubtful == ["sinc in another dtype"]


@pytest.mark.parametrize(("is_generic", "is_fallback"), [(True, False), (False, True)])
def test_a_round_trip_counts_only_in_the_backends_own_kernel(is_generic, is_fallback):
    overload = "aten::tensor_split.tensor_indices_or_sections" if is_generic else "aten::renorm"
    here, there = [execution_trace.Tensor(6, "cuda:0")], [execution_trace.Tensor(6, "cpu")]
    library = torch.library.Library("aten", "IMPL")
    library.impl("renorm", lambda *args: None, "VE")
    events = {
        3: execution_trace.Event(overload, overload, 2, here, here),
        4: execution_trace.Event("a vendor's span", "", 3, [], []),
        5: execution_trace.Event("aten::to", "aten::to.device", 4, here, there),
        6: execution_trace.Event("aten::to", "aten::to.device", 4, there, here),
    }
    assert bool(execution_trace.kernel_on_cpu(events, "ve")) == is_fallback


def test_stock_devices_are_not_traced():
    for name in ("cpu", "cuda"):
        assert fallback_observers(load_profile(name), torch.device(name)) == []


@pytest.mark.parametrize(
    ("counter", "cause"),
    [("no_such_module:count", "cannot be read: ModuleNotFound"), ("os:getcwd", "must return a")],
)
def test_a_bad_counter_is_named(counter, cause):
    profile = load_profile("cuda").model_copy(update={"fallback_counter": counter})
    with pytest.raises(ConfigError, match=f"fallback_counter {counter} {cause}"):
        fallback_observers(profile, torch.device("cuda"))


def test_a_silent_fallback_fails_and_its_script_shows_it(kit, tmp_path):
    kinds = {"addcdiv": "silent", "addcmul": "round_trip", "reciprocal": "counted"}
    troubles = ",".join(f"{kind}@{op}" for op, kind in kinds.items())
    profile = tmp_path / "own.yaml"
    settings = "cpu_fallback: never\nfallback_counter: simdevice.silent:counts"
    profile.write_text(f"schema: 1\nname: own\nextends: {SIM / 'eager.yaml'}\n{settings}\n")
    run = kit.run(
        "--device=own",
        f"--conformance-profile={profile}",
        "--conformance-shrink-time=1",
        *(f"arithmetic::scales[{op}-float32-eager]" for op in (*kinds, "div")),
        env={"PYTHONPATH": str(SIM), "SIM_TROUBLES": troubles},
    )
    outcomes = {result["op"]: (result["status"], result["ran_on"]) for result in run.results}
    assert outcomes == dict.fromkeys(kinds, ("fail", "cpu")) | {"div": ("pass", "device")}
    assert run.certificate["environment"]["fallback_observers"] == ["profiler", "counter"]
    for script in (run.out / result["repro"] for result in run.results if result["op"] in kinds):
        code, output = run_script(script, SIM_TROUBLES=troubles)
        assert (code, "AssertionError" in output) == (1, True), output
        assert run_script(script)[0] == 0


def test_lazy_tensors_fall_back_where_their_own_counters_say(kit):
    profile = BACKENDS / "lazy.yaml"
    run = kit.run(
        "--device=lazy",
        f"--conformance-profile={profile}",
        "--conformance-shrink-time=0",
        "arithmetic::scales[div-float32-eager]",
        "arithmetic::scales[lerp-float32-eager]",
    )
    assert {r["op"] for r in run.results if r["ran_on"] == "cpu"} == {"lerp"}
