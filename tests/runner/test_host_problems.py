"""A problem on the host is not blamed on the device, and the kit leaves no process behind."""

import os
import re
import signal
import subprocess
import sys
from importlib import metadata
from xml.etree import ElementTree

import psutil
import pytest
from helpers.paths import SIM
from helpers.supervision import ADDCDIV, ADDCMUL, CASES, RECIPROCAL, is_running, message, wait_for
from packaging.version import Version

from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.model import STATUS_FOR
from conformance.runner.process import WorkerProcess
from conformance.system.processes import cause_of_death
from conformance.worker import keeper
from conformance.worker.protocol import WorkerLostError

ESCAPED = r"caf\udce9"

needs_sim = pytest.mark.skipif(
    Version(metadata.version("torch")).release < (2, 13),
    reason="the simulated device needs torch 2.13",
)


def acme(kit, setup, extends="cpu"):
    """The arguments and options of a run under a profile with that function as its set-up."""
    cwd = kit.folder()
    profile = f"schema: 1\nname: acme\nextends: {extends}\nsetup: host_troubles:{setup}\n"
    (cwd / "acme.yaml").write_text(profile)
    args = "--device=acme", "--conformance-profile=acme.yaml", "--conformance-shrink-time=0"
    return args, {"cwd": cwd, "env": {"PYTHONPATH": str(SIM)}}


@pytest.fixture
def start_worker():
    workers = []

    def start(**options):
        workers.append(
            WorkerProcess(WorkerSettings(profile=load_profile("cpu"), folder=SIM), **options)
        )
        return workers[-1]

    yield start
    for worker in workers:
        worker.stop()


def test_crash_on_the_host_is_an_error_and_in_the_call_under_test_a_crash(kit):
    args, options = acme(kit, "crashes")
    run = kit.run(*args, *CASES, **options)
    assert run.statuses == {ADDCMUL: "error", ADDCDIV: "crash", RECIPROCAL: "pass"}
    assert re.match("in the kit's own work on the host.*SIGABRT", message(run, ADDCMUL))


@pytest.mark.parametrize(("job", "status"), [("hang_on_host", "error"), ("dawdle", "timeout")])
def test_hang_is_blamed_on_who_was_at_work_and_leaves_no_process(start_worker, job, status):
    worker = start_worker()
    pids = worker.call("host_troubles:start_children", True)
    with pytest.raises(WorkerLostError, match="no answer within 2 s") as lost:
        worker.call(f"host_troubles:{job}", seconds=2)
    assert STATUS_FOR[lost.value.reason] == status
    assert not any(map(is_running, pids))


def test_killed_worker_leaves_no_process_and_got_no_unwanted_variable(start_worker, monkeypatch):
    monkeypatch.setenv("ACME_LOADER", "1")
    monkeypatch.setenv("ACME_OTHER", "1")
    worker = start_worker(without=["ACME_LOADER"])
    seen = [worker.call("host_troubles:variable", name) for name in ("ACME_LOADER", "ACME_OTHER")]
    assert seen == [None, "1"]
    pids = worker.call("host_troubles:start_children", True)
    os.kill(pids[0], signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, pids)))
    with pytest.raises(WorkerLostError, match="killed by SIGKILL"):
        worker.call("host_troubles:variable", "HOME")


def test_killed_pytest_leaves_no_process(kit):
    args, options = acme(kit, "hangs_with_children")
    noted = options["cwd"] / "pids"
    with kit.start(*args, ADDCMUL, **options) as process:
        wait_for(noted.exists)
        tree = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
        process.kill()
    pids = [*tree, *noted.read_text().split()]
    wait_for(lambda: not any(map(is_running, pids)))


def test_orphan_that_was_seen_is_found_again_where_nobody_adopts_it():
    """That is how the keeper works on macOS and Windows."""
    script = "sleep 600 & echo $!; read line"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script], **pipes) as parent:
        orphan = psutil.Process(int(parent.stdout.readline()))
        known = keeper._survey(set())
    try:
        assert orphan not in keeper._survey(set())
        assert orphan in keeper._survey(known)
    finally:
        orphan.kill()


