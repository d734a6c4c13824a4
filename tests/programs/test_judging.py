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


def judged_on_the_cpu(programs, known):
    """Return each program's result, and the lines of every program that the backend compiled."""
    compiled = []

    class Listed(Trials):
        def together(self, programs, stage=Stage.BACKEND):
            if stage is Stage.BACKEND:
                compiled.append([line.text for each in programs for line in each.lines])
            return super().together(programs, stage)

    device = start_device(WorkerSettings(profile=load_profile("cpu")))
    allowed = KnownDefects(on_device=frozenset(known))
    judges = {Judge(CASE, device, allowed): program for program in programs}
    judge_together(judges, Listed(device, heartbeat=lambda: None))
    return [judge.result() for judge in judges], compiled


def plant(monkeypatch, go_wrong, *defects):
    """Have the backend pass its results to `go_wrong`, if it meets all the names of a defect."""

    def compiled(function, device, dynamic, backend):
        is_wrong = not backend and any(names <= {*function.__code__.co_names} for names in defects)
        return lambda *inputs: (go_wrong if is_wrong else list)(function(*inputs))

    monkeypatch.setattr(graph, "compiled", compiled)


def chain(*calls):
    operands = ["x0", *(f"t{n}" for n in range(len(calls) - 1))]
    lines = [
        Line(f"t{n}", steps.exact(""), f"{operand}.{call}")
        for n, (operand, call) in enumerate(zip(operands, calls, strict=True))
    ]
    return Program((Input("x0", FLOAT32, (2, 2), seed=1),), tuple(lines), (lines[-1].name,))


def changed(results):
    return [t + 1 if t.is_floating_point() else ~t for t in results]


ARANGE = "compiled-arange-to-bool"
AMID_OTHERS = chain(
    *("neg()", "add(torch.arange(2))", "flip(0)", "roll(1)", "to(torch.bool).clone()", "flip(1)")
)


def test_the_steps_of_a_known_defect_are_tried_first(monkeypatch):
    plant(monkeypatch, changed, {"arange", "to"})
    (result,), compiled = judged_on_the_cpu([AMID_OTHERS], {ARANGE})
    assert (result.waived, [met.defect for met in result.defects]) == (True, [ARANGE])
    assert compiled[1] == ["x1000.add(torch.arange(2))", "t1.to(torch.bool).clone()"]
    # Of the longer programs, only the whole one and the steps that lead to the cast are compiled.
    assert [len(lines) for lines in compiled if len(lines) > 2] == [6, 4]


@pytest.mark.parametrize(
    "planted", [[{"to"}], [{"arange"}], [{"roll", "to"}], [{"arange", "to"}, {"roll"}]]
)
def test_a_new_defect_among_the_steps_of_a_known_one_is_shrunk_as_if_alone(monkeypatch, planted):
    plant(monkeypatch, changed, *planted)
    (result,), _ = judged_on_the_cpu([AMID_OTHERS], {ARANGE})
    (unguided,), _ = judged_on_the_cpu([AMID_OTHERS], ())
    assert (result.status, result.waived, result.defects) == ("fail", False, [])
    assert result.message == unguided.message


def test_a_program_that_a_known_exception_fits_is_suspected_first(monkeypatch):
    def refuse(results):
        raise type("InductorError", (Exception,), {})("IndexError")

    plant(monkeypatch, refuse, {"flip"})
    programs = [chain("neg()"), chain("roll(1)"), chain("flip(0)")]
    results, compiled = judged_on_the_cpu(programs, {"compiled-flip-of-a-scalar"})
    assert [result.status for result in results] == ["pass", "pass", "fail"]
    assert compiled[1:] == [["x0.flip(0)"], ["x0.neg()", "x0.roll(1)"]]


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
