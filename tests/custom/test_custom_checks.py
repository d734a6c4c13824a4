"""A vendor's checks catch planted faults, and every command reports them apart from the suite."""

import json
import shutil
import signal
from collections import defaultdict
from pathlib import Path

import pytest
from helpers.paths import SIM
from helpers.projects import project
from helpers.scripts import run_script
from typer.testing import CliRunner

from conformance.certificate.verdict import certify, read_report
from conformance.cli import app
from conformance.model import Case, Reason, Result
from conformance.runner.pool import Role, WorkerPool
from conformance.runner.supervisor import Supervisor

HERE = Path(__file__).parent
OF_THE_SUITE = "max_norm::epsilon[renorm-float32-eager]"
OPTIONS = "--device=sim", "--conformance-profile=sim.yaml"
FAULTS = {
    "custom::every_length[acme.tanh_form-float16-eager]": "fail",
    "custom::every_length[acme.tanh_lambda-float32-eager]": "fail",
    "custom::every_length[acme.dropped_tail-bfloat16-eager]": "fail",
    "custom::strided[acme.ignored_strides-bfloat16-eager]": "fail",
    "custom::backward[acme.wrong_gradient-float32-eager]": "fail",
    "custom::special_values[acme.swallowed_nan-float16-eager]": "fail",
    "custom::every_length[acme.crash-float16-eager]": "crash",
}
CORRECT = [
    "custom::strided[acme.fused-float16-eager]",
    "custom::batched[acme.fused-float32-eager]",
    "custom::special_values[acme.unfused-bfloat16-eager]",
    "custom::written_argument[acme.scale-float32-eager]",
    "custom::every_length[acme.wrong_gradient-float32-eager]",
    "custom::scales[acme.ignored_strides-float32-eager]",
]
CASES = [OF_THE_SUITE, *CORRECT, *FAULTS]
ENV = {"PYTHONPATH": f"{SIM}:{HERE.parents[1]}"}


def command(*args):
    return CliRunner().invoke(app, [*map(str, args)])


def vendor(kit):
    files = {path.name: path.read_text() for path in HERE.glob("faulty_*.py")}
    profile = f"schema: 1\nname: sim\nextends: {SIM / 'eager.yaml'}\nchecks: faulty_checks\n"
    return project(kit, files | {"sim.yaml": profile})


@pytest.fixture(scope="module")
def run(kit):
    return kit.run(*OPTIONS, *CASES, cwd=vendor(kit), env=ENV)


def test_each_fault_is_caught_and_correct_kernels_pass(run):
    assert run.statuses == {OF_THE_SUITE: "deviation", **dict.fromkeys(CORRECT, "pass"), **FAULTS}
    assert run.code == 1


@pytest.mark.parametrize("case", FAULTS)
def test_the_reproducer_shows_the_fault(kit, run, case):
    script = run.out / next(result["repro"] for result in run.results if result["id"] == case)
    if "lambda" in case:  # only this one needs the kit
        ran = kit.run(script.stem, module="runpy", cwd=script.parent, env=with_vendor(run))
        code, output = ran.code, ran.output
    else:
        code, output = run_script(script, run.out.parent, SIM_COMPILER="off")
    is_crash = FAULTS[case] == "crash"
    assert code == (-signal.SIGSEGV if is_crash else 1)
    assert ("Segmentation fault" if is_crash else "and the right value is") in output


def with_vendor(run):
    return {"PYTHONPATH": f"{ENV['PYTHONPATH']}:{run.out.parent}", "PYTHONDONTWRITEBYTECODE": "1"}


def test_the_certificate_is_that_of_the_suite_alone(run):
    report = read_report(run.out)
    alone = certify(report.run.model_copy(update={"custom": []}), report.results)
    assert run.certificate | {"custom": None} == alone.plain()
    assert run.certificate["counts"]["fail"] == 0
    assert len(run.certificate["custom"]["causes"]) == len(FAULTS)
    page = (run.out / "certificate.html").read_text()
    before, _, section = page.partition('<section id="custom">')
    assert "acme." not in before
    assert all(case in section for case in FAULTS)
    assert "acme.crash: crashes" in (run.out / "summary.md").read_text()


