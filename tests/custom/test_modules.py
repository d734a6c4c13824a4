"""A module of checks is listed and explained, and a bad one is refused with its cause."""

import sys

import pytest
from typer.testing import CliRunner

from conformance.checks.levels import open_level
from conformance.cli import app
from conformance.execution import check as registry

GOOD = """
import torch
from conformance.testing import check, operator, sweep

DOUBLE = operator("acme.double", lambda x: x + x, lambda x: 2 * x)

@sweep(DOUBLE)
def calls(op, data, n):
    yield op(data.random(n))
"""
BODY = "\ndef {}(op, data):\n    yield op(data.random(3))\n"
INTERNAL = "from conformance.checks.kinds.samples import check\n@check(DOUBLE, family='max_norm')"
BAD = {
    "import no_such_backend": "ModuleNotFoundError (No module named 'no_such_backend'), at ",
    "def broken(:": "SyntaxError",
    "raise SystemExit(0)": "SystemExit",
    "": "own.py declares no case",
    GOOD + GOOD: "own has already declared custom::every_length[acme.double-",
    GOOD.replace("acme.double", "softmax"): "'softmax' is the name of one of the kit's operators",
    GOOD.replace("acme.double", "acme::double"): "cannot be 'acme::double'",
    GOOD.replace("(DOUBLE)", "(DOUBLE, modes=['eagre'])"): "did you mean 'eager'?",
    GOOD.replace("@sweep(DOUBLE)", "@sweep"): "takes one or more results of `operator(...)`",
    GOOD.replace("2 * x", "x, dtypes=[torch.float8_e5m2]"): "no cases in float8_e5m2",
    GOOD + "@check(DOUBLE)" + BODY.format("strided"): "the name of one of the kit's checks",
    GOOD + INTERNAL + BODY.format("epsilon"): "max_norm.epsilon, which cannot be replaced",
    GOOD + INTERNAL + BODY.format("easy"): "max_norm.easy, but the kit's families are fixed",
}


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command with a profile whose module has the given text, and forget that module."""
    open_level("core", "cpu")
    monkeypatch.setattr(registry, "_CHECKS", dict(registry._CHECKS))
    monkeypatch.setattr(registry, "_CUSTOM_CHECKS", {})
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("COLUMNS", "200")
    profile = tmp_path / "acme.yaml"
    profile.write_text("schema: 1\nname: acme\nextends: cpu\nchecks: own\n")

    def run(text, *args):
        (tmp_path / "own.py").write_text(text)
        return CliRunner().invoke(app, [*map(str, args), "--profile", str(profile)])

    yield run
    sys.modules.pop("own", None)


@pytest.mark.parametrize(("text", "cause"), BAD.items(), ids=BAD.values())
def test_a_bad_module_is_refused(command, text, cause):
    ran = command(text, "list", "checks", "--level", "core")
    assert ran.exit_code == 4
    assert cause in ran.output


def test_list_explain_and_skiplist_check_know_the_cases(command, tmp_path):
    listed = command(GOOD, "list", "checks", "--level", "core").output
    assert "custom.strided own acme.double Operands may" in " ".join(listed.split())
    explained = command(GOOD, "explain", "custom::strided[acme.double-float16-eager]").output
    assert "reference: the formula on the CPU, with floats widened to float64" in explained
    known = tmp_path / "known.yaml"
    known.write_text("schema: 1\nentries: {check: custom.strided, op: acme.double, reason: no}\n")
    assert "0 of 1 entries" in command(GOOD, "skiplist", "check", known).output


def test_pytest_refuses_a_module_that_is_missing(kit):
    cwd = kit.folder()
    (cwd / "acme.yaml").write_text("schema: 1\nname: acme\nextends: cpu\nchecks: absent\n")
    run = kit.run("--device=acme", "--conformance-profile=acme.yaml", cwd=cwd)
    assert run.code == 4
    assert "the checks 'absent' of profile 'acme': its import fails" in run.output
    assert "put it beside the profile" in run.output
