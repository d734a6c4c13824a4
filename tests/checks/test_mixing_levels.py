"""One profile and one skip-list serve every level, and reports of two levels are kept apart."""

import pytest
from helpers.reports import FEW, RENORM, command, run_of, whole_level, write

from conformance.checks.catalogue import catalogue
from conformance.config.skiplist import read_skiplist
from conformance.model import Case

SINE = Case("opinfo.samples", "sin", "complex64", "eager")
FULL = "--conformance-level=full"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return write(tmp_path_factory.mktemp("core"))


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    run = run_of(cases=whole_level("full"), level="full")
    return write(tmp_path_factory.mktemp("full"), run=run, cases=[*FEW, SINE])


def test_reports_of_two_levels_are_compared_and_never_merged(core, full, tmp_path):
    merged = command("merge", core, full, "-o", tmp_path / "merged")
    assert (merged.exit_code, "different levels ('core' and 'full')" in merged.output) == (4, True)
    changes = command("diff", core, full)
    assert (changes.exit_code, "only the cases that both have" in changes.output) == (0, True)
    page = command("matrix", core, full, "-o", tmp_path / "matrix.html")
    for text in (page.output, (tmp_path / "matrix.html").read_text(encoding="utf-8")):
        assert "different levels (core, full)" in text
    assert "does not verify" not in page.output


def test_a_run_is_resumed_only_at_its_own_level(kit, full):
    before = (full / "results.jsonl").read_bytes()
    run = kit.run("--device=cpu", "--conformance-resume", f"--conformance-out={full}")
    assert (run.code, "it was begun with --conformance-level=full" in run.output) == (4, True)
    assert (full / "results.jsonl").read_bytes() == before


def test_a_core_report_takes_only_core_cases_out_of_a_list_for_both_levels(core, tmp_path):
    file = tmp_path / "known.yaml"
    file.write_text(
        "schema: 1\nentries:\n"
        "- {op: [sum, sin], dtype: float16, reason: both}\n"
        "- {op: cos, dtype: cdouble, reason: full}\n"
        "- {check: totals.scales, op: mean, reason: core}\n"
    )

    def selected():
        entries = [listed.entry for listed in read_skiplist(file)]
        near = (case for case in catalogue("full") if case.op in ("sum", "sin", "cos", "mean"))
        return {case for case in near if any(entry.selects(case) for entry in entries)}

    before = selected()
    assert "1 narrowed, 1 pruned" in command("skiplist", "update", core, "-o", file).output
    assert selected() == before - set(catalogue())


def test_a_full_report_leaves_the_exhaustive_cases_in_an_entry(tmp_path):
    file = tmp_path / "known.yaml"
    file.write_text(
        "schema: 1\nentries:\n- {check: [opinfo.samples, sweeps.*], op: sin, reason: x}\n"
    )
    sines = [case for case in catalogue("full") if (case.check, case.op) == (SINE.check, "sin")]
    report = write(tmp_path / "report", run=run_of(cases=sines, level="full"))
    assert "1 narrowed" in command("skiplist", "update", report, "-o", file).output
    (listed,) = read_skiplist(file)
    assert listed.entry.selects(Case("sweeps.every_float32", "sin", "float32", "eager"))
    assert not listed.entry.selects(SINE)


def test_without_the_database_the_full_level_gets_one_sentence(kit):
    cwd = kit.folder()
    (cwd / "expecttest.py").write_text(
        "raise ModuleNotFoundError(\"No module named 'expecttest'\", name='expecttest')"
    )
    run = kit.run("--device=cpu", FULL, cwd=cwd)
    (error,) = (line for line in run.output.splitlines() if line.startswith("ERROR"))
    assert "the full level needs torch's operator database" in error
    assert error.endswith("install expecttest")
    assert (run.code, "Traceback" in run.output) == (4, False)


@pytest.mark.slow
def test_settings_for_both_levels_run_at_each(kit):
    cwd = kit.folder()
    rules = "fallbacks: {to: cpu, op: [sin, jiterator_unary, acme_gemm]}"
    (cwd / "p.yaml").write_text(f"schema: 1\nname: cpu\nextends: cpu\n{rules}\n")
    (cwd / "k.yaml").write_text("schema: 1\nentries: {op: cos, reason: known}\n")
    own = "--device=cpu", "--conformance-profile=p.yaml", "--conformance-skiplist=k.yaml"
    core = kit.run(*own, RENORM.id, cwd=cwd)
    assert (core.code, core.certificate["left_out"]) == (0, {})
    full = kit.run(*own, FULL, RENORM.id, SINE.id, "-n", "2", cwd=cwd)
    assert (full.code, full.statuses) == (0, {RENORM.id: "deviation", SINE.id: "pass"})
    assert "jiterator_unary" in full.certificate["left_out"]
    assert "The report holds." in command("verify", full.out).output
