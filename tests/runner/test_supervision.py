"""Whatever a backend does, every case ends with one true result, and every report agrees."""

import json
import resource
import signal
from collections import Counter
from xml.etree import ElementTree

import pytest
from helpers.supervision import ADDCDIV, ADDCMUL, CASES, RECIPROCAL, is_running, message, wait_for


def troubled(kit, troubles, *args, **options):
    cwd = options.pop("cwd", None) or kit.folder()
    env = {"SIM_TROUBLES": troubles, "SIM_MARKER": str(cwd / "marker")}
    return kit.eager_sim(*args, "--junitxml=junit.xml", cwd=cwd, env=env, **options)


def assert_reports_agree(run, failed):
    suite = ElementTree.parse(run.out.parent / "junit.xml").find("testsuite").attrib
    counts = {status: n for status, n in run.certificate["counts"].items() if n}
    assert len(run.results) == len(run.statuses) == int(suite["tests"])
    assert counts == Counter(run.statuses.values())
    assert (int(suite["failures"]), int(suite["errors"])) == (failed, 0)
    assert run.code == (failed > 0)
    assert (f"{failed} failed" in run.output) == (failed > 0)


@pytest.mark.parametrize(
    "workers", [(), pytest.param(("-n", "2"), marks=pytest.mark.slow)], ids=["alone", "xdist"]
)
def test_each_kind_of_crash_is_its_own_case_s(kit, workers):
    troubles = "segfault@addcmul,hard_exit@addcdiv"
    run = troubled(kit, troubles, *CASES, *workers)
    assert run.statuses == {ADDCMUL: "crash", ADDCDIV: "crash", RECIPROCAL: "pass"}
    assert "SIGSEGV" in message(run, ADDCMUL)
    assert "about to read address 0" in message(run, ADDCMUL)
    assert "exited with code 3" in message(run, ADDCDIV)
    assert run.certificate["verdict"] == "not-conformant"
    assert_reports_agree(run, failed=2)


@pytest.mark.slow
def test_skiplist_can_expect_a_crash_or_a_hang(kit):
    cwd = kit.folder()
    (cwd / "known.yaml").write_text("""
        schema: 1
        entries:
          - {op: addcmul, xfail: crash, reason: aborts}
          - {op: addcdiv, xfail: timeout, reason: hangs}
    """)
    options = "--conformance-skiplist=known.yaml", "--conformance-timeout=3"
    run = troubled(kit, "abort@addcmul,hang@addcdiv", *CASES, *options, cwd=cwd)
    assert run.statuses == {ADDCMUL: "crash", ADDCDIV: "timeout", RECIPROCAL: "pass"}
    assert "SIGABRT" in message(run, ADDCMUL)
    assert not is_running((cwd / "marker").read_text())
    assert run.certificate["verdict"] == "not-conformant"
    assert_reports_agree(run, failed=0)


@pytest.mark.slow
def test_run_goes_on_through_many_crashes(kit):
    selection = "float32-eager and (addcmul or addcdiv or reciprocal) and not (forms or wide)"
    run = troubled(kit, "segfault@addcmul,abort@addcdiv", "-k", selection, "-n", "2")
    crashed = [result["op"] for result in run.results if result["status"] == "crash"]
    assert len(crashed) == sum(result["op"] != "reciprocal" for result in run.results) >= 10
    assert_reports_agree(run, failed=len(crashed))


def test_crash_in_a_shared_graph_spares_its_neighbours(kit):
    selection = "compiled and scales and float32 and (addcmul or reciprocal)"
    env = {"SIM_TROUBLES": "abort@reciprocal"}
    run = kit.sim("-k", selection, "--conformance-shrink-time=0", env=env)
    assert {r["op"]: r["status"] for r in run.results} == {"addcmul": "pass", "reciprocal": "crash"}


def test_poisoned_device_fails_one_case_and_lack_of_memory_is_no_failure(kit):
    run = troubled(kit, "poison@addcmul,out_of_memory@addcdiv", *CASES)
    assert run.statuses == {ADDCMUL: "fail", ADDCDIV: "error", RECIPROCAL: "pass"}
    assert "device-side assert" in message(run, ADDCMUL)
    assert message(run, ADDCDIV).startswith("out of memory")
    assert_reports_agree(run, failed=2)
    again = troubled(kit, "", *CASES, "-x", "--conformance-resume", cwd=run.out.parent)
    assert again.statuses == {ADDCMUL: "fail", ADDCDIV: "pass", RECIPROCAL: "pass"}


def test_exception_is_a_failure_and_never_unsupported_in_process_too(kit):
    run = troubled(kit, "raises@addcmul", *CASES, "-n", "0")
    assert run.statuses == {ADDCMUL: "fail", ADDCDIV: "pass", RECIPROCAL: "pass"}
    assert "RuntimeError: no such kernel" in run.output


def test_compiled_failure_in_process_prints_no_trace_of_the_compiler(kit):
    case = "max_norm::epsilon[renorm-float32-compiled]"
    run = kit.sim(case, "--conformance-exact", "--conformance-shrink-time=0", "-n", "0")
    assert run.statuses == {case: "fail"}
    assert "torch.__trace" not in run.output


