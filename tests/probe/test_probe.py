"""The probe writes a profile that is true of the device, and under which the suite passes."""

import pytest
from helpers.paths import SIM
from helpers.reports import RENORM, command, run_of

from conformance.config.conventions import CONVENTIONS
from conformance.config.profile import load_profile
from conformance.model import Case, Environment, Fallback, Result, Status
from conformance.probe.survey import Survey
from conformance.probe.writer import profile_text

ODD_DEVICE = """
import torch
from simdevice import replace, vendors

def start():
    vendors.xpu()
    def renorm(call):
        return vendors.rescaled(call.x, call.dim, call.p, call.maxnorm, lambda n, _: n + 3e-7)
    replace("renorm", renorm)
    replace("sum.dim_IntList", lambda call: call.x.unbind(-1)[0] + call.x[..., 1] + call.x[..., 2],
            when=lambda call: call.x.shape == (6, 3))
    torch.sim.get_device_name = lambda index: "odd\\nname: x"
"""
# Run as a script, it probes itself, but for the conventions and the compiler, which take long.
YOUNG_DEVICE = """
from pathlib import Path

def start():
    import simdevice
    def raising(error):
        def kernel(call):
            raise error
        return kernel
    simdevice.start()
    missing = NotImplementedError("no fused kernels yet")
    simdevice.replace("_fused_adam_ _fused_sgd_", raising(missing))
    simdevice.replace("neg", raising(RuntimeError("launch failed")))

if __name__ == "__main__":
    from conformance.config.profile import Profile
    from conformance.probe import survey, writer
    from conformance.config.settings import WorkerSettings
    head = {"schema": "1", "name": "sim", "device_type": "sim", "setup": "young:start"}
    survey._sample = lambda *args: None
    found = survey.survey(WorkerSettings(profile=Profile(**head), folder=Path.cwd()), [], print)
    Path("sim.yaml").write_text(writer.profile_text(head, found))
"""


@pytest.mark.slow
def test_young_backend_goes_from_nothing_to_a_true_profile(kit):
    cwd, env = kit.folder(), {"PYTHONPATH": str(SIM), "SIM_FALLBACKS": "addcdiv@float16"}
    (cwd / "odd.py").write_text(ODD_DEVICE)
    (cwd / "sim.yaml").write_text("mine")
    start = "--setup", "odd:start", "--compile-backend", "sim"
    env["PYTORCH_DEBUG_XPU_FALLBACK"] = "1"
    probe = kit.command("probe", "--device", "sim", *start, "-o", "sim.yaml", cwd=cwd, env=env)
    assert probe.code == 0, probe.output
    text, profile = (cwd / "sim.yaml").read_text(), load_profile("sim", cwd / "sim.yaml")
    assert (cwd / "sim.yaml.1.bak").read_text() == "mine"
    assert [entry.dtype for entry in profile.unsupported] == [("float64",), ("complex128",)]
    assert "bool, complex64." in " ".join(text.replace("#", "").split())
    assert [(rule.op, rule.dtype) for rule in profile.fallbacks] == [(("addcdiv",), ("float16",))]
    assert profile.traits["float16 accumulator"] == "float16"
    assert profile.traits["float32 matmul"] == "full"
    assert "MATCHES NO NAMED CONVENTION" in text
    assert "adds 3e-7" in " ".join(text.replace("#", "").split())

    cases = "max_norm and epsilon and float32 or form_with or scales and addcdiv and eager"
    run = kit.run("--device=sim", "--conformance-profile=sim.yaml", "-k", cases, cwd=cwd, env=env)
    assert {result["op"] for result in run.results if result["status"] == "fail"} == {"renorm"}


