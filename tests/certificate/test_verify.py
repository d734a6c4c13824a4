"""`conformance verify` accepts an honest report, and names what is wrong with any other."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from helpers.reports import (
    FEW,
    FUSED_SGD,
    HOSTILE,
    RELEASE,
    RENORM,
    RENORM_16,
    SCRIPT,
    command,
    edit_journal,
    failed,
    run_of,
    waived,
    write,
)

from conformance.certificate import release
from conformance.model import Case, ExpectedFailure, Reason, Result, Status

TRIL = Case("opinfo.forms", "tril", "float32", "eager")


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    return write(tmp_path_factory.mktemp("honest"), waived())


@pytest.fixture
def report(honest, tmp_path):
    return shutil.copytree(honest, tmp_path / "report")


def problems(directory):
    ran = command("verify", directory)
    assert ran.exit_code == 1
    assert "The report does not hold" in ran.output
    return ran.output


def test_a_report_verifies_where_torch_and_pytest_cannot_be_imported(kit, honest, tmp_path):
    for module in ("torch", "pytest"):
        (tmp_path / f"{module}.py").write_text("raise ImportError('not installed')")
    ran = kit.command("verify", honest, env={"PYTHONPATH": str(tmp_path)})
    assert ran.code == 0, ran.output
    assert ran.output.endswith("The report holds.\nVerdict: conformant-with-exceptions\n")


@pytest.mark.parametrize(
    ("results", "cases", "verdict", "code"),
    [
        ([], None, "conformant", 0),
        ([failed()], None, "not-conformant", 1),
        ([], FEW, "incomplete", 1),
    ],
)
def test_an_honest_report_holds_whatever_its_verdict(tmp_path, results, cases, verdict, code):
    ran = command("verify", write(tmp_path, *results, cases=cases))
    assert ran.exit_code == code
    assert ran.output.endswith(f"The report holds.\nVerdict: {verdict}\n")


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda lines: lines[1].update(status="pass"), f"{FUSED_SGD.id} was edited"),
        (lambda lines: lines[1].update(error=1), f"{FUSED_SGD.id} was edited"),
        (lambda lines: lines[1].update(op="sum"), f"{FUSED_SGD.id} has the fields of"),
        (lambda lines: lines.pop(1), f"{FUSED_SGD.id} has no result"),
        (lambda lines: lines.append(lines[1]), f"{FUSED_SGD.id} has 2 results"),
        (lambda lines: lines[0]["environment"].update(chip="X2"), "environment.chip 'Acme X1'"),
        (lambda lines: lines[0].update(waivers=False), "first line of results.jsonl was edited"),
        (lambda lines: lines[0].update(level="utmost"), "has no level 'utmost'"),
    ],
)
def test_an_edited_journal_is_named(report, edit, named):
    edit_journal(report, edit)
    assert named in problems(report)


def test_the_order_and_the_spacing_of_results_do_not_count(report):
    edit_journal(report, lambda lines: lines.append(lines.pop(1)))
    assert command("verify", report).exit_code == 0


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("certificate.json", "-with-exceptions", "", "has verdict 'conformant', but"),
        ("certificate.json", "Fused SGD", "Nothing", "has other exceptions"),
        ("certificate.html", " with exceptions", "", "certificate.html does not match"),
        ("summary.md", " with exceptions", "", "summary.md does not match"),
        ("badge.svg", " with exceptions", "", "badge.svg does not match"),
    ],
)
def test_an_edited_rendering_is_named(report, name, old, new, named):
    path = report / name
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    assert named in problems(report)


# From here on the forger has the kit, so that every checksum and every page is consistent.


def test_a_case_cannot_be_dropped_from_the_list(tmp_path):
    output = problems(write(tmp_path, run=run_of(cases=set(RELEASE.cases) - {RENORM})))
    assert f"{RENORM.id} is required by release" in output
    assert "Its results give: incomplete" in output


def test_a_case_cannot_be_invented(tmp_path):
    invented = Result.of(replace(RENORM, op="matmul"), Status.PASS)
    assert f"{invented.id} is not a case" in problems(write(tmp_path, invented, cases=FEW))


def listed(case=TRIL, **changes):
    """A case that is skipped by the CPU's waiver, which goes by the device and has no witness."""
    entry = next(each for each in RELEASE.waivers["cpu"] if each.selects(TRIL))
    quote = {"reason": entry.reason, "issue": entry.issue, "source": "cpu.yaml:4"} | changes
    excuse = ExpectedFailure(waiver=True, expects=Status.SKIPPED, **quote)
    return Result.of(case, Status.SKIPPED, excuse=excuse)


