"""PyTorch's device-generic files, and a vendor's own, run on the device in supervised workers."""

import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest
from helpers.checkouts import checkout, recorded_tests
from helpers.paths import SIM
from helpers.projects import project
from helpers.reports import command

MATH = "test/nn/test_math.py"
ALONE = "--conformance-no-suite"
ON_SIM = {"EXPECTED_DEVICE": "sim", "A_TOKEN": "hunter2hunter2"}
KNOWN = """
schema: 1
entries:
  - {class: TestTrouble, method: test_a_hangs, xfail: timeout, reason: it hangs}
  - {class: TestTrouble, method: test_b_crashes, xfail: crash, reason: it crashes}
  - {file: nn/test_math.py, op: abs, dtype: float64, skip: true, reason: once broken}
"""
OWN_CONFTEST = """
def pytest_addoption(parser):
    parser.addoption("--answer", type=int, required=True)
"""
OWN = """
import os

import pytest
import torch


@pytest.fixture(scope="module")
def resource():
    yield
    open("released.txt", "w").close()


def test_dies():
    os._exit(3)


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [torch.float16, torch.int8], ids=["half", "char"])
def test_has_the_device(device, dtype, resource, pytestconfig):
    assert torch.ones(1, dtype=dtype).to(device).device.type == "sim"
    assert pytestconfig.option.answer == 42


@pytest.mark.slow
def test_deselected():
    raise AssertionError
"""


@pytest.fixture(scope="module")
def run(kit):
    cwd = checkout(kit, **{"known.yaml": KNOWN})
    git = "git", "-c", "user.name=a", "-c", "user.email=a@example.org"
    for step in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", "a"]):
        subprocess.run([*git, *step], cwd=cwd, check=True)
    options = "--conformance-skiplist=known.yaml", "--conformance-timeout=4", "--junitxml=j.xml"
    env = ON_SIM | {"SIM_TROUBLES": "raises@neg@float64"}
    return kit.eager_sim(MATH, ALONE, *options, cwd=cwd, env=env)


@pytest.fixture(scope="module")
def results(run):
    return recorded_tests(run.out)


def test_each_test_runs_on_the_device_and_a_crash_or_a_hang_costs_only_itself(run, results):
    assert {name: result["status"] for name, result in results.items()} == {
        "test_agrees_abs_sim_float32": "pass",
        "test_agrees_abs_sim_float64": "skipped",
        "test_agrees_neg_sim_float32": "pass",
        "test_agrees_neg_sim_float64": "fail",
        "test_falls_back_sim": "pass",
        "test_is_on_the_device_sim": "pass",
        "test_known_upstream_sim": "unsupported",
        "test_only_on_the_cpu_sim": "unsupported",
        "test_a_hangs_sim": "timeout",
        "test_b_crashes_sim": "crash",
        "test_c_spoils_the_process_sim": "pass",
        "test_d_needs_a_clean_process_sim": "fail",
        "test_e_says_too_much_sim": "fail",
    }, run.output
    assert "in test_b_crashes" in results["test_b_crashes_sim"]["detail"]
    suite = ElementTree.parse(run.out.parent / "j.xml").find("testsuite")
    assert (run.code, suite.get("tests"), suite.get("failures")) == (1, "13", "3")


def test_a_result_names_the_test_as_it_was_written(results):
    assert results["test_agrees_neg_sim_float64"]["test"] == {
        "file": "nn/test_math.py",
        "cls": "TestMath",
        "method": "test_agrees",
        "op": "neg",
        "dtype": "float64",
        "generated_class": "TestMathSIM",
        "name": "test_agrees_neg_sim_float64",
    }


def test_the_second_try_is_in_another_process(results):
    assert results["test_d_needs_a_clean_process_sim"]["flaky"]
    assert results["test_agrees_neg_sim_float64"]["retry"]["status"] == "fail"
    assert results["test_b_crashes_sim"]["retry"] is None  # it was expected


def test_the_summary_counts_the_files_own_skips_apart_and_warns_of_the_commit(run):
    counts = (
        "nn/test_math.py: 5 passed, 2 failed, 1 flaky, 2 failed as listed, 1 skip-listed, "
        "1 skipped by the file, 1 expected by the file to fail"
    )
    assert counts in run.output
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=run.out.parent, text=True)
    assert f"the checkout is PyTorch 2.5.0a0 at commit {head[:10]}" in run.output
    assert "not device-generic: 1 test" in run.output
    assert "your own tests" not in run.output


def test_a_fallback_is_recorded_and_fails_nothing(results):
    noticed = {name: result["fallback"] for name, result in results.items() if result["fallback"]}
    assert noticed == {"test_falls_back_sim": "aten::erf will fall back to run on the CPU."}


def test_the_verdict_is_untouched_and_the_report_holds(run):
    assert (run.results, run.certificate["verdict"]) == ([], "incomplete")
    assert "The report holds" in command("verify", run.out).output
    assert "RuntimeError: no such kernel" in command("causes", run.out).output


def test_the_report_keeps_private_text_out_and_markup_as_text(run):
    for name in ("tests.jsonl", "certificate.html", "summary.md"):
        text = (run.out / name).read_text()
        assert "alert(1)" in text
        assert not any(word in text for word in ("alice", "hunter2"))
        assert name == "tests.jsonl" or "<script>alert" not in text


