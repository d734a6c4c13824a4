"""`conformance fuzz` passes a correct compiler, and catches and shrinks wrong rewrites."""

import json
import re
from dataclasses import replace

import pytest
from helpers.paths import SIM
from helpers.scripts import run_script

from conformance.fuzz.findings import Findings
from conformance.model import Reason, Result
from conformance.programs.plan import fixed_cases

REWRITER = "--device=rewriter", f"--profile={SIM / 'rewriter.yaml'}"


def fuzz(kit, *args, rewrite="", cwd=None):
    """Run one graph of programs, since a graph that has begun is finished."""
    options = "--seconds=0.001", "--workers=1", *args
    run = kit.command("fuzz", *REWRITER, *options, env={"REWRITE": rewrite}, cwd=cwd)
    return replace(run, out=run.out.with_name("conformance-fuzz"))


def test_a_correct_compiler_passes_and_a_seed_repeats(kit):
    first = fuzz(kit, "--seed=1")
    assert first.code == 0, first.output
    assert [result["status"] for result in first.results] == ["pass"] * 8
    assert {"id", "op", "status", "message"} <= first.results[0].keys()
    assert "8 programs of the seed 1" in (first.out / "fuzz.html").read_text()
    assert not (first.out / "certificate.json").exists()
    before = first.results
    assert fuzz(kit, "--seed=1", cwd=first.out.parent).results == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rewrite", "seed", "words"),
    [
        ("looks_through_a_transpose", 2, "is wrong in"),
        ("drops_a_copy", 70, "is wrong in"),
        ("forgets_to_accumulate", 7, "the gradient for"),
        ("cannot_fuse", 2, "cannot fuse"),
    ],
)
def test_a_wrong_rewrite_is_caught_and_shrunk(kit, rewrite, seed, words):
    run = fuzz(kit, f"--seed={seed}", rewrite=rewrite)
    failed = [result for result in run.results if result["status"] != "pass"]
    assert run.code == 1, run.output
    assert 0 < len(failed) < len(run.results)
    for result in failed:
        assert words in result["message"]
        assert result["symptom"]["stage"] == "the backend's compiler"
        assert int(re.search(r"steps to (\d+)", result["message"])[1]) <= 5
    script = run.out / failed[0]["repro"]
    assert script.name in run.output
    assert failed[0]["repro"] in (run.out / "fuzz.html").read_text()
    assert run_script(script, REWRITE=rewrite)[0] == 1
    code, output = run_script(script, REWRITE="")
    assert code == 0, output


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--seconds=0", "--seconds takes a positive number"),
        ("--seconds=soon", "--seconds takes a positive number"),
        ("--seed=-1", "--seed takes a whole number"),
        ("--workers=0", "--workers takes a whole number"),
        ("--profile=absent.yaml", "absent.yaml"),
    ],
)
def test_bad_usage_names_its_cause(kit, option, words):
    run = fuzz(kit, option)
    assert (run.code, words in run.output) == (4, True), run.output


def test_crashes_are_grouped_by_their_shrunk_programs():
    findings = Findings()
    crash = Result.because(next(fixed_cases()), Reason.WORKER_DIED, "killed by SIGSEGV")
    for line in ("t0 = x0.flip(0)", "t0 = x0.sum()", "t0 = x0.sum()"):
        findings.add(crash, f"def program(x0):\n    {line}\n    return [t0]\n")
    assert [finding.programs for finding in findings.new] == [2, 1]


def test_a_profile_without_a_compiler_is_refused(kit):
    run = kit.command("fuzz", "--device=sim", f"--profile={SIM / 'eager.yaml'}")
    assert (run.code, "has no `compile`" in run.output) == (4, True), run.output


def test_another_kind_of_report_is_not_overwritten(kit):
    folder = kit.folder()
    journal, line = folder / "results.jsonl", json.dumps({"schema": 1, "kit": "0.2.0"})
    journal.write_text(line)
    run = fuzz(kit, "-o", folder)
    assert (run.code, "choose another directory" in run.output) == (4, True), run.output
    assert journal.read_text() == line
