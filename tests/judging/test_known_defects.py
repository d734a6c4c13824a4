"""A waiver excuses one defect of stock PyTorch, and nothing else in its case."""

import numpy as np
import pytest
from helpers.paths import SIM
from helpers.profiles import run_under
from helpers.reports import RELEASE, command
from helpers.scripts import run_script
from hypothesis import given, settings
from hypothesis import strategies as st
from simdevice.second_defects import GPU_ROWS, ROWS

from conformance.certificate.directory import ReportDirectory
from conformance.certificate.journal import read_journal
from conformance.config.defects import Defect, KnownDefects, defects, quote
from conformance.config.errors import ConfigError
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.config.shipped import shipped
from conformance.config.skiplist import read_listed_defects, read_skiplist
from conformance.devices.call import Outcome, Output
from conformance.devices.torch_version import torch_is_at_least
from conformance.execution.sample_source import source_of
from conformance.judging.judge import Judge
from conformance.model import Answer, Case
from conformance.numerics.approx import documented
from conformance.runner.process import WorkerProcess
from conformance.worker.in_process import start_device

HARDSWISH = ROWS["hardswish-overflows"].case
FUSED_SGD = ROWS["fused-sgd-skips-vectors"].case
# Only calls with the CPU as their reference meet these, so they are dropped and never waived.
ONLY_IN_THE_REFERENCE = {
    "margin-loss-of-no-rows-is-unwritten": "multi_margin_loss",
    "pixel-unshuffle-keeps-an-empty-shape": "pixel_unshuffle",
}
# These would crash the reference, so no device gets their calls, and none needs a waiver.
NEVER_CALLED = {
    "pdist-gradient-of-no-rows-crashes": "pdist",
    "attention-with-no-heads-crashes": "scaled_dot_product_attention",
}
# A trace meets the first, and the others need samples that only an older OpInfo draws.
IN_NO_CASE = (
    "layer-norm-gradient-sums-in-16-bits",
    "layer-norm-saves-its-mean-in-16-bits",
    "batch-norm-saves-its-mean-in-16-bits",
    "grid-sample-locates-in-16-bits",
)
if not torch_is_at_least(2, 13):  # OpInfo has no native_group_norm
    IN_NO_CASE += ("group-norm-ignores-weight-strides",)


def live_on(profile):
    """The defects whose witnesses show them on a simulated device, on this host."""
    worker = WorkerProcess(WorkerSettings(profile=profile, folder=SIM))
    eager = [
        d for d in defects().values() if d.is_deterministic and "torch.compile" not in d.witness
    ]
    eager = [d for d in eager if d.name not in (*ONLY_IN_THE_REFERENCE, *IN_NO_CASE)]
    try:
        replies = [
            worker.call("conformance.worker.witness:run_witness", (d.name, False)) for d in eager
        ]
    finally:
        worker.stop()
    return [d.name for d, r in zip(eager, replies, strict=True) if d.is_live(Answer(**r["answer"]))]


@pytest.fixture(scope="module")
def live():
    return live_on(load_profile("sim", SIM / "eager.yaml"))


@pytest.fixture(scope="module")
def stock(kit, live):
    cases = [ROWS[name].case for name in live]
    setup = "setup: simdevice.second_defects:start_without_them"
    return run_under(kit, setup, *cases, "--conformance-shrink-time=0")


@pytest.fixture(scope="module")
def spoilt(kit, live):
    cases = [ROWS[name].case for name in live]
    setup = "setup: simdevice.second_defects:start"
    return run_under(kit, setup, *cases, "-n0", "--conformance-shrink-time=0")


def by_id(run):
    return {result["id"]: result for result in run.results}


@pytest.mark.slow
def test_every_defect_that_the_device_shows_has_a_second_one_planted_beside_it(live):
    assert len(live) > 20
    assert set(live) <= ROWS.keys()


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.slow
def test_a_defect_is_waived_and_a_second_one_in_its_case_is_not(name, live, stock, spoilt):
    if name not in live:
        pytest.skip("this torch does not have the defect on this CPU")
    waived, failed = (by_id(run)[ROWS[name].case] for run in (stock, spoilt))
    assert (waived["status"], waived["excuse"]["waiver"]) == ("fail", True), waived["message"]
    assert name in [met["defect"] for met in waived["defects"]]
    assert (failed["status"], failed["excuse"], failed["note"]) == ("fail", None, "")
    assert (stock.code, spoilt.code) == (0, 1)


@pytest.mark.slow
def test_calls_whose_reference_is_wrong_are_dropped_and_the_others_judged(kit):
    cases = {
        name: f"empties::forward[nn.functional.{op}-float32-eager]"
        for name, op in ONLY_IN_THE_REFERENCE.items()
    }
    results = by_id(kit.eager_sim("--conformance-level=full", *cases.values()))
    for name, case in cases.items():
        met = [(each["defect"], each["on"]) for each in results[case]["defects"]]
        assert (results[case]["status"], met) == ("pass", [(name, "reference")])


