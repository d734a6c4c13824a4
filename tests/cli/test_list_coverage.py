"""Coverage by operator and dtype, in the certificate and in `conformance list`."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from helpers.reports import FUSED_SGD, command, failed, large_run, waived, write

from conformance.checks.catalogue import catalogue
from conformance.model import Case, Fallback, Result, Status
from conformance.opinfo import database
from conformance.opinfo.exclusions import left_out

CASE = Case("opinfo.samples", "op1", "float32", "eager")


def rows(output):
    """For each operator of a listing, its signs by the heading of their column."""
    (_, *dtypes), *body = map(str.split, output.partition("\n\n")[0].splitlines())
    return {op: dict(zip(dtypes, signs, strict=True)) for op, *signs in body}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def ended(dtype, status, mode="eager", **more):
        return Result.of(replace(CASE, dtype=dtype, mode=mode), status, **more)

    results = (
        failed(replace(CASE, mode="dynamic")),
        ended("float16", Status.DEVIATION),
        ended("int8", Status.PASS, fallbacks=[Fallback(to="cpu", reason="No kernel.")]),
        ended("int16", Status.ERROR),
        ended("int32", Status.UNSUPPORTED, "compiled"),
        ended("complex128", Status.UNSUPPORTED),
        waived(),
    )
    return write(tmp_path_factory.mktemp("report"), *results, run=large_run(2))


def test_the_certificate_has_the_worst_case_of_each_operator_and_dtype(report):
    certificate = json.loads((report / "certificate.json").read_text())
    row = certificate["coverage"]["op1"]
    assert {dtype: word for dtype, word in row.items() if word != "tested"} == {
        "float32": "failing",
        "float16": "deviating",
        "int8": "falling-back",
        "int16": "unjudged",
        "complex128": "unsupported",
    }
    assert certificate["coverage"][FUSED_SGD.op]["float16"] == "waived"
    assert list(certificate["left_out"]) == ["to_sparse"]
    assert "| failing |  |  | 1 |" in (report / "summary.md").read_text(encoding="utf-8")


def test_a_report_is_listed_without_torch(report):
    script = "import sys; sys.modules['torch'] = None; from conformance.cli import app; app()"
    arguments = "list", "coverage", "--report", report
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert "".join(rows(output)["op1"].values()) == "D+X+F+?++++U"
    assert "  to_sparse\n" in command("list", "left-out", "--report", report).output


def test_a_profile_is_listed_without_its_device(tmp_path):
    profile = tmp_path / "acme.yaml"
    profile.write_text("schema: 1\nname: acme\nextends: npu\ncompile: false\n")
    table = rows(command("list", "coverage", "--profile", profile).output)
    assert len(table) > 600
    assert [table["sin"][dtype] for dtype in ("f32", "f64", "c64", "c128")] == [*"+U+U"]
    assert [table[op]["f32"] for op in ("lgamma", "renorm", "bitwise_not")] == [*"FD."]
    core = rows(command("list", "coverage", "--device", "cpu", "--level", "core").output)
    assert ("sin" in core, core["div"]["f32"]) == (False, "+")


def test_every_operator_of_the_database_is_tested_or_left_out_with_a_reason():
    tested, omitted = {case.op for case in catalogue("full")}, left_out("cpu")
    assert set(database.entries()) - tested <= {what.split()[0] for what in omitted}
    assert not tested & set(omitted)
    output = command("list", "left-out").output
    assert "  svd (gradient)\n" in output


def test_the_plain_listing_stays_short_and_ends_with_the_coverage():
    output = command("list", env={"COLUMNS": "200"}).output
    assert all(name in output for name in ("max_norm.epsilon", "opinfo.samples"))
    assert "zeros_like" not in output
    assert "conformance list coverage" in output.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("covrage", "did you mean 'coverage'?"),
        ("coverage --level exhaustiv", "unknown level 'exhaustiv'"),
        ("coverage --device cdua", "did you mean 'cuda'?"),
        ("coverage --report absent", "cannot read"),
        ("coverage --report absent --level core", "no other option"),
    ],
)
def test_a_bad_request_gets_one_sentence(arguments, words):
    ran = command("list", *arguments.split())
    assert (ran.exit_code, words in ran.output) == (4, True)
