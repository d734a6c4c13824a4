"""The families `meta` and `lowerings` catch a wrong compiler, and pass a correct one."""

import numpy as np
import pytest
from helpers.paths import SIM
from helpers.scripts import run_script

from conformance.checks.catalogue import catalogue
from conformance.checks.ops.opinfo import ENTRIES
from conformance.model import Case, Mode
from conformance.opinfo.exclusions import left_out

BACKEND = """
import os
import torch
import simdevice
from simdevice import replace


def compiled(call):
    return call.site.mode == "compiled"


def divides_by_the_first_size(call, sizes={}):
    result = call()
    size = call.x.numel() / result.numel()
    return result * (size / sizes.setdefault(call.x.ndim, size))


def plant():
    replace("flip", lambda call: call().contiguous())
    replace("elu", lambda call: call(alpha=1), when=compiled)
    replace("atan2", lambda call: call().to(call.x.dtype), when=compiled)
    replace("full", lambda call: call() + (call.dtype is torch.int8), when=compiled)
    replace("frexp.Tensor", lambda call: call(call.x * (call.x.abs() > 1e-38)), when=compiled)
    replace("tanh_backward", lambda call: call.x.clone(), when=compiled)
    replace("roll", lambda call: call() * 2, when=lambda call: call.site.mode == "dynamic")
    replace("mean.dim", divides_by_the_first_size, when=lambda call: call.site.mode == "dynamic")
    replace(
        "diagonal_scatter",
        lambda call: call() * 0,
        when=lambda call: compiled(call) and not any(call.x.stride()),
    )


def start():
    simdevice.start()
    is_wrong = bool(os.environ.get("WRONG"))
    if is_wrong:
        plant()

    def backend(graph, inputs, **options):
        run = torch._dynamo.lookup_backend("sim")(graph, inputs)
        return (lambda *args: [each.clone() for each in run(*args)]) if is_wrong else run

    torch._dynamo.register_backend(backend, "acme")
"""
PROFILE = f"""
schema: 1
name: acme
extends: {SIM / "sim.yaml"}
setup: acme:start
compile: {{backend: acme}}
"""
# The words of each case's failure.
CAUGHT = {
    "meta::forms[flip-float32-eager]": "the fake kernel gives output 0 the strides",
    "lowerings::forward[nn.functional.elu-float32-compiled]": "alpha=2.5",
    "lowerings::forward[atan2-float16-compiled]": "has the dtype float16, expected float32",
    "lowerings::forward[neg-int8-compiled]": "on_constants(",
    "lowerings::forward[frexp-float32-compiled]": "subnormals",
    "lowerings::forward[transpose-float16-compiled]": "is a copy",
    "lowerings::gradients[tanh-float32-compiled]": "gradient for input",
    "lowerings::gradients[roll-float32-dynamic]": "gradient for input",
    "more_lowerings::forward[mean-float32-dynamic]": "mean(",
    "lowerings::summed_gradients[diagonal_scatter-float32-compiled]": "summed(",
}


def run_cases(kit, wrong):
    cwd = kit.folder()
    (cwd / "acme.py").write_text(BACKEND)
    (cwd / "acme.yaml").write_text(PROFILE)
    device = "--device=acme", "--conformance-profile=acme.yaml"
    options = (
        "--conformance-level=exhaustive",
        "--conformance-no-skiplist",
        "--conformance-shrink-time=2",
    )
    env = {"WRONG": wrong, "PYTHONPATH": str(SIM)}
    return kit.run(*device, *options, "-n", "0", *CAUGHT, cwd=cwd, env=env)


@pytest.fixture(scope="module")
def faulty(kit):
    return run_cases(kit, wrong="yes")


def test_a_correct_device_passes(kit):
    run = run_cases(kit, wrong="")
    assert (run.code, run.statuses) == (0, dict.fromkeys(CAUGHT, "pass")), run.output
    assert {result["area"] for result in run.results} == {"compiler"}


@pytest.mark.parametrize("case", CAUGHT)
def test_fault_is_caught(case, faulty):
    (result,) = (result for result in faulty.results if result["id"] == case)
    assert result["status"] == "fail"
    assert CAUGHT[case] in result["message"]
    assert result["repro"], result["note"]


@pytest.mark.parametrize("case", CAUGHT)
def test_reproducer_fails_only_with_the_fault(case, faulty):
    (result,) = (result for result in faulty.results if result["id"] == case)
    script, folder = faulty.out / result["repro"], faulty.out.parent
    assert "AssertionError" in run_script(script, folder, WRONG="yes")[1]
    code, output = run_script(script, folder, WRONG="")
    assert code == 0, output


def test_every_operator_is_compiled_or_left_out_with_a_reason():
    compiled = {case.op for case in catalogue("exhaustive") if case.check == "lowerings.forward"}
    untraced = {what.partition(" ")[0] for what in left_out("cpu") if "(compiled" in what}
    # The others take only complex dtypes, or only integers that are wider than 8 bits.
    others = {name for name in ENTRIES if name not in compiled | untraced}
    assert not compiled & untraced
    for name in others:
        assert not any(each.dtypes("cpu") & {"float32", "int8"} for each in ENTRIES[name]), name


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_option_of_one_overload_is_given_a_value(dtype):
    case = Case("lowerings.forward", "_foreach_sub", dtype, Mode.COMPILED)
    alphas = [
        sample.kwargs.get("alpha", 1) for sample in catalogue("exhaustive")[case].samples(case)
    ]
    assert np.any(np.not_equal(alphas, 1))
