"""A compiler that goes wrong only where it fuses two cases fails, and gets that program."""

import math
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from helpers.paths import SIM
from helpers.scripts import run_script

from conformance.checks.catalogue import groups
from conformance.checks.kinds import samples
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.judging.tally import Tally
from conformance.model import Case, Reason, Result, Status
from conformance.runner.pool import WorkerPool
from conformance.runner.supervisor import Supervisor
from conformance.worker.in_process import InProcessWorker
from conformance.worker.protocol import WorkerLostError

SELECTION = "-k", "compiled and scales and float32 and (addcmul or addcdiv or reciprocal or [div)"
ADDCMUL, RECIPROCAL = (
    f"arithmetic::scales[{op}-float32-compiled]" for op in ("addcmul", "reciprocal")
)
QUICK = "--conformance-shrink-time=0"
BACKEND = """
import os
import simdevice
from simdevice import compiler

def start():
    simdevice.start()
    run = compiler._Interpreter.run

    def fused(self, *args):
        global ops
        ops = {str(n.target).split(".")[1] for n in self.graph.nodes if "." in str(n.target)}
        fault = os.environ.get("FUSION")
        if {"addcmul", "reciprocal"} <= ops:
            if fault == "crash":
                os.abort()
            if fault == "raises":
                raise RuntimeError("cannot fuse")
        if os.environ.get("NO_LOWERING") in ops:
            raise RuntimeError("no lowering")
        return run(self, *args)

    def is_fused(call):
        return os.getenv("FUSION") == "wrong" and call.site.mode != "eager" and "reciprocal" in ops

    compiler._Interpreter.run = fused
    simdevice.replace("addcmul", lambda call: call() * 2, is_fused)
"""


@pytest.fixture(scope="module")
def fusing(kit):
    folder = kit.folder()
    (folder / "acme.py").write_text(BACKEND)
    profile = folder / "sim.yaml"
    profile.write_text(f"schema: 1\nname: sim\nextends: {SIM / 'sim.yaml'}\nsetup: acme:start\n")

    def run(fault, *args, cwd=None, **env):
        # With no skip-lists there is no control, which would start Inductor.
        options = "--device=sim", f"--conformance-profile={profile}", "--conformance-no-skiplist"
        return kit.run(
            *options, *args, cwd=cwd, env={"FUSION": fault, "PYTHONPATH": str(SIM), **env}
        )

    return folder, run


def not_passing(run):
    return {r["id"]: r for r in run.results if r["status"] != "pass"}


@pytest.mark.parametrize(
    ("fault", "status", "blamed"),
    [
        ("wrong", "fail", [ADDCMUL]),
        ("raises", "fail", [ADDCMUL, RECIPROCAL]),
        pytest.param("crash", "crash", [ADDCMUL, RECIPROCAL], marks=pytest.mark.slow),
    ],
)
def test_the_fewest_cases_fail_and_their_script_shows_it(fusing, fault, status, blamed):
    folder, run = fusing
    ran = run(fault, *SELECTION)
    failed = not_passing(ran)
    assert (ran.code, len(ran.results), sorted(failed)) == (1, 4, blamed)
    for result in failed.values():
        assert (result["status"], sorted(result["graph_cases"])) == (status, [ADDCMUL, RECIPROCAL])
    script = ran.out / failed[ADDCMUL]["repro"]
    assert "addcdiv" not in script.read_text()
    assert run_script(script, folder, FUSION=fault)[0] != 0
    code, output = run_script(script, folder)
    assert code == 0, output


def test_a_case_that_breaks_the_graph_hides_no_fault_of_the_others(fusing):
    ran = fusing[1]("wrong", *SELECTION, QUICK, NO_LOWERING="div")
    graph_cases = {r["op"]: r["graph_cases"] for r in not_passing(ran).values()}
    assert (graph_cases["div"], graph_cases["addcmul"]) == ([], [ADDCMUL, RECIPROCAL])


