"""`conformance skiplist update` and `check`, on real reports and files."""

import codecs
import random
from dataclasses import replace

import pytest
from helpers.reports import HOSTILE, RELEASE, command, failed, run_of, waived, write

from conformance.config.skiplist import SkipLists, read_skiplist
from conformance.model import Attempt, Case, Condition, Diagnosis, Result, Status

CASES = [case for case in RELEASE.cases if case.op in ("sum", "mean", "argmax", "optim.SGD")]
RUN = run_of(cases=CASES)

WRITTEN = """\
# Acme's known failures. Größe ✓
schema: 1
entries:
  # The adder.
  - &adder
    op: [sum, mean]   # both use it
    dtype: fp16
    reason: >
      The adder overflows,
      see #12.
    issue: https://acme.example/12
    when: {torch: "2.13"}
    expires: 2999-01-01

  # The same on the other unit.
  - <<: *adder
    dtype: bf16

  -   OP: argmax  # ask the compiler team
      Mode: dynamic
      reason: "Ties"
  # The end.
"""


def cases(**fields):
    return [c for c in CASES if all(getattr(c, name) in v.split() for name, v in fields.items())]


ADDER = cases(op="sum mean", dtype="float16 bfloat16")
TIES = cases(op="argmax", mode="dynamic")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "known.yaml"


@pytest.fixture
def update(tmp_path, file):
    """Updates the file from a report in which these fail, and the others that ran pass."""

    def update(*failures, ran=CASES, run=RUN):
        results = [failed(f) if isinstance(f, Case) else f for f in failures]
        report = write(tmp_path / "report", *results, run=run, cases=ran)
        return command("skiplist", "update", report, "-o", file)

    return update


def expected(file, among=CASES):
    """What the next run would expect of each case."""
    lists = SkipLists(read_skiplist(file), RUN.environment)
    settled = (lists.attach_expectation(failed(case)) for case in among)
    return {result.case: result.excuse for result in settled if result.excuse}


def test_one_cause_is_one_entry_and_a_second_update_changes_nothing(update, file):
    broken = cases(op="sum mean", dtype="float16", check="totals.scales totals.layouts")
    shared = Diagnosis(kernel="sum", conditions=[Condition.LONG])
    failures = [Result.of(case, Status.FAIL, "wrong", diagnosis=shared) for case in broken]
    assert update(*failures).exit_code == 0
    assert [x.entry.reason for x in read_skiplist(file)] == ["sum: wrong when an axis is long"]
    assert expected(file).keys() == set(broken)
    before = file.read_bytes()
    assert "0 added, 0 narrowed, 0 pruned, 1 unchanged" in update(*failures).output
    assert file.read_bytes() == before


def test_entries_follow_any_history_of_failures_exactly(update, file):
    rng = random.Random(0)
    for share in (0.9, 0.5, 0.7, 0.05, 0):
        broken = [case for case in CASES if rng.random() < share]
        update(*broken)
        assert expected(file).keys() == set(broken)
        assert len(read_skiplist(file)) <= len(broken)


def test_new_entries_name_the_status_and_spare_what_is_waived_or_did_not_run(update, file):
    crash, fail, *_ = TIES
    update(Result.of(crash, Status.CRASH, HOSTILE), fail, waived(), ran=[fail])
    assert {c: e.expects for c, e in expected(file).items()} == {crash: "crash", fail: "fail"}
    assert all(line.isprintable() for line in file.read_text(encoding="utf-8").split("\n"))


def test_a_failure_under_one_configuration_spares_the_others(update, file):
    tuned = replace(TIES[0], configuration="tuned")
    both = [TIES[0], tuned]
    for broken in both:
        update(broken, ran=both, run=run_of(cases=both))
        assert expected(file, both).keys() == {broken}


def test_operators_that_differ_only_in_letter_case_are_told_apart(update, file):
    both = [Case("opinfo.samples", op, "float32", "eager") for op in ("T", "t")]
    for broken in both:
        update(broken, ran=both, run=run_of(cases=both, level="full"))
        assert expected(file, both).keys() == {broken}


def test_pruning_removes_only_the_entrys_own_lines(update, file):
    file.write_text(WRITTEN, encoding="utf-8")
    assert "1 pruned" in update(*ADDER).output
    start, stop = WRITTEN.index("  -   OP"), WRITTEN.index("  # The end")
    assert file.read_text(encoding="utf-8") == WRITTEN[:start] + WRITTEN[stop:]