def test_verify_holds_until_a_custom_result_is_edited(run, tmp_path):
    assert "The report holds." in command("verify", run.out).output
    journal = shutil.copytree(run.out, tmp_path / "report") / "results.jsonl"
    journal.write_text(journal.read_text().replace('"status":"crash"', '"status":"pass"'))
    assert "acme.crash-float16-eager] was edited" in command("verify", journal.parent).output


def test_causes_lists_them_apart_and_writes_their_bug_reports(run):
    suite, custom = command("causes", run.out).output.split("Custom operators")
    assert "No case of the suite failed" in suite
    assert "acme.ignored_strides: wrong when a tensor has strides" in custom
    assert "faulty_kernels.crash(x0, x1, x2)" in command("causes", run.out, "--report", 1).output


def test_a_skip_list_from_the_run_makes_its_resumption_green(kit, run):
    cwd = vendor(kit)
    shutil.copytree(run.out, cwd / run.out.name)
    known = cwd / "known.yaml"
    assert command("skiplist", "update", run.out, "-o", known).exit_code == 0
    more = "custom::scales[acme.fused-float32-eager]"
    options = "--conformance-resume", f"--conformance-skiplist={known}"
    again = kit.run(*OPTIONS, *options, *CASES, more, cwd=cwd, env=ENV)
    assert (again.code, again.statuses) == (0, run.statuses | {more: "pass"})
    assert f"{len(FAULTS)} xfailed" in again.output
    changes = command("diff", run.out, again.out)
    assert f"Only in the new report (custom operators) (1):\n  {more}" in changes.output
    command("merge", run.out, again.out, "-o", cwd / "merged")
    assert "The report holds." in command("verify", cwd / "merged").output
    assert len(read_report(cwd / "merged").custom) == len(CASES)


def test_diff_fails_on_a_custom_regression(run, tmp_path):
    header, *lines = (run.out / "results.jsonl").read_text().splitlines()
    passing = [json.dumps(json.loads(line) | {"status": "pass"}) for line in lines[1:]]
    (tmp_path / "results.jsonl").write_text("\n".join([header, lines[0], *passing, ""]))
    changes = command("diff", tmp_path, run.out)
    assert changes.exit_code == 1
    assert changes.output.startswith(f"Regressions (custom operators) ({len(FAULTS)}):")


def test_no_custom_case_runs_in_a_worker_of_the_suite():
    pool, roles = WorkerPool(None, start=object), defaultdict(set)

    def fail(role, cases, *_):
        roles[cases[0].family].add(role)
        return [Result.because(case, Reason.WRONG) for case in cases]

    pool.run = fail
    for case_id in (OF_THE_SUITE, CORRECT[0]):
        Supervisor(pool).run([Case.parse(case_id)])
    assert roles == {"max_norm": {Role.MAIN, Role.RETRY}, "custom": {Role.CUSTOM, Role.ASIDE}}


@pytest.mark.slow
def test_shards_under_xdist_merge_into_the_whole(kit):
    selection = "custom", "-k", "acme.fused or acme.unfused"
    shards = [
        kit.run(*OPTIONS, *selection, f"--conformance-shard={n}/2", xdist, cwd=vendor(kit), env=ENV)
        for n, xdist in ((1, "-n2"), (2, "-n0"))
    ]
    assert shards[0].statuses.keys().isdisjoint(shards[1].statuses)
    out = kit.folder()
    merged = command("merge", *(shard.out for shard in shards), "-o", out)
    assert "acme.fused: 19 pass\n" in merged.output
    assert "acme.unfused: 18 pass\n" in merged.output
    assert "The report holds." in command("verify", out).output