def test_only_workers_load_pytorchs_conftest(run):
    # The first worker, the retry worker, and one after each of the hang, the crash and the flake.
    assert len((run.out.parent / "configured.txt").read_text().split()) == 5


def test_a_vendors_ordinary_file_is_supervised_on_request_with_its_options_and_fixtures(kit):
    known = "schema: 1\nentries: {test: 'test_own.py::test_dies', xfail: crash, reason: known}\n"
    cwd = project(kit, {"test_own.py": OWN, "conftest.py": OWN_CONFTEST, "known.yaml": known})
    flags = "--conformance-supervise", "--conformance-skiplist=known.yaml", "--answer=42"
    run = kit.eager_sim("test_own.py", ALONE, *flags, "-m", "not slow", cwd=cwd)
    found = {(r["test"]["dtype"], r["status"]) for r in recorded_tests(run.out).values()}
    assert (run.code, found) == (0, {("", "crash"), ("float16", "pass"), ("int8", "pass")})
    assert (cwd / "released.txt").exists()


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([ALONE], "takes files of tests, and none was given"),
        ([ALONE, "max_norm"], "'max_norm' is part of the suite"),
        (["--conformance-only-skipped", "."], "needs a --conformance-skiplist"),
    ],
)
def test_a_run_with_nothing_to_run_is_refused(kit, args, complaint):
    run = kit.eager_sim(*args)
    assert (run.code, complaint in run.output) == (4, True), run.output


def test_a_device_that_pytorch_does_not_list_gets_the_tests_or_an_error_that_says_why(kit):
    lazy = "--device=lazy", f"--conformance-profile={SIM.parent / 'backends/lazy.yaml'}"
    files = "test/test_only_cuda.py", MATH, "-k", "on_the_device", "-n", "1"
    run = kit.run(*lazy, ALONE, *files, cwd=checkout(kit), env={"EXPECTED_DEVICE": "lazy"})
    assert recorded_tests(run.out)["test_is_on_the_device_lazy"]["status"] == "pass"
    why = "it has no test for lazy: it instantiates its classes with only_for=('cpu', 'cuda')"
    assert (run.code, why in run.output) == (1, True), run.output


@pytest.mark.slow
def test_shards_under_xdist_merge_and_a_resumed_run_adds_only_what_was_skipped(kit):
    cwd = checkout(kit, **{"known.yaml": KNOWN})
    common = f"{MATH}::TestMathSIM", "--conformance-skiplist=known.yaml"
    for number, workers in ((1, ["-n", "2"]), (2, [])):
        shard = f"--conformance-shard={number}/2", f"--conformance-out=shard{number}"
        run = kit.eager_sim(*common, ALONE, *shard, *workers, cwd=cwd, env=ON_SIM)
        assert run.code == 0, run.output
    assert "5 not run" in command("merge", *cwd.glob("shard?"), "-o", run.out).output
    assert len(recorded_tests(run.out)) == 8
    assert len((cwd / "ran.txt").read_text().split()) == 3

    again = "--conformance-resume", "--conformance-only-skipped"
    run = kit.eager_sim(*common, *again, cwd=cwd, env=ON_SIM)
    results = recorded_tests(run.out)
    assert (run.code, len(results), len((cwd / "ran.txt").read_text().split())) == (0, 8, 4)
    now_passing = results["test_agrees_abs_sim_float64"]
    assert (now_passing["status"], now_passing["excuse"]["reason"]) == ("pass", "once broken")
    assert "The report holds" in command("verify", run.out).output


@pytest.mark.slow
def test_an_interrupted_run_keeps_its_results_and_lf_finds_a_failure(kit):
    cwd, journal = checkout(kit), "conformance-report/tests.jsonl"
    env = ON_SIM | {"SIM_TROUBLES": "raises@neg@float64"}
    process = kit.start_eager_sim(MATH, ALONE, cwd=cwd, env=env)
    while process.poll() is None and not (
        (cwd / journal).exists() and "only_on_the_cpu" in (cwd / journal).read_text()
    ):
        time.sleep(0.2)
    time.sleep(1)  # the test that hangs comes next
    process.send_signal(signal.SIGTERM)
    output, _ = process.communicate(timeout=120)
    assert (process.returncode, "5 not run" in output) == (2, True), output
    assert "The report holds" in command("verify", cwd / "conformance-report").output
    run = kit.eager_sim(MATH, ALONE, "--lf", cwd=cwd, env=ON_SIM)
    assert (run.code, [*recorded_tests(run.out)]) == (0, ["test_agrees_neg_sim_float64"])


@pytest.mark.slow
def test_files_run_after_the_suite_and_a_debugger_gets_them_in_its_own_process(kit):
    cwd, case = checkout(kit), "max_norm::epsilon[renorm-float32-eager]"
    test = f"{MATH}::TestMathSIM::test_is_on_the_device_sim"
    run = kit.eager_sim(test, case, cwd=cwd, env=ON_SIM)
    assert (run.code, [*run.statuses], len(recorded_tests(run.out))) == (0, [case], 1)
    run = kit.eager_sim(test, ALONE, "--pdb", cwd=cwd, env=ON_SIM)
    assert (run.code, "1 passed" in run.output) == (0, True), run.output