@pytest.mark.parametrize(
    ("mark", "codec", "newline"),
    [
        (b"", "utf-8", "\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (b"", "utf-16-be", "\n"),
    ],
)
def test_narrowing_keeps_what_people_wrote(update, file, mark, codec, newline):
    file.write_bytes(mark + WRITTEN.replace("\n", newline).encode(codec))
    before = expected(file)
    broken = [case for case in (*ADDER, *TIES) if (case.op, case.dtype) != ("mean", "float16")]
    new = cases(op="optim.SGD")[0]
    update(*broken, new)
    after = expected(file)
    assert after.keys() == {*broken, new}
    assert all(
        (after[c].reason, after[c].issue) == (before[c].reason, before[c].issue) for c in broken
    )
    assert len(read_skiplist(file)) == 4
    assert file.read_bytes().startswith(mark + "# Acme".encode(codec))
    text = file.read_bytes().decode(codec)
    assert text.count("\n") == text.count(newline)
    for comment in ("Größe ✓", "# The adder.", "# both use it", "# The same", "# The end."):
        assert text.count(comment) == 1
    assert text.count("2999-01-01") == 2
    assert f"  -   OP: argmax  # ask the compiler team{newline}" in text


@pytest.mark.parametrize(
    "text",
    [
        "# mine\n",
        "schema: 1\nentries: []  # mine",
        "schema: 1\nentries:  # mine\n",
        '{"schema": 1, "entries": [{"op": "sum", "reason": "a # b"}]}  # mine',
        "schema: 1\nentries:\n  op: sum  # mine\n  reason: x\n",
        "---\nentries:  # mine\n-\n  op:\n  - sum\n  reason: |\n    x\n\nschema: 1\n...\n",
    ],
)
def test_other_shapes_of_file(update, file, text):
    file.write_text(text)
    broken = [*TIES, *cases(op="sum", mode="eager")]
    update(*broken)
    assert expected(file).keys() == set(broken)
    assert [line.partition("#")[2] for line in file.read_text().splitlines() if "# m" in line] == [
        " mine"
    ]


def test_entries_that_the_run_says_nothing_about_stay(update, file):
    text = (
        "schema: 1\nentries:\n"
        "  - {op: sum, reason: did not run}\n"
        "  - {op: argmax, when: {chip: Acme X2}, reason: another chip}\n"
        "  - {op: argmax, skip: true, reason: hangs}\n"
        "  - {test: tests/test_mine.py, reason: my own}\n"
    )
    file.write_text(text)
    assert update(ran=TIES).exit_code == 0
    assert file.read_text() == text


def test_what_no_new_entry_should_hide_is_reported(update, file):
    text = "schema: 1\nentries:\n  - {op: sum, dtype: int8, expires: 2020-01-01, reason: late}\n"
    file.write_text(text)
    flaky = failed(TIES[0], flaky=True, retry=Attempt(status=Status.PASS))
    ran = update(flaky, Result.of(TIES[1], Status.ERROR), *cases(op="sum", dtype="int8"))
    assert ran.exit_code == 1
    for sign in ("expired on 2020-01-01", f"{TIES[0].id} is flaky", f"{TIES[1].id} ended as error"):
        assert sign in ran.output
    assert file.read_text() == text


def test_a_bad_file_or_report_is_refused_and_nothing_is_written(update, file, tmp_path):
    assert command("skiplist", "update", tmp_path / "absent", "-o", file).exit_code == 4
    assert command("skiplist", "check", file).exit_code == 4
    file.write_text("notes: mine\n")
    assert update(*TIES).exit_code == 4
    assert file.read_text() == "notes: mine\n"


@pytest.mark.slow
def test_check_names_each_idle_entry(file):
    entries = {
        "op: sum, dtype: float16": "",
        "op: sum, dtype: bfloat16": "",
        "op: sum, dtype: '*float16', mode: eager": "shadowed",
        "op: sum, dtype: float16, when: {os: linux}": "shadowed",
        "op: sum, dtype: float16, xfail: crash": "",
        "op: amax, when: {os: linux}": "",
        "op: amax, dtype: int8": "",
        "op: mean, mode: eager": "shadowed",
        "op: mean, skip: true": "",
        "op: var, expires: 2020-01-01": "expired",
        "op: var, dtype: float32": "",
        "op: argmux": "unmatched",
        "op: renorm, dtype: int8": "unmatched",
        "op: sin, dtype: cfloat": "",
        "check: 'totals.*', op: sum, dtype: float64": "",
        "op: sum, dtype: float64": "",  # the full level has other checks of it
        "op: std, configuration: tuned": "",
        "op: std": "",
        "test: tests/test_mine.py": "",
    }
    file.write_text("schema: 1\nentries:\n" + "".join(f"- {{{e}, reason: x}}\n" for e in entries))
    ran = command("skiplist", "check", file)
    *problems, _ = (line.removeprefix(f"{file}:").split() for line in ran.output.splitlines())
    found = [(int(line.rstrip(":")), kind.rstrip(":")) for line, kind, *_ in problems]
    assert found == [(line, kind) for line, kind in enumerate(entries.values(), start=3) if kind]
    assert "did you mean 'argmax'" in ran.output
    assert ran.exit_code == 1


@pytest.mark.slow
def test_thirty_thousand_entries(update, file):
    many = [Case("totals.scales", f"op{n}", "float32", "eager") for n in range(30_000)]
    entries = "".join(f"- {{check: {c.check}, op: {c.op}, reason: x}}\n" for c in many)
    file.write_text(f"schema: 1\nentries:\n{entries}")
    assert "30000 of 30000 entries" in command("skiplist", "check", file).output
    ran = update(*many[:100], ran=many[:200], run=run_of(cases=many))
    assert "100 pruned, 29900 unchanged" in ran.output