@pytest.mark.parametrize(
    ("method", "limit", "status"), [("signal", 300, "error"), ("thread", 6, "timeout")]
)
def test_pytest_timeout_costs_one_case(kit, method, limit, status):
    args, options = acme(kit, "hangs")
    cwd = options["cwd"]
    (cwd / "conftest.py").write_text(
        "import pytest\n"
        "def pytest_itemcollected(item):\n"
        f"    if item.nodeid == {ADDCMUL!r}:\n"
        f"        item.add_marker(pytest.mark.timeout(1, method={method!r}))\n"
    )
    (cwd / "known.yaml").write_text(
        "schema: 1\nentries: [{op: addcmul, xfail: timeout, reason: spares a second try}]"
    )
    limits = f"--conformance-timeout={limit}", "--conformance-skiplist=known.yaml"
    run = kit.run(*args, *CASES, *limits, **options)
    assert run.statuses == {ADDCMUL: status, ADDCDIV: "pass", RECIPROCAL: "pass"}
    assert ("interrupted: Timeout" in message(run, ADDCMUL)) == (method == "signal")


def test_a_worker_that_starts_more_slowly_than_pytest_timeout_allows_costs_no_later_case(kit):
    args, options = acme(kit, "starts_slowly_and_hangs")
    run = kit.run(*args, *CASES, "--timeout=3", **options)
    assert run.statuses == {ADDCMUL: "error", ADDCDIV: "pass", RECIPROCAL: "pass"}


def test_private_names_that_moved_give_errors_and_cost_no_worker_for_each_case(kit):
    args, options = acme(kit, "private_names_have_moved")
    compiled = [case.replace("eager", "compiled") for case in (ADDCMUL, ADDCDIV, RECIPROCAL)]
    run = kit.run(*args, *compiled, "optimizers::fused[optim.Adam-float32-eager]", **options)
    assert [r["status"] for r in run.results] == ["error"] * 4
    assert all("whose private API has changed" in r["message"] for r in run.results)
    assert len([*options["cwd"].glob("started-*")]) <= 3  # the first, a spare, and one to retry


@needs_sim
def test_lone_surrogates_stay_text_and_the_reproduce_line_adds_to_the_path(kit):
    args, options = acme(kit, "surrogates", extends=SIM / "eager.yaml")
    run = kit.run(*args[:2], *CASES, "-n", "1", "--junitxml=junit.xml", **options)
    assert run.statuses == {ADDCMUL: "fail", ADDCDIV: "fail", RECIPROCAL: "crash"}
    assert f"raised {ESCAPED}" in message(run, ADDCMUL)
    assert f"{ESCAPED}: falling back" in message(run, ADDCDIV)
    assert f"printed {ESCAPED}\nwrote caf\ufffd" in message(run, RECIPROCAL)
    assert f"chip {ESCAPED}" in run.output
    assert (run.code, run.certificate["verdict"]) == (1, "not-conformant")
    assert all(result["repro"] for result in run.results)
    assert len(ElementTree.parse(options["cwd"] / "junit.xml").findall(".//failure")) == 3

    # The set-up module is on the user's PYTHONPATH alone, and not beside the profile.
    line = re.search(r"reproduce: (.*addcmul.*)", run.output)[1]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = os.environ | options["env"] | {"PATH": path}
    script = subprocess.run(["sh", "-c", line], env=env, capture_output=True, text=True)
    assert f"RuntimeError: raised {ESCAPED}" in script.stderr


@needs_sim
def test_lone_surrogates_stay_text_in_pytest_s_own_process(kit):
    args, options = acme(kit, "surrogates", extends=SIM / "eager.yaml")
    run = kit.run(*args, ADDCMUL, ADDCDIV, "-n", "0", "--junitxml=junit.xml", **options)
    assert run.statuses == {ADDCMUL: "fail", ADDCDIV: "fail"}
    assert all(ESCAPED in result["message"] for result in run.results)


@pytest.mark.parametrize("workers", ["0", "1"])
def test_lone_surrogate_in_a_refusal_to_start(kit, workers):
    args, options = acme(kit, "refuses")
    run = kit.run(*args, "-n", workers, "--junitxml=junit.xml", **options)
    assert run.code == 4
    assert f"refused {ESCAPED}" in run.output


def test_float64_cases_pass_where_long_double_has_64_bits(kit):
    args, options = acme(kit, "short_long_double")
    cases = [
        *(f"unary::every_value[nn.functional.{op}" for op in ("relu", "celu", "softshrink")),
        *(f"binary::special_values[{op}" for op in ("maximum", "fmin", "remainder")),
        "reductions::every_size[logsumexp",
    ]
    ids = [f"{case}-float64-eager]" for case in cases]
    run = kit.run(*args, "--conformance-level=full", *ids, **options)
    assert run.statuses == dict.fromkeys(ids, "pass")


def test_exit_code_of_a_crash_on_windows_is_named():
    assert "access violation (code 0xC0000005)" in cause_of_death(3221225477)
