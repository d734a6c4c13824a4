"""The exhaustive level finds one wrong input among many, and an offset that wraps round."""

import gc
import os
import re
import subprocess
import sys
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers.paths import SIM
from helpers.reports import HOSTILE, command, run_of, whole_level, write
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from conformance.checks.exhaustive import large_tensors
from conformance.checks.kinds import large_tensors as large_tensor_kind
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.devices import prefilter
from conformance.devices.periodic_tensors import distinct_slabs, repeated_periods
from conformance.model import Case, Result, Status, Sweep
from conformance.samples.sample import Enlargement
from conformance.worker.in_process import InProcessWorker

LEVEL = "--conformance-level=exhaustive"
MINIATURE = "--device=sim", f"--conformance-profile={SIM / 'miniature.yaml'}", LEVEL
EXP = "sweeps::every_float32[exp-float32-eager]"
LOG2 = "sweeps::every_float32[log2-float32-eager]"
SIN = "sweeps::every_float32[sin-float32-eager]"
LAYER_NORM = "huge::over_32_bits[nn.functional.layer_norm-float16-eager]"
# With the input at which the fault lies.
SWEEPS = {
    EXP: "3.016736",
    "sweeps::every_float32[tanh-float32-compiled]": "3.016736",
    "sweeps::every_float32[nn.functional.gelu-float32-eager]": "-5.033472",
    "sweeps::every_float32[sqrt-float32-eager]": "-5.033472",
    "sweeps::every_float32[isnan-float32-eager]": "nan",
    LOG2: "3.016736",
    SIN: "3.016736",
}
HUGE = (
    LAYER_NORM,
    "huge::over_32_bits[bmm-float16-compiled]",
    "huge::over_32_bits[index_select-int8-eager]",
    "huge::over_32_bits[neg-int8-eager]",
    "huge::over_31_bits[argmax-float32-eager]",
)
SPARED = ("huge::over_31_bits[bmm-float16-eager]", "sweeps::every_float32[tanh-float32-eager]")


def by_id(run):
    return {result["id"]: result for result in run.results}


@pytest.fixture(scope="module")
def faulty(kit):
    options = "-n", "0", "--conformance-shrink-time=2"
    return kit.run(*MINIATURE, *options, *SWEEPS, *HUGE, *SPARED, env={"SIM_MINIATURE": "faulty"})


def test_each_fault_fails_its_own_case_and_no_other(faulty):
    expected = dict.fromkeys([*SWEEPS, *HUGE], "fail") | dict.fromkeys(SPARED, "pass")
    assert faulty.statuses == expected
    assert not [r["id"] for r in faulty.results if "raised" in r["message"]]
    assert all(r["repro"] for r in faulty.results if r["status"] == "fail")


@pytest.mark.parametrize("case", SWEEPS)
def test_the_failure_names_the_input(case, faulty):
    assert f"input = {SWEEPS[case]}" in by_id(faulty)[case]["message"]


def test_a_wrong_float64_kernel_moves_the_prefilter_to_the_host(faulty):
    ways = {entry["id"]: entry["screened_on"] for entry in faulty.certificate["sweeps"]}
    assert (ways[EXP], ways[LOG2], ways[SIN]) == ("device", "host", "host")


def test_the_certificate_has_the_worst_error_its_input_and_a_plot(faulty):
    (entry,) = (entry for entry in faulty.certificate["sweeps"] if entry["id"] == EXP)
    assert (entry["input"], entry["bound"]) == (SWEEPS[EXP], 3.5)
    assert 9 < entry["error"] < 11  # 2**-20 of 20.4, whose ULP is 2**-19
    errors = by_id(faulty)[EXP]["sweep"]["errors"]
    assert np.flatnonzero(np.array(errors) > 1).tolist() == [128]  # between 2 and 4
    page = (faulty.out / "certificate.html").read_text(encoding="utf-8")
    assert re.search(rf"screened on the device:\s+[\d.]+ ULP at <code>{SWEEPS[EXP]}", page)
    assert len(re.findall('<path class="(?:eager|compiled)"', page)) == len(SWEEPS) + 1


def test_a_huge_failure_says_where_it_lies(faulty):
    message = by_id(faulty)["huge::over_32_bits[neg-int8-eager]"]["message"]
    start = int(re.search(r"begins at row ([\d,]+)", message)[1].replace(",", ""))
    assert start <= 2**24 // 3 < start + 4099


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=() if case in (EXP, LAYER_NORM) else pytest.mark.slow)
        for case in (*SWEEPS, *HUGE)
    ],
)
def test_reproducer_fails_only_with_the_fault(case, faulty):
    def run(traits):
        env = os.environ | {"PYTHONPATH": str(SIM), "SIM_MINIATURE": traits}
        script = [sys.executable, faulty.out / by_id(faulty)[case]["repro"]]
        return subprocess.run(script, env=env, capture_output=True, text=True)

    assert "AssertionError" in run("faulty").stderr
    assert (sound := run("")).returncode == 0, sound.stderr


def test_a_device_that_rounds_differently_passes_without_a_real_float64(kit):
    env = {"SIM_MINIATURE": "false-float64", "SIM_VARIANTS": "other_roundings"}
    run = kit.run(*MINIATURE, "-n", "0", *SWEEPS, *HUGE, env=env)
    # With AVX-512, the CPU's gelu beneath the device has a known defect.
    others = {r["id"]: r["status"] for r in run.results if not (r["excuse"] and "gelu" in r["op"])}
    assert (run.code, len(run.results), {*others.values()}) == (
        0,
        len(SWEEPS) + len(HUGE),
        {"pass"},
    )
    assert {entry["screened_on"] for entry in run.certificate["sweeps"]} == {"host"}


