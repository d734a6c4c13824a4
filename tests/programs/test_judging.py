"""A known defect in a program excuses itself alone, and a crash is shrunk."""

import pytest
from helpers.paths import SIM
from helpers.scripts import run_script

from conformance.checks.kinds.program_judging import judge_together
from conformance.config.defects import KnownDefects, defects
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.devices import graph
from conformance.execution.check import check_of
from conformance.judging.judge import Judge
from conformance.model import Case, Mode, Stage, Symptom
from conformance.numerics.dtypes import FLOAT32
from conformance.programs import steps
from conformance.programs.plan import fixed_cases
from conformance.programs.program import Input, Line, Program
from conformance.programs.trial import Trials
from conformance.worker.in_process import start_device

UNFOLD = "compiled-write-through-unfold-zeroes-the-rest"
CASE = Case("programs.inference", "views_1", "float32", Mode.COMPILED)
TWO_PARTS = Program(
    (Input("x0", FLOAT32, (3,), seed=1), Input("x1", FLOAT32, (2, 2), seed=1)),
    (
        Line("t0", steps.view(""), "x0.unfold(0, 2, 2)"),
        Line("t1", steps.write(""), "t0.add_(1)"),
        Line("t2", steps.view(""), "x1.transpose(0, 1)"),
        Line("t3", steps.exact(""), "t2 * 2"),
    ),
    ("t0", "t3"),
)


@pytest.mark.parametrize("rewrite", ["", "looks_through_a_transpose"])
def test_the_rest_of_a_program_is_judged_after_a_known_defect(monkeypatch, rewrite):
    monkeypatch.setenv("REWRITE", rewrite)
    monkeypatch.syspath_prepend(SIM)
    device = start_device(WorkerSettings(profile=load_profile("rewriter", SIM / "rewriter.yaml")))
    judge = Judge(CASE, device, KnownDefects(on_device=frozenset({UNFOLD})))
    judge_together({judge: TWO_PARTS}, Trials(device, heartbeat=lambda: None))
    result = judge.result()
    assert [met.defect for met in result.defects] == [UNFOLD]
    assert result.waived == (not rewrite)
    assert result.symptom.manner == ("transpose, mul" if rewrite else "unfold, add_")


def test_an_exception_of_one_program_does_not_hide_that_of_two_together(monkeypatch):
    def compiled(function, *_):
        def run(*inputs):
            if any(x.shape == (5,) for x in inputs):
                raise RuntimeError("alone")
            if inputs[1:]:
                raise RuntimeError("together")
            return function(*inputs)

        return run

    monkeypatch.setattr(graph, "compiled", compiled)
    device = start_device(WorkerSettings(profile=load_profile("cpu")))
    line = Line("t0", steps.exact(""), "x0 * 2")
    programs = {
        Judge(CASE, device, KnownDefects()): Program(
            (Input("x0", FLOAT32, (n,), 0),), (line,), ("t0",)
        )
        for n in (5, 6, 7)
    }
    judge_together(programs, Trials(device, heartbeat=lambda: None))
    for judge, words in zip(programs, ("alone", "together", "together"), strict=True):
        assert words in judge.result().message


def test_a_step_that_is_disclaimed_is_left_out_or_else_the_program_is_unsupported(kit, tmp_path):
    profile = tmp_path / "acme.yaml"
    profile.write_text(
        f"schema: 1\nname: rewriter\nextends: {SIM / 'rewriter.yaml'}\n"
        "unsupported: [{op: nn.functional.conv2d, mode: [compiled, dynamic], reason: no kernel}]\n"
    )
    cases = [case.id for case in fixed_cases() if case.op.startswith("conv_norm")][:8]
    options = "--device=rewriter", f"--conformance-profile={profile}"
    run = kit.run(*options, "--conformance-level=exhaustive", *cases, env={"PYTHONPATH": str(SIM)})
    assert set(run.statuses.values()) == {"pass", "unsupported"}, run.output
    lacks = {result["lacks"].partition(" in ")[0] for result in run.results}
    assert lacks == {"", "nn.functional.conv2d"}
    assert "The report holds" in kit.command("verify", run.out).output


def test_a_defect_is_not_taken_for_the_same_fault_at_another_stage():
    defect = defects()[UNFOLD]
    shown = [s for s in Stage if defect.shows_as(defect.scope[0], Symptom(kind="value", stage=s))]
    assert shown == [Stage.AOT_AUTOGRAD]


def uses_an_expansion(case):
    lines = check_of(case).program(case).lines
    expanded = {line.name for line in lines if "expand" in line.operators}
    return any(line.operands[0] in expanded for line in lines if line.operands)


@pytest.mark.slow
def test_a_crash_is_shrunk_in_its_reproducer(kit):
    device = "--device=rewriter", f"--conformance-profile={SIM / 'rewriter.yaml'}"
    options = "--conformance-level=exhaustive", "--conformance-shrink-time=600"
    env = {"REWRITE": "crashes_on_a_fusion"}
    run = kit.run(*device, *options, next(filter(uses_an_expansion, fixed_cases())).id, env=env)
    (result,) = run.results
    assert result["status"] == "crash", run.output
    script = run.out / result["repro"]
    text = script.read_text()
    body = text.partition("def program(")[2].partition("return")[0]
    assert ("expand" in body, body.count(" = ")) == (True, 2), text
    assert "It first goes wrong in the backend's compiler." in text
    assert run_script(script, **env)[0] != 0
    code, output = run_script(script, REWRITE="")
    assert code == 0, output
    assert ">generated programs<" in (run.out / "certificate.html").read_text()
    assert result["op"] not in run.certificate["coverage"]