@pytest.mark.parametrize("workers", [(), pytest.param(("-n", "1"), marks=pytest.mark.slow)])
def test_device_that_is_gone_ends_the_run_with_a_report(kit, workers):
    run = troubled(kit, "vanish@addcmul", "-k", "eager and arithmetic and not lerp", *workers)
    assert "the device is gone" in run.output
    assert run.results[0]["status"] == "crash"
    assert run.certificate["missing"] > 0
    assert (run.code, run.certificate["verdict"]) == (1, "not-conformant")


def test_flaky_case_keeps_both_attempts_and_never_certifies(kit):
    run = troubled(kit, "flaky@addcmul", *CASES)
    (flaky,) = (result for result in run.results if result["flaky"])
    assert (flaky["id"], flaky["status"], flaky["retry"]["status"]) == (ADDCMUL, "fail", "pass")
    assert run.certificate["verdict"] == "not-conformant"
    assert_reports_agree(run, failed=1)


@pytest.mark.parametrize(
    ("ending", "workers"),
    [
        (signal.SIGINT, ()),
        pytest.param(signal.SIGTERM, ("-n", "1"), marks=pytest.mark.slow),
        (signal.SIGKILL, ()),
        pytest.param(signal.SIGKILL, ("-n", "1"), marks=pytest.mark.slow),
    ],
    ids=["ctrl-c", "term-xdist", "kill", "kill-xdist"],
)
def test_ended_run_leaves_no_worker_and_resumes(kit, ending, workers):
    cwd = kit.folder()
    marker, journal = cwd / "marker", cwd / "conformance-report" / "results.jsonl"
    env = {"SIM_TROUBLES": "hang@addcdiv", "SIM_MARKER": str(marker)}

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with kit.start_eager_sim(
        *CASES, *workers, cwd=cwd, env=env, preexec_fn=as_in_a_terminal
    ) as process:
        wait_for(lambda: marker.exists() and marker.read_text() and '"id"' in journal.read_text())
        if ending is signal.SIGINT:
            assert "another run is writing" in kit.eager_sim(*CASES, cwd=cwd).output
        process.send_signal(ending)
        process.communicate(timeout=60)
    wait_for(lambda: not is_running(marker.read_text()))
    assert process.returncode != 0
    assert json.loads(journal.read_text().splitlines()[1])["id"] == ADDCMUL

    with journal.open("a") as file:
        file.write('{"id": "arithmetic::torn')
    run = kit.eager_sim(*CASES, "--conformance-resume", cwd=cwd)
    assert "3 passed" in run.output
    assert [result["id"] for result in run.results] == [ADDCMUL, ADDCDIV, RECIPROCAL]


@pytest.mark.slow
def test_full_disk_loses_no_finished_result(kit):
    cwd, cases = kit.folder(), ("-k", "eager and scales and arithmetic", "-p", "no:cacheprovider")
    whole = kit.eager_sim(*cases)
    room = (whole.out / "results.jsonl").stat().st_size - 2000

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    cut = kit.eager_sim(
        *cases, cwd=cwd, preexec_fn=limit_file_size, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    assert cut.code == 1
    assert "cannot write to" in cut.output
    assert "Traceback" not in cut.output
    kept = [json.loads(line) for line in (cut.out / "results.jsonl").read_text().split("\n")[1:3]]
    resumed = kit.eager_sim(*cases, "--conformance-resume", cwd=cwd)
    assert (resumed.code, resumed.statuses) == (0, whole.statuses)
    assert resumed.results[:2] == kept


@pytest.mark.slow
def test_directory_of_another_device_is_not_resumed_and_foreign_files_stay(kit):
    cwd = kit.folder()
    notes = cwd / "conformance-report" / "notes.txt"
    notes.parent.mkdir()
    notes.write_text("mine")
    first = kit.eager_sim(*CASES, cwd=cwd).results
    assert kit.eager_sim("-k", "mistyped", cwd=cwd).results == first
    other = kit.run("--device=cpu", *CASES, "--conformance-resume", cwd=cwd)
    assert other.code == 4
    assert "profile ('sim' and 'cpu')" in other.output
    assert (other.results, notes.read_text()) == (first, "mine")


def test_foreign_file_with_one_of_our_names_is_not_replaced(kit):
    cwd = kit.folder()
    (cwd / "certificate.html").write_text("mine")
    run = kit.eager_sim("--conformance-out=.", cwd=cwd)
    assert (run.code, (cwd / "certificate.html").read_text()) == (4, "mine")


INTERRUPTS_THE_PAGE = """
import signal
from conformance.certificate.rendering.grid import Grid

def interrupted(*args):
    Grid.__init__ = usual
    signal.raise_signal(signal.SIGINT)
    usual(*args)

usual, Grid.__init__ = Grid.__init__, interrupted
"""


def test_an_interrupt_after_the_last_case_leaves_a_whole_report(kit):
    folder = kit.folder()
    (folder / "conftest.py").write_text(INTERRUPTS_THE_PAGE)
    run = kit.run("--device=cpu", "totals::special_values[sum-float32-eager]", cwd=folder)
    assert run.code == 0, run.output
    assert (run.out / "certificate.html").exists()
