"""The code of docs/custom-operators.md does what the page says."""

import re
from collections import defaultdict

import pytest
from helpers.paths import ROOT
from helpers.projects import project
from helpers.scripts import run_script

PAGE = (ROOT / "docs" / "custom-operators.md").read_text()
_, *COMMAND = re.search(r"^pytest .*", PAGE, re.MULTILINE)[0].split()
SIXTEEN_BITS = "custom::every_length[acme.linear_gelu-bfloat16-eager]"


def files(mended):
    found = defaultdict(str)
    for name, code in re.findall(r"```\w+\n# (\w+\.\w+)[^\n]*\n(.*?)```", PAGE, re.DOTALL):
        found[name] += code.replace('"tanh"', '"none"') if mended else code
    return found


def test_the_planted_fault_fails_with_a_reproducer_that_passes_once_it_is_mended(kit):
    cwd = project(kit, files(mended=False))
    run = kit.run(*COMMAND[:-1], SIXTEEN_BITS, "test_acme.py", cwd=cwd)
    assert (run.code, run.statuses) == (1, {SIXTEEN_BITS: "fail"})
    assert "FAILED test_acme.py::test_linear_gelu" in run.output
    script = run.out / run.results[0]["repro"]
    code, output = run_script(script, cwd)
    assert code == 1
    assert "and the right value is" in output
    assert run_script(script, project(kit, files(mended=True)))[0] == 0


@pytest.mark.parametrize(
    ("backend", "selection", "count"),
    [
        ("aot_eager", "(eager and special) or (bfloat16 and backward)", 6),
        pytest.param("inductor", "", 39, marks=pytest.mark.whole),
    ],
)
def test_the_mended_operator_passes(kit, backend, selection, count):
    mended = files(mended=True)
    mended["acme.yaml"] += f"compile: {{backend: {backend}}}\n"
    keywords = f"{selection} or test_acme" if selection else ""
    run = kit.run(*COMMAND, "test_acme.py", "-k", keywords, cwd=project(kit, mended))
    assert run.code == 0, run.output
    assert f"acme.linear_gelu: {count} pass" in run.output
    assert {result["dtype"] for result in run.results} == {"float32", "float16", "bfloat16"}
    assert {result["mode"] for result in run.results} == {"eager", "compiled", "dynamic"}