@pytest.mark.slow
def test_a_case_that_avoids_a_crash_of_the_reference_passes_with_no_waiver(kit):
    cases = [f"empties::backward[nn.functional.{op}-float32-eager]" for op in NEVER_CALLED.values()]
    run = kit.run("--device=cpu", "--conformance-level=full", *cases)
    assert [(each["status"], each["excuse"]) for each in run.results] == [("pass", None)] * 2


@pytest.mark.slow
def test_a_gpus_defects_are_waived_and_second_ones_in_their_cases_are_not(kit, tmp_path):
    gpu, spoilt = SIM / "rocm.yaml", tmp_path / "rocm.yaml"
    assert set(live_on(load_profile("rocm", gpu))) - ROWS.keys() == GPU_ROWS.keys()
    spoilt.write_text(
        f"schema: 1\nname: rocm\nextends: {gpu}\nsetup: simdevice.second_defects:start_gpu\n"
    )
    options = "--device=rocm", "-n0", "--conformance-level=full", "--conformance-shrink-time=0"
    cases, env = [row.case for row in GPU_ROWS.values()], {"PYTHONPATH": str(SIM)}
    before, after = (
        by_id(kit.run(*options, f"--conformance-profile={profile}", *cases, env=env))
        for profile in (gpu, spoilt)
    )
    for name, row in GPU_ROWS.items():
        assert (before[row.case]["excuse"] or {}).get("source") == name, before[row.case]["message"]
        assert (after[row.case]["status"], after[row.case]["excuse"]) == ("fail", None), name


@pytest.mark.parametrize(
    ("result", "is_waived"),
    [(lambda x: x, True), (np.logical_not, False), (lambda x: x[None], False)],
    ids=["right", "wrong values", "wrong shape"],
)
def test_a_waived_dtype_leaves_the_shape_and_the_values_to_be_judged(result, is_waived):
    case = Case.parse("reductions::every_shape[any-uint8-compiled]")
    device = start_device(WorkerSettings(profile=load_profile("cpu")))
    judge = Judge(case, device, KnownDefects(on_device=frozenset(["compiled-any-of-uint8"])))
    sample = next(source_of(case).samples(case))
    assert judge.admit(sample, 0)
    (right,) = documented(sample.expectation())
    judge.compare(sample, Outcome([Output(result(right.value != 0), "bool", "cpu")], {}))
    assert (judge.result().status, judge.result().waived) == ("fail", is_waived)


@pytest.mark.slow
def test_the_report_of_waived_cases_holds_and_names_each_defect(stock, live):
    assert {e["name"] for e in stock.certificate["exceptions"] if e["kind"] == "waiver"} >= {*live}
    assert by_id(stock)[ROWS["narrow-copy-ignores-out-strides"].case]["calls"] > 10
    # The sweeps of the miniature level are too short to verify.
    verified = command("verify", stock.out).output
    assert "The report holds" in verified or "without a sweep" in verified, verified
    problems = [line for line in verified.splitlines() if "PROBL" in line]
    assert all("without a sweep" in line for line in problems), problems


def resealed(source, target, edit):
    """Make a core report of one changed result, with every checksum and page made to fit."""
    run, results = read_journal(source)
    core = {"level": "core", "required": [case.id for case in RELEASE.cases], "left_out": {}}
    run = run.model_copy(update=core)
    results = [edit(result) for result in results if result.id == FUSED_SGD]
    directory = ReportDirectory(target)
    directory.open()
    results = [directory.link(result) for result in results]
    directory.begin(run, results)
    directory.finish(run, results)
    directory.close()
    return command("verify", target).output


def with_evidence(**changes):
    return lambda r: r.model_copy(update={"defects": [r.defects[0].model_copy(update=changes)]})


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda result: result, "The report holds"),
        (lambda result: result.model_copy(update={"defects": []}), "lists no evidence"),
        (with_evidence(answer=Answer(values=["1e38"])), "did not give the recorded wrong answer"),
        (with_evidence(answer=None), "did not give the recorded wrong answer"),
        (with_evidence(defect="made-up"), "does not know"),
        (with_evidence(defect="sinh-overflows"), "whose scope does not have that call"),
        (with_evidence(symptom=None), "whose scope does not have that call"),
        (lambda result: result.model_copy(update={"symptom": None}), "none of those"),
    ],
)
@pytest.mark.slow
def test_verify_needs_the_evidence(stock, tmp_path, edit, complaint):
    assert complaint in resealed(stock.out, tmp_path, edit)


@pytest.mark.slow
def test_a_lookalike_whose_witness_gives_another_answer_fails(kit):
    """hardsigmoid is as slightly off as CUDA's, by another amount."""
    backend = "replace('hardsigmoid', lambda call: call() * (1 - 1e-8))"
    case = "unary::every_value[nn.functional.hardsigmoid-float64-eager]"
    run = run_under(kit, "", case, "-n0", "--conformance-shrink-time=0", backend=backend)
    assert (run.code, run.results[0]["excuse"], run.results[0]["defects"]) == (1, None, [])
    assert "looks like the known defect hardsigmoid-float32-sixth" in run.output


