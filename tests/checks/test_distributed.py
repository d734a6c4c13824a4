"""The distributed checks pass gloo, catch planted faults, and survive the loss of a rank."""

import getpass
import os
import subprocess
import sys

import psutil
import pytest
from broken_collectives import FAULTS
from helpers.paths import SIM
from helpers.profiles import profile_with
from helpers.reports import command

from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.model import Case, Reason
from conformance.runner.process import WorkerProcess
from conformance.worker.protocol import WorkerLostError

BROKEN = "{schema: 1, name: cpu, extends: cpu, device_type: cpu, setup: 'broken_collectives:start'"
LOSSES = "raises_on_one_rank", "crashes", "hangs"
TESTED_APART = *LOSSES, "stops_after_a_refusal", "has_no_product", "sums_unsigned_rightly"
FAMILIES = "one_rank", "two_ranks", "three_ranks", "all_ranks"
FULL = "--conformance-level=full"


def case_of(fault, family="two_ranks"):
    return f"{family}::{FAULTS[fault][2]}"


def write_profile(folder, *faults):
    (folder / "faults").write_text(" ".join(faults))
    environment = f"environment: {{FAULT_FILE: '{folder / 'faults'}'}}"
    (folder / "cpu.yaml").write_text(f"{BROKEN}, {environment}}}")
    return folder / "cpu.yaml"


def ranks():
    children = psutil.Process().children(recursive=True)
    alive = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
    return {each for each in alive if "rank_process" in " ".join(each.cmdline())}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Give a worker, and a function that runs a fault's case with or without that fault."""
    folder = tmp_path_factory.mktemp("ranks")
    worker = WorkerProcess(WorkerSettings(profile=load_profile("cpu", write_profile(folder))), 1)

    def run(fault, is_planted=True, seconds=200):
        (folder / "faults").write_text(fault if is_planted else "")
        return worker.run([Case.parse(case_of(fault))], timeout_factor=seconds)[0]

    yield worker, run
    worker.stop()


@pytest.mark.parametrize("fault", [name for name in FAULTS if name not in TESTED_APART])
def test_a_case_passes_gloo_and_catches_its_fault(bench, fault):
    _, run = bench
    correct = run(fault, is_planted=False)
    assert correct.status == "pass", correct.message
    before = ranks()
    broken = run(fault)
    assert (broken.status, broken.symptom.kind) == ("fail", "value"), broken.message
    assert len(before) == 2
    assert ranks() == before


def test_a_backend_that_takes_the_unsigned_dtypes_passes_more_calls_than_gloo(bench):
    gloo, wider = (bench[1]("sums_unsigned_rightly", is_planted) for is_planted in (False, True))
    assert wider.status == "pass", wider.message
    assert sum(gloo.dropped.values()) - sum(wider.dropped.values()) == 3


def test_ranks_talk_over_loopback_only(bench):
    bench[1]("does_not_wait", is_planted=False)
    addresses = {each.laddr.ip for rank in ranks() for each in rank.net_connections()}
    assert addresses
    assert addresses <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("capability", ["rooted_collectives", "send_recv"])
def test_the_probe_finds_a_capability(bench, capability):
    worker, _ = bench
    assert worker.call("conformance.probe.capabilities:finding", capability, 200) == ["works", ""]


def test_a_backend_without_products_fails_until_it_disclaims_them(bench, tmp_path):
    worker, run = bench
    assert "PRODUCT is not supported" in run("has_no_product").message
    found = worker.call("conformance.probe.capabilities:finding", "product_reduction", 200)
    assert found[0] == "absent"

    profile = load_profile("cpu", write_profile(tmp_path, "has_no_product"))
    profile = profile.model_copy(
        update={"unsupported_capabilities": {"product_reduction": "None."}}
    )
    disclaiming = WorkerProcess(WorkerSettings(profile=profile), 1)
    try:
        (result,) = disclaiming.run([Case.parse(case_of("has_no_product"))], timeout_factor=200)
    finally:
        disclaiming.stop()
    assert result.status == "pass", result.message


def test_ranks_that_a_refusal_has_spoilt_are_replaced_and_fail_no_case(bench):
    result = bench[1]("stops_after_a_refusal")
    assert result.status == "pass", result.message
    assert "stopped working after it raised for 1031 elements of torch.complex64" in result.note
    assert not ranks()


def test_a_lost_rank_costs_one_case_and_leaves_no_process(bench):
    _, run = bench
    crashed = run("crashes")
    assert crashed.status == "crash"
    assert "rank 1 was killed by SIGSEGV" in crashed.message
    assert not ranks()
    assert run("hangs", is_planted=False).status == "pass"
    hung = ranks()
    with pytest.raises(WorkerLostError) as lost:
        run("hangs", seconds=1)
    assert lost.value.reason is Reason.WORKER_HUNG
    assert len(hung) == 2
    assert not any(rank.is_running() for rank in hung)


@pytest.mark.parametrize(
    ("families", "losses", "workers"),
    [
        # Each rank imports torch, and a loss or a second try starts them all again.
        pytest.param(FAMILIES[:2], 1, ["-n0"], marks=pytest.mark.slow),
        pytest.param(FAMILIES, 3, [], marks=pytest.mark.whole),
    ],
    ids=["few", "all"],
)
def test_a_run_reports_each_fault_with_a_script_that_shows_it(kit, families, losses, workers):
    cwd, env = kit.folder(), {"PYTHONPATH": os.pathsep.join([str(SIM), *sys.path])}
    expected = {case_of("saturates", family): "fail" for family in families}
    expected |= zip(map(case_of, LOSSES), ("fail", "crash", "timeout")[:losses], strict=False)
    expected["two_ranks::views[all_reduce-float32-eager]"] = "fail"  # stock gloo's own
    expected[case_of("does_not_wait")] = "pass"
    profile = f"--conformance-profile={write_profile(cwd, 'saturates', *LOSSES)}"
    options = FULL, "--conformance-no-skiplist", "--conformance-timeout=20", *workers
    run = kit.run("--device=cpu", profile, *options, *expected, cwd=cwd, env=env)
    assert (run.code, run.statuses) == (1, expected), run.output
    results = {result["id"]: result for result in run.results}
    assert "the link is down\non rank 1" in results[case_of("raises_on_one_rank")]["message"]
    result = results[case_of("saturates")]
    env["USER"] = getpass.getuser()  # the script spells the fault file's path with it
    script = [sys.executable, run.out / result["repro"]]
    ran = subprocess.run(script, env=os.environ | env, capture_output=True, text=True, check=False)
    assert (ran.returncode, result["symptom"]["detail"] in ran.stderr) == (1, True), ran.stderr
    (cwd / "faults").write_text("")
    subprocess.run(script, env=os.environ | env, check=True)


@pytest.mark.slow
def test_with_one_device_a_case_says_how_many_it_needs(kit):
    cwd = kit.folder()
    backend = "torch.distributed.Backend.register_backend('simccl', print, devices=['sim'])"
    options = *profile_with(cwd, "", backend), FULL, case_of("saturates", "three_ranks")
    run = kit.run(*options, cwd=cwd, env={"PYTHONPATH": str(SIM)})
    (result,) = run.results
    assert (run.code, result["status"]) == (0, "unsupported")
    assert "it needs 3 devices" in result["message"]
    assert "is unsupported, but" not in command("verify", run.out).output
