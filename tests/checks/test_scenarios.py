"""A scenario passes a correct device, catches a wrong one, and gets a script that shows it."""

import builtins
import dis
from types import CodeType

import pytest
import torch
from helpers.paths import SIM
from helpers.scripts import run_script

from conformance.checks.kinds.scenario import ScenarioCheck
from conformance.checks.kinds.scenario_api import Scenario, UnmetExpectationError
from conformance.config.defects import NOTHING_KNOWN
from conformance.config.families import FAMILIES, families_up_to
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.execution.check import checks_of
from conformance.execution.context import Context
from conformance.model import Case, Reason
from conformance.repro.functions import definitions
from conformance.worker.in_process import start_device

CASE = "generators::seed_repeats[manual_seed-float32-eager]"
BACKEND = """
import os
import time
import warnings
import torch
import simdevice

def start():
    simdevice.start()
    seed = torch.manual_seed
    torch.manual_seed = {
        "": seed,
        "ignored": lambda _: None,
        "constant": lambda _: seed(0),
        "raises": lambda _: 1 / 0,
        "crashes": lambda _: os.abort(),
        "hangs": lambda _: time.sleep(600),
        "falls back": lambda n: (warnings.warn("aten::seed will fall back to the CPU"), seed(n)),
    }[os.environ.get("SEEDING", "")]
"""
PROFILE = f"{{schema: 1, name: acme, extends: {SIM / 'eager.yaml'}, setup: 'acme:start'}}"


def run_with(kit, seeding, *args, files=None):
    cwd = kit.folder()
    for name, text in {"acme.py": BACKEND, "acme.yaml": PROFILE, **(files or {})}.items():
        (cwd / name).write_text(text)
    options = "--device=acme", "--conformance-profile=acme.yaml", "--conformance-level=smoke"
    return kit.run(*options, CASE, *args, cwd=cwd, env={"SEEDING": seeding, "PYTHONPATH": str(SIM)})


def test_a_correct_device_passes_though_an_older_entry_selects_the_case(kit):
    older = {"known.yaml": "{schema: 1, entries: [{op: 'm*', reason: Written for max and mean.}]}"}
    run = run_with(kit, "", "--conformance-skiplist=known.yaml", files=older)
    (result,) = run.results
    assert (run.code, result["status"], result["calls"]) == (0, "pass", 4), run.output
    assert (result["area"], result["status_reason"]) == ("runtime", "within-bounds")
    # The profiler watches only samples, and this device does not promise to warn.
    assert (result["reference"], result["ran_on"]) == ("expectations", "unobserved")


@pytest.mark.parametrize(
    ("seeding", "status", "words"),
    [
        ("ignored", "fail", "expected that the same seed repeats the first draws"),
        ("constant", "fail", "expected that another seed draws other numbers"),
        ("raises", "fail", "ZeroDivisionError"),
        ("crashes", "crash", "SIGABRT"),
        ("hangs", "timeout", "gave no answer"),
        ("falls back", "fail", "fell back to the CPU"),
    ],
)
def test_a_wrong_device_fails_with_a_script_that_shows_it(kit, seeding, status, words):
    run = run_with(kit, seeding, *["--conformance-timeout=4"] if status == "timeout" else [])
    (result,) = run.results
    assert (run.code, result["status"]) == (1, status), run.output
    assert words in result["message"]
    if status != "fail":
        assert result["symptom"]["kind"] == status
        assert words in result["symptom"]["detail"]
        assert "last output" not in result["symptom"]["detail"]
    script, folder = run.out / result["repro"], run.out.parent
    assert run_script(script, folder, SEEDING=seeding)[0] != 0
    code, output = run_script(script, folder, SEEDING="")
    assert code == 0, output


def result_on_the_cpu(body, needs=(), **profile):
    device = start_device(WorkerSettings(profile=load_profile("cpu").model_copy(update=profile)))
    family = FAMILIES["generators"]
    check = ScenarioCheck(family=family, body=body, basis="", op="", dtypes=(), needs=needs)
    context = Context(device, NOTHING_KNOWN, False, None, None)
    (judge,) = check.run([Case.parse(CASE)], context)
    return judge.result()


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda test: misspelt, Reason.KIT_FAULT),  # noqa: F821
        (lambda test: test.seed + "1", Reason.KIT_FAULT),
        (lambda test: test.expcet, Reason.KIT_FAULT),
        (lambda test: test.expect(True), Reason.KIT_FAULT),
        (lambda test: run_with(), Reason.KIT_FAULT),
        (lambda test: [test][test.seed], Reason.KIT_FAULT),
        (lambda test: test.random(2) + test.random(3), Reason.WRONG),
        (lambda test: test.random(2)[5], Reason.WRONG),
        (lambda test: test.random(2).bfloat16().numpy(), Reason.WRONG),  # a TypeError from C++
        (lambda test: torch.cpu.no_such_function, Reason.WRONG),
        (lambda test: torch.cpu.synchronize(no_such_option=1), Reason.WRONG),
        (lambda test: torch._assert(False, "from torch's Python"), Reason.WRONG),
    ],
)
def test_a_bug_in_the_body_is_the_kits_fault_and_an_exception_from_torch_is_not(body, reason):
    result = result_on_the_cpu(body)
    assert result.status_reason is reason, result.message


def test_a_scenario_is_unsupported_without_a_capability_that_it_needs():
    def body(test):
        test.expect(True, "it runs")

    lacking = {"unsupported_capabilities": {"backward": "Inference only."}}
    result = result_on_the_cpu(body, ["backward"], **lacking)
    assert (result.status, result.lacks, result.calls) == ("unsupported", "backward", 0)
    assert result_on_the_cpu(body, ["backward"]).status == "pass"


def test_inputs_follow_from_the_seed_alone():
    def drawn(seed):
        return Scenario(torch.device("cpu"), torch.float16, seed).random(3, 5)

    assert drawn(1).equal(drawn(1))
    assert not drawn(1).equal(drawn(2))
    assert drawn(1).dtype is torch.float16


@pytest.mark.parametrize("change", [torch.Tensor.double, torch.neg, lambda x: x[None]])
def test_equality_is_of_dtype_values_and_shape(change):
    test, x = Scenario(torch.device("cpu"), torch.float32, 0), torch.tensor([1.0, torch.nan])
    test.expect_equal(x.clone(), x, "a copy is equal")
    with pytest.raises(UnmetExpectationError, match="expected that it is equal"):
        test.expect_equal(change(x), x, "it is equal")


def globals_read_by(code):
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from globals_read_by(inner)


def test_each_reproducer_defines_all_that_it_uses():
    checks = (check for family in families_up_to("full") for check in checks_of(family))
    for check in (check for check in checks if isinstance(check, ScenarioCheck)):
        source = "\n".join(["import torch", *definitions(Scenario), *definitions(check.body)])
        assert "conformance" not in source, check.name
        code, defined = compile(source, check.name, "exec"), {}
        exec(code, defined)
        assert set(globals_read_by(code)) <= {*defined, *vars(builtins)}, check.name