@pytest.mark.slow
def test_the_time_limit_is_a_chunks_and_a_small_device_is_told_the_size(kit):
    env = {"SIM_MINIATURE": "slow,cramped"}
    run = kit.run(*MINIATURE, "--conformance-timeout=6", EXP, LAYER_NORM, env=env)
    assert (run.code, run.statuses) == (0, {EXP: "pass", LAYER_NORM: "unsupported"})
    assert by_id(run)[LAYER_NORM]["message"].endswith("the case needs 1 GiB")
    problems = command("verify", run.out).output
    assert f"{EXP} passed without a sweep of every input" in problems
    assert "is unsupported, but" not in problems


@pytest.mark.slow
def test_a_huge_call_after_the_one_warning_is_not_said_to_be_on_the_device(kit):
    cwd = kit.folder()
    settings = f"extends: {SIM / 'miniature.yaml'}\ncpu_fallback: warns\n"
    (cwd / "sim.yaml").write_text(f"schema: 1\nname: sim\n{settings}")
    options = "--device=sim", "--conformance-profile=sim.yaml", LEVEL
    for traits, place in (("", "device"), ("hushed", "unobserved")):
        env = {"SIM_MINIATURE": traits, "PYTHONPATH": str(SIM)}
        run = kit.run(*options, "huge::over_31_bits[neg-float32-eager]", cwd=cwd, env=env)
        assert [result.get("ran_on", "unobserved") for result in run.results] == [place]


@pytest.mark.parametrize(
    ("case", "owner", "name"),
    [
        (EXP, prefilter, "_worst"),
        ("huge::over_31_bits[neg-int8-eager]", large_tensor_kind, "Outcome"),
    ],
)
def test_a_mistake_of_the_kit_on_the_host_fails_no_device(case, owner, name, monkeypatch):
    monkeypatch.setattr(
        large_tensors, "Enlargement", lambda bits, *a, **k: Enlargement(bits - 10, *a, **k)
    )
    monkeypatch.setattr(owner, name, Mock(side_effect=IndexError))
    worker = InProcessWorker(WorkerSettings(profile=load_profile("cpu"), supervised=False))
    assert [result.status for result in worker.run([Case.parse(case)])] == [Status.ERROR]


def test_what_a_report_says_of_a_sweep_stays_text(tmp_path):
    cases = whole_level("exhaustive")
    figures = {"worst_error": None, "worst_bound": None, "errors": [-1.0, 1e300]}
    sweep = Sweep(inputs=2**32, screened_on="host", confirmed=9, worst_input=HOSTILE, **figures)
    swept = [Result.of(case, Status.PASS, sweep=sweep) for case in cases if "sweeps" in case.family]
    report = write(tmp_path, *swept, run=run_of(cases=cases, level="exhaustive"))
    assert "</pre></title>" not in (report / "certificate.html").read_text(encoding="utf-8")
    assert command("verify", report).exit_code == 0


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 9000), st.data())
def test_no_changed_element_of_a_long_tensor_goes_unread(periods, data):
    small = torch.arange(2 * 3 * 1021, dtype=torch.int16).view(6, 1021)
    long = repeated_periods(small, periods)
    assert long[:-3].view(-1, 3, 1021).eq(small[:3]).all()
    assert long[-3:].equal(small[3:])
    row = data.draw(st.integers(0, len(long) - 4))
    long[row, 5] = -1
    found = [first + np.argwhere(slab < 0)[:, 0] for first, slab in distinct_slabs(long, 3)]
    assert np.concatenate(found).tolist() == [row // 3]


@pytest.mark.parametrize("case", [EXP, "huge::over_31_bits[neg-int8-eager]"])
def test_no_chunk_waits_for_the_garbage_collector(case, monkeypatch):
    """A GPU would be full long before that came."""
    monkeypatch.setattr(prefilter, "chunk_starts", lambda size: range(0, 9 * size, size))
    monkeypatch.setattr(
        large_tensors, "Enlargement", lambda bits, *a, **k: Enlargement(bits - 10, *a, **k)
    )
    inputs, alive = [], []

    class Watcher(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function in (torch.exp, torch.neg):
                inputs.append(weakref.ref(args[0]))
            return function(*args, **kwargs or {})

    def count():
        alive.append(sum(x() is not None for x in inputs))

    worker = InProcessWorker(
        WorkerSettings(profile=load_profile("cpu"), supervised=False), heartbeat=count
    )
    monkeypatch.setattr(gc, "collect", lambda *_: 0)
    gc.disable()
    try:
        with Watcher():
            (result,) = worker.run([Case.parse(case)])
    finally:
        gc.enable()
    count()
    assert (result.status, alive[-1]) == (Status.PASS, 0)
    assert max(alive) <= 1


@pytest.mark.whole
def test_the_cpu_at_the_real_sizes(kit):
    negation = "huge::over_31_bits[neg-int8-eager]"
    run = kit.run("--device=cpu", LEVEL, EXP, negation)
    assert by_id(run)[negation]["status_reason"] in ("within-bounds", "device-too-small")
    assert (run.statuses[EXP], by_id(run)[EXP]["sweep"]["inputs"]) == ("pass", 2**32)