@pytest.mark.parametrize(
    ("result", "run", "flaw"),
    [
        (waived(source="acme.yaml:4"), run_of(), "lists no evidence"),
        (waived(), run_of(waivers=False), "under --conformance-no-skiplist"),
        (waived(RENORM), run_of(), "whose scope does not have that call"),
    ],
)
def test_a_defect_cannot_be_invented(tmp_path, result, run, flaw):
    output = problems(write(tmp_path, result, run=run, cases=FEW))
    assert f"{result.id} claims the " in output
    assert flaw in output
    assert "Its results give: not-conformant" in output


@pytest.mark.parametrize(
    ("result", "run", "flaw"),
    [
        (listed(reason="We say so."), run_of(), "does not ship"),
        (listed(source="acme.yaml:4"), run_of(), "does not ship"),
        (listed(), run_of("cuda"), "does not ship"),
        (listed(), run_of("cuda", profile_digest="the vendor's own"), "does not ship"),
        (listed(), run_of(waivers=False), "does not ship"),
        (listed(RENORM), run_of(), "does not select that case"),
    ],
)
def test_a_waiver_cannot_be_invented(tmp_path, result, run, flaw):
    output = problems(write(tmp_path, result, run=run, cases=FEW))
    assert f"{result.id} claims the waiver" in output
    assert flaw in output


def test_a_witness_holds_on_any_device_and_any_torch(tmp_path):
    run = run_of("cuda", environment={"torch": "9.0"})
    assert command("verify", write(tmp_path, waived(), run=run)).exit_code == 0


def test_a_vendors_entry_is_no_forgery_and_no_waiver(tmp_path):
    excuse = ExpectedFailure(
        waiver=False, expects=Status.FAIL, reason="Known.", source="acme.yaml:3"
    )
    ran = command("verify", write(tmp_path, failed(excuse=excuse), cases=FEW))
    assert ran.output.endswith("The report holds.\nVerdict: not-conformant\n")


def test_a_vendors_profile_inherits_waivers_and_adds_cases(tmp_path):
    cases = [*RELEASE.cases, replace(RENORM, configuration="fast")]
    run = run_of(cases=cases, profile_digest="the vendor's own")
    ran = command("verify", write(tmp_path, waived(), run=run))
    assert ran.exit_code == 0
    assert "the profile 'cpu' is the vendor's own" in ran.output


def test_a_shipped_profiles_configurations_are_required(tmp_path):
    run = run_of("npu-a5")
    assert "+group-autotune] is required" in problems(write(tmp_path, run=run, cases=FEW))
    settings = RELEASE.profile_of(run).settings
    repeats = [r for case in RELEASE.cases for r in settings.repeats(case, run.environment)]
    write(tmp_path, run=run_of("npu-a5", [*RELEASE.cases, *repeats]))
    assert command("verify", tmp_path).exit_code == 0


@pytest.mark.parametrize(
    ("case", "status", "facts", "named"),
    [
        (RENORM, Status.UNSUPPORTED, {"profile_digest": "own"}, "float32 cannot be disclaimed"),
        (RENORM_16, Status.UNSUPPORTED, {}, "profile does not disclaim it"),
        (RENORM, Status.DEVIATION, {"exact": True}, "--conformance-exact does not accept"),
    ],
)
def test_a_result_that_no_run_could_give_is_named(tmp_path, case, status, facts, named):
    assert named in problems(
        write(tmp_path, Result.of(case, status), run=run_of(**facts), cases=FEW)
    )


@pytest.mark.parametrize(
    ("capabilities", "holds"),
    [({"streams": False}, True), ({"streams": True}, False), ({"events": False}, False)],
)
def test_a_capability_excuses_a_case_only_if_the_run_lacks_it(tmp_path, capabilities, holds):
    results = [
        Result.because(case, Reason.LACKS_CAPABILITY, lacks="streams")
        for case in (RENORM, RENORM_16)
    ]
    run = run_of(environment={"capabilities": capabilities})
    output = command("verify", write(tmp_path, *results, run=run, cases=FEW)).output
    assert ("The report holds." in output) == holds
    assert output.count("the run does not lack 'streams'") == (0 if holds else 2)


@pytest.mark.parametrize(
    ("profile", "devices", "holds"), [("cuda", 2, True), ("cuda", 3, False), ("cpu", 1, False)]
)
def test_too_few_devices_excuse_a_case_only_by_the_runs_count(tmp_path, profile, devices, holds):
    case = Case("three_ranks.moves", "broadcast", "float32", "eager")
    run = run_of(profile, [case], environment={"devices": devices})
    result = Result.because(case, Reason.TOO_FEW_DEVICES)
    output = command("verify", write(tmp_path, result, run=run, cases=FEW)).output
    assert ("the run has enough devices for it" in output) != holds