def test_a_resumed_run_compiles_a_case_together_with_those_it_already_has(kit, fusing):
    cwd, run = kit.folder(), fusing[1]
    assert [r["partial_graph"] for r in run("wrong", RECIPROCAL, cwd=cwd).results] == [True]
    ran = run("wrong", ADDCMUL, RECIPROCAL, "--conformance-resume", QUICK, cwd=cwd)
    assert sorted(ran.statuses.items()) == [(ADDCMUL, "fail"), (RECIPROCAL, "pass")]


def test_a_pass_in_part_of_a_graph_runs_again_once_the_whole_graph_is_selected(kit, fusing):
    cwd, run, graphs = kit.folder(), fusing[1], groups()
    first = "max_norm::gradient[renorm-float32-compiled]"
    whole = [case_id for case_id in graphs if graphs[case_id] == graphs[first]]
    run("", first, ADDCMUL, cwd=cwd)
    ran = run("", *whole, "--conformance-resume", cwd=cwd)
    assert len(whole) > 1
    assert sorted((r["id"], r["partial_graph"]) for r in ran.results) == sorted(
        [(ADDCMUL, True), *((case_id, False) for case_id in whole)]
    )


@pytest.mark.parametrize(
    ("factor_needed", "hung"),
    [
        (lambda ops: math.inf if {"op3", "op17"} <= ops else 1, ["op3", "op17"]),
        (lambda ops: len(ops) / 8, []),
        (lambda ops: len(ops), []),
    ],
    ids=["hangs", "slow", "very slow"],
)
def test_a_graph_that_hangs_fails_and_one_that_needs_more_time_is_split(factor_needed, hung):
    """The worker is a stand-in without a clock, since real time limits would take minutes."""

    def run(cases, warm_up, known, timeout_factor):
        if factor_needed({case.op for case in cases}) > (timeout_factor or min(len(cases), 2)):
            raise WorkerLostError(Reason.WORKER_HUNG, "no answer")
        return [Result.of(case, Status.PASS) for case in cases]

    worker = SimpleNamespace(run=run, stop=lambda: None, has_grown=False)
    cases = [Case("unary.x", f"op{n}", "float32", "compiled") for n in range(24)]
    results = Supervisor(WorkerPool(None, lambda: worker)).run(cases)
    assert [(r.op, r.status) for r in results if r.status != "pass"] == [
        (o, "timeout") for o in hung
    ]


def test_one_bad_operator_among_32_is_found_in_a_few_graphs():
    cases = [Case("unary.x", f"op{number}", "float32", "compiled") for number in range(32)]
    graphs = []

    def run(sharing, warm_up, known, timeout_factor):
        graphs.append(sharing)
        status = Status.FAIL if cases[17] in sharing else Status.PASS
        return [Result.of(case, status) for case in sharing]

    worker = SimpleNamespace(run=run, has_grown=False, is_healthy=lambda: True)
    results = Supervisor(WorkerPool(worker, None)).run(cases)
    assert [result.case for result in results if result.status is Status.FAIL] == [cases[17]]
    assert len(graphs) <= 14
    assert graphs[-1] == cases[:17] + cases[18:]


def test_an_unsupported_case_does_not_stand_for_a_graph_that_spoilt_the_device(monkeypatch):
    """The judges are stand-ins, since the simulated device would raise in the graph itself."""
    cases = [*map(Case.parse, (ADDCMUL, RECIPROCAL))]
    judges = [
        Mock(case=case, tally=Tally(), **{"result.return_value": Result.because(case, reason)})
        for case, reason in zip(cases, (Reason.LACKS_DTYPE, Reason.WRONG), strict=True)
    ]
    monkeypatch.setattr(samples, "run_in_one_graph", lambda *_: judges)
    worker = InProcessWorker(WorkerSettings(profile=load_profile("cpu"), supervised=False))
    monkeypatch.setattr(type(worker.device), "is_healthy", lambda _: False)
    with pytest.raises(WorkerLostError) as lost:
        worker.run(cases)
    assert lost.value.reason is Reason.WRONG