def test_a_missing_capability_is_disclaimed_and_a_broken_one_is_not(kit):
    cwd = kit.folder()
    (cwd / "young.py").write_text(YOUNG_DEVICE)
    ran = kit.run(cwd=cwd, module="young", env={"PYTHONPATH": str(SIM), "SIM_COMPILER": "off"})
    assert ran.code == 0, ran.output
    disclaimed = load_profile("sim", cwd / "sim.yaml").unsupported_capabilities
    assert "no fused kernels yet" in disclaimed["fused_optimizers"]
    assert not {"backward", "float8_e5m2"} & disclaimed.keys()
    assert "# backward is not disclaimed" in (cwd / "sim.yaml").read_text()
    listed = command("list", "capabilities", "--profile", cwd / "sim.yaml", env={"COLUMNS": "300"})
    assert "no fused kernels yet" in listed.output


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("--device nothing -o p.yaml", "device 'nothing' is not available"),
        ("--device cpu --setup init -o p.yaml", "module:function"),
        ("--device cpu --compile-backend indctor -o p.yaml", "no compile backend 'indctor'"),
        ("--device cpu -o missing/p.yaml", "cannot write"),
    ],
)
def test_bad_request_writes_nothing(kit, args, words):
    run = kit.command("probe", *args.split())
    assert (run.code, words in run.output, list(run.out.parent.iterdir())) == (4, True, [])


@pytest.mark.whole
def test_probe_of_the_cpu_agrees_with_the_shipped_profile(kit):
    cwd = kit.folder()
    assert kit.command("probe", "--device", "cpu", "-o", "cpu.yaml", cwd=cwd).code == 0
    run = kit.run("--device=cpu", "--conformance-profile=cpu.yaml", "-n", "2", cwd=cwd)
    assert (run.code, run.certificate["verdict"]) == (0, "conformant-with-exceptions")
    shipped, environment = load_profile("cpu"), Environment(**run.certificate["environment"])
    probed = load_profile("cpu", cwd / "cpu.yaml").conventions
    assert probed.float8_accumulator[0].value == shipped.conventions.float8_accumulator[0].value
    compared = {"float8_accumulator"}  # which no case of the core level shows
    for result in run.results:
        if result["status"] == "fail":
            continue
        for seen in result["conventions"]:
            convention = CONVENTIONS[seen["convention"]]
            declared = shipped.declared(convention, Case.parse(result["id"]), environment)
            assert set(convention.allowed(declared)) & set(seen["measured"]), result["id"]
            compared.add(convention.name)
    assert compared >= {name for name, declarations in shipped.conventions if declarations}


@pytest.mark.parametrize("last_step", ["Trying the dtypes", "cases, now "])
def test_an_interrupted_probe_writes_what_it_has_and_marks_the_rest(kit, last_step):
    cwd, env = kit.folder(), {"PYTHONPATH": str(SIM)}
    start = "--setup", "simdevice:start", "--compile-backend", "sim", "-o", "sim.yaml"
    probe = kit.start("probe", "--device", "sim", *start, cwd=cwd, env=env, module="conformance")
    next(line for line in probe.stdout if last_step in line)
    probe.terminate()
    output, _ = probe.communicate(timeout=60)
    assert probe.returncode == 2, output
    text, profile = (cwd / "sim.yaml").read_text(), load_profile("sim", cwd / "sim.yaml")
    assert text.startswith("# THE PROBE WAS INTERRUPTED")
    assert profile.compile is not None
    assert not profile.unsupported
    assert ("renorm_epsilon:\n" in text) is (last_step == "cases, now ")


@pytest.mark.parametrize(
    ("notice", "warns"), [("aten::renorm falls back", True), ("the profiler shows that", False)]
)
def test_a_backend_is_said_to_warn_only_if_it_did(notice, warns):
    result = Result.of(RENORM, Status.PASS, fallbacks=[Fallback(to="cpu", detail=notice)])
    text = profile_text({}, Survey(run_of("xpu").environment, results=[result]))
    assert ("\ncpu_fallback: warns\n" in text, "op: [renorm]" in text) == (warns, True)