@pytest.mark.parametrize("status", [Status.PASS, Status.DEVIATION])
def test_no_case_passes_without_a_call(tmp_path, status):
    report = write(tmp_path, Result.of(RENORM, status, calls=0), cases=FEW)
    assert f"{RENORM.id} passed with no call judged" in problems(report)


@pytest.mark.parametrize("path", ["repro/lost.py", "../results.jsonl", "badge.svg"])
def test_a_reproducer_has_to_be_in_its_folder(tmp_path, path):
    assert "is not in repro/" in problems(write(tmp_path, failed(repro=path), cases=FEW))


def test_an_edited_reproducer_is_named(tmp_path):
    (write(tmp_path, failed(repro=SCRIPT), cases=FEW) / SCRIPT).write_text("pass")
    assert f"{SCRIPT} was edited" in problems(tmp_path)


def test_an_older_release_is_held_to_its_own_list_and_waivers(tmp_path, monkeypatch):
    older = json.loads((release.RELEASES / "0.2.0.json").read_text())
    older["core"] = [block for block in older["core"] if block["check"] == FUSED_SGD.check]
    entry = next(each for each in older["waivers"]["cpu"] if each.get("op") == [FUSED_SGD.op])
    entry["expires"] = "2026-03-31"
    (tmp_path / "0.0.1.json").write_text(json.dumps(older))
    monkeypatch.setattr(release, "RELEASES", tmp_path)
    cases = release.load_release("0.0.1").cases
    quote = {"reason": entry["reason"], "issue": entry.get("issue"), "source": "cpu.yaml:4"}
    result = failed(FUSED_SGD, excuse=ExpectedFailure(waiver=True, expects=Status.FAIL, **quote))

    def report(**facts):
        return write(tmp_path / "report", result, run=run_of(cases=cases, kit="0.0.1", **facts))

    (report() / "certificate.html").write_text("as that release drew it")
    ran = command("verify", tmp_path / "report")
    assert ran.exit_code == 0
    assert "they were not compared" in ran.output
    assert "which had expired" in problems(report(started="2026-04-02T00:00:00+00:00"))
    for torch in ("9.0", "nonsense"):
        assert "conditions do not hold" in problems(report(environment={"torch": torch}))


def test_the_release_record_lists_no_case_twice():
    assert len(set(RELEASE.cases)) == len(RELEASE.cases)
    assert all(Case.parse(case.id) == case for case in RELEASE.cases)


def overwrite(name, content):
    return lambda report: (report / name).write_bytes(content)


def swap(name, make):
    return lambda report: ((report / name).unlink(), make(report / name))


def edit_line(number, **changes):
    return lambda report: edit_journal(report, lambda lines: lines[number].update(changes))


BAD_FACTS = run_of().environment.plain() | {"details": {HOSTILE: 1}}
STRANGE = {"convention": HOSTILE, "declared": [], "measured": []}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "cannot read"),
        (overwrite("results.jsonl", b""), "not the start of a report"),
        (overwrite("results.jsonl", b"\xff\xfe\x00"), "not the start of a report"),
        (overwrite("results.jsonl", b"[" * 100_000), "not the start of a report"),
        (overwrite("certificate.json", b"[" * 100_000), "not valid JSON"),
        (overwrite("certificate.json", b"\xff"), "not valid JSON"),
        (overwrite("certificate.json", b"[]"), "not a certificate"),
        (lambda report: os.truncate(report / "results.jsonl", 2**30), "larger than the limit"),
        (swap("results.jsonl", lambda path: os.mkfifo(path)), "not a plain file"),
        (swap("summary.md", lambda path: path.symlink_to("badge.svg")), "not a plain file"),
        (edit_line(0, schema=2), "reads schema 1, not 2"),
        (edit_line(0, kit="../schemas/profile.schema"), "upgrade torch-conformance"),
        (edit_line(0, environment=BAD_FACTS), "not the start of a report"),
        (edit_line(1, status=HOSTILE), "results.jsonl:2: not a result"),
        (edit_line(1, conventions=[STRANGE]), "knows no convention"),
    ],
)
def test_what_is_not_a_report_gets_a_message(report, damage, message):
    damage(report)
    ran = command("verify", report)
    assert ran.exit_code == 4
    assert message in ran.output
    assert "\x1b" not in ran.output
    assert ran.output.count("\n") == 1
