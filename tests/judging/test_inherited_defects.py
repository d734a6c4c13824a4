"""A defect that stock PyTorch on the CPU shares is inherited, and no other is."""

import pytest
from helpers.paths import SIM
from helpers.reports import command

from conformance.devices.call import DeviceError
from conformance.judging.failures import Raised
from conformance.judging.inheritance import WrongAnswer
from conformance.model import Case, Encounter, Result, Status, Symptom
from conformance.runner.cpu_control import explains

ADDCMUL, ADDCDIV, RECIPROCAL, POW = (
    f"arithmetic::scales[{op}-float32-eager]" for op in ("addcmul", "addcdiv", "reciprocal", "pow")
)
# Every Python process loads this, so it stands for a nightly with new defects. They are in float32
# alone, which leaves the references right.
NIGHTLY = """
import sys
if "-c" in sys.orig_argv:  # a worker
    import torch

    def broken(name, change):
        stock = getattr(torch, name)
        def function(*args, **kwargs):
            result = stock(*args, **kwargs)
            return change(result) if result.dtype is torch.float32 else result
        function.__name__ = name
        setattr(torch, name, function)

    def refuse(result):
        raise RuntimeError("new in this nightly")

    broken("addcmul", torch.neg)
    broken("addcdiv", torch.neg)
    broken("reciprocal", refuse)
"""
# The vendor's own addcdiv has a second defect, and its pow one that its import gives the CPU too.
BACKEND = """
import torch, simdevice

def start():
    simdevice.start()
    simdevice.replace("addcdiv", lambda call: call() * 2)

stock = torch.pow
def pow(*args, **kwargs):
    return -stock(*args, **kwargs)
torch.pow = pow
"""


@pytest.fixture(scope="module")
def nightly(kit):
    folder = kit.folder()
    (folder / "sitecustomize.py").write_text(NIGHTLY)
    (folder / "acme.py").write_text(BACKEND)
    profile = f"schema: 1\nname: sim\nextends: {SIM / 'eager.yaml'}\nsetup: acme:start\n"
    (folder / "sim.yaml").write_text(profile)

    def run(*args, device=("--device=sim", f"--conformance-profile={folder / 'sim.yaml'}")):
        env = {"PYTHONPATH": f"{folder}:{SIM}"}
        return kit.run(*device, *args, "--conformance-shrink-time=0", env=env)

    return run


def test_the_same_wrong_answer_is_an_exception_with_its_reproducer(nightly):
    run = nightly(ADDCMUL, RECIPROCAL)
    assert (run.code, set(run.statuses.values())) == (0, {"fail"})
    for result in run.results:
        (met,) = result["defects"]
        assert (met["defect"], met["calls"]) == ("inherited", result["calls"])
        assert met["answer"]["values"] or "new in this nightly" in met["answer"]["raised"]
        assert f"torch.{result['op']}(" in (run.out / result["repro"]).read_text()
    assert [e["kind"] for e in run.certificate["exceptions"]] == ["inherited"]
    verified = command("verify", run.out).output
    assert "The report holds" in verified
    assert "on trust" in verified


def test_another_wrong_answer_is_the_devices_and_so_is_what_its_import_does(nightly):
    run = nightly(ADDCDIV, POW)
    assert [(r["status"], r["excuse"]) for r in run.results] == [("fail", None)] * 2
    assert (run.code, run.certificate["verdict"]) == (1, "not-conformant")


def test_two_exceptions_of_a_compiler_are_the_same_only_if_their_causes_are():
    def raised(cause):
        return Raised(None, DeviceError(f"BackendCompilerFailed: backend='x' raised:\n{cause}\nat"))

    stock = WrongAnswer.of(raised("AssertionError: buf3"))
    assert stock.is_given_by(raised("AssertionError: buf7"))
    assert not stock.is_given_by(raised("KeyError: 'acme'"))


@pytest.mark.parametrize(("failed_first", "is_explained"), [(5, True), (2, False)])
def test_an_inherited_call_does_not_explain_another_that_failed_before(failed_first, is_explained):
    case = Case.parse(ADDCMUL)
    first = Result.of(case, Status.FAIL, symptom=Symptom(kind="value", call=failed_first))
    met = Encounter(defect="inherited", reason="", symptom=Symptom(kind="value", call=5))
    assert explains(Result.of(case, Status.FAIL, defects=[met]), first) == is_explained


def test_the_cpu_inherits_nothing(nightly):
    run = nightly(ADDCMUL, device=["--device=cpu"])
    assert (run.code, run.results[0]["excuse"]) == (1, None)


def test_a_deviation_of_the_cpu_has_to_be_declared(kit, tmp_path):
    profile = tmp_path / "sim.yaml"
    parent = f"extends: {SIM / 'eager.yaml'}"
    profile.write_text(f"schema: 1\nname: sim\n{parent}\nconventions: {{renorm_epsilon: none}}\n")
    options = "--device=sim", f"--conformance-profile={profile}", "--conformance-shrink-time=0"
    run = kit.run(*options, "max_norm::epsilon[renorm-float32-eager]", env={"PYTHONPATH": str(SIM)})
    assert (run.code, run.results[0]["excuse"]) == (1, None)