@pytest.mark.slow
def test_the_script_of_a_second_defect_is_not_about_the_known_one(kit):
    backend = "replace('hardswish', lambda call: call().masked_fill(call.x == 4, 5))"
    run = run_under(kit, "", HARDSWISH, "-n0", backend=backend)
    script, folder = run.out / run.results[0]["repro"], run.out.parent
    assert run_script(script, folder, SIM_COMPILER="off")[0] == 1
    (folder / "acme.py").write_text("from simdevice import start\n")
    assert run_script(script, folder, SIM_COMPILER="off")[0] == 0


def test_without_the_skiplists_nothing_is_waived_or_inherited(kit):
    run = kit.eager_sim(HARDSWISH, "--conformance-level=full", "--conformance-no-skiplist")
    assert (run.code, run.results[0]["excuse"], run.results[0]["defects"]) == (1, None, [])


def test_a_wrong_reference_blames_nobody(kit):
    """Which rows the CPU's defect reaches depends on its instructions, so here it reaches all."""
    backend = """
stock = torch.renorm
def renorm(x, p, *args):
    return stock(x, p, *args) * (torch.nan if x.is_cpu and p == torch.inf else 1)
torch.renorm = renorm
"""
    case = "opinfo::gradients[renorm-complex128-eager]"
    run = run_under(kit, "", case, backend=backend)
    (result,) = run.results
    assert (run.code, result["status"]) == (0, "pass"), result["message"]
    assert [(m["defect"], m["on"]) for m in result["defects"]] == [
        ("renorm-gradient-misses-the-largest", "reference")
    ]
    assert result["dropped"]["the CPU's reference is wrong"] == result["defects"][0]["calls"]
    assert result["calls"] > 0


def test_a_vendors_entry_may_name_a_symptom(kit, tmp_path):
    known = tmp_path / "known.yaml"
    known.write_text("""
        schema: 1
        entries:
          - {op: addcmul, symptom: value, reason: wrong numbers}
          - {op: addcdiv, symptom: exception, message: such kernel, reason: no kernel}
          - {op: reciprocal, message: other words, reason: raises}
    """)
    selection = "eager and scales and float32 and (addcmul or addcdiv or reciprocal)"
    env = {"SIM_TROUBLES": "raises@addcmul,raises@addcdiv,raises@reciprocal"}
    run = kit.eager_sim("-k", selection, f"--conformance-skiplist={known}", env=env)
    assert "2 failed" in run.output
    assert "1 xfailed" in run.output
    assert "known.yaml:4 expects another symptom: value" in run.output
    command("skiplist", "update", run.out, "-o", known)
    assert [x.entry.symptom for x in read_skiplist(known)][:2] == [("value",), ("exception",)]
    again = "-k", selection, f"--conformance-skiplist={known}", "--conformance-resume"
    assert kit.eager_sim(*again, cwd=run.out.parent, env=env).code == 0


def test_a_vendor_cannot_list_a_defect(tmp_path):
    (tmp_path / "own.yaml").write_text("schema: 1\ndefects: [{name: attention-reads-beside-rows}]")
    with pytest.raises(ConfigError, match=r"own\.yaml:2: only the kit's own files"):
        read_skiplist(tmp_path / "own.yaml")


def test_a_defect_has_a_steady_witness_or_else_a_device_that_lists_it():
    listed = {each.name for name in shipped("skiplists") for each in read_listed_defects(name)}
    unsteady = {name for name, defect in defects().items() if not defect.is_deterministic}
    assert listed == unsteady - NEVER_CALLED.keys()
    for defect in defects().values():
        assert "answer" in compile(defect.witness, defect.name, "exec").co_names
        for expression in filter(None, (e for s in defect.scope for e in (s.condition, s.where))):
            compile(f"({expression})", defect.name, "eval")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats() | st.integers(), min_size=1, max_size=4), st.data())
def test_only_the_recorded_answer_is_the_same_wrong_answer(values, data):
    defect = Defect(name="x", reason="x", scope={}, wrong=[*map(str, values)], rtol=1e-3)
    assert defect.is_live(Answer(values=[*map(str, values)]))
    assert not defect.is_live(Answer(values=[*map(str, values), "0"]))
    assert not defect.is_live(Answer(raised="RuntimeError: no"))
    n = data.draw(st.integers(0, len(values) - 1))
    other = values[n] + 1 if isinstance(values[n], int) else 1.0 if not values[n] else 0.0
    assert not defect.is_live(Answer(values=[*map(str, [*values[:n], other, *values[n + 1 :]])]))


def test_an_exception_needs_both_its_type_and_its_words():
    raises = "(Runtime|Value)Error: not contiguous"
    assert quote("ValueError: x\nis not contiguous!", raises) == "ValueError: not contiguous"
    assert quote("TypeError: not contiguous", raises) == quote("ValueError: no", raises) == ""
