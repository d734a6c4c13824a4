"""`verify`, `sign`, `merge`, `diff` and `causes` on reports that have supervised tests."""

import shutil
from contextlib import closing

import pytest
from helpers.keys import make_keys
from helpers.reports import FEW, command, write

from conformance.certificate.directory import ReportDirectory
from conformance.certificate.supervised.results import read_test_results
from conformance.certificate.supervised.summary import causes_of_tests
from conformance.model import Status, TestFile, TestId, TestReport, TestResult

FILE = TestFile(file="test_ops.py", digest="a", tests=2)


def result(op, status=Status.PASS, message="", dtype="float32"):
    name = f"test_out_{op}_sim_{dtype}"
    test = TestId(FILE.file, "TestCommon", "test_out", op, dtype, "TestCommonSIM", name)
    return TestResult(test=test, status=status, message=message)


def with_tests(path, *results, file=FILE, cases=(), **facts):
    """Write a report that has these tests, and no case unless some are given."""
    write(path, cases=FEW)
    with closing(ReportDirectory(path)) as directory:
        run, done = directory.open(resume=True)
        run, done = run.model_copy(update=facts), done if cases else []
        tests = TestReport(files=[file], results=list(results))
        directory.begin(run, done, tests)
        directory.finish(run, done, tests)
    return path


@pytest.fixture
def report(tmp_path):
    return with_tests(tmp_path / "a", result("add"), result("mul", Status.FAIL, "Bad"), cases=FEW)


def test_failed_tests_leave_the_certificate_as_it_was(report, tmp_path):
    plain = write(tmp_path / "plain", cases=FEW)
    assert (report / "certificate.json").read_text() == (plain / "certificate.json").read_text()
    assert [each.status for each in read_test_results(report)] == [Status.PASS, Status.FAIL]
    assert read_test_results(plain) == []


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda text: text.replace('"fail"', '"pass"'), "mul_sim_float32 was edited"),
        (lambda text: text.replace('"tests":2', '"tests":1'), "first line of tests.jsonl"),
        (lambda text: "".join(text.splitlines(True)[:2]), "certificate.html does not match"),
        (lambda text: text + text.splitlines(True)[1], "has several results"),
        (lambda text: text.replace('"schema":1', '"schema":2'), "tests.jsonl:1: not a list"),
        (lambda text: f"{text}{{}}\n", "tests.jsonl:4: not a test's result"),
    ],
)
def test_verify_finds_an_edit(report, edit, complaint):
    assert "The report holds" in command("verify", report).output
    path = report / "tests.jsonl"
    path.write_text(edit(path.read_text()))
    assert complaint in command("verify", report).output


def test_verify_finds_tests_that_were_removed_or_taken_from_another_run(report, tmp_path):
    other = with_tests(tmp_path / "b", result("add"), result("mul"), started="2030-01-01T00:00:00")
    shutil.copy(other / "tests.jsonl", report)
    assert "tests.jsonl is of another run" in command("verify", report).output
    (report / "tests.jsonl").unlink()
    assert "certificate.html does not match" in command("verify", report).output


def test_a_signature_covers_the_tests(report, tmp_path):
    private, public = make_keys(tmp_path)
    assert command("sign", report, "--key", private).exit_code == 0
    with (report / "tests.jsonl").open("a") as file:
        file.write("\n")
    assert "tests.jsonl was changed after" in command("verify", report, "--key", public).output


def test_a_line_cut_off_by_a_kill_is_ignored_and_a_new_run_leaves_no_old_tests(report):
    path = report / "tests.jsonl"
    path.write_text(path.read_text()[:-20])
    assert len(read_test_results(report)) == 1
    write(report, cases=FEW)
    assert not path.exists()


def test_merge_needs_every_test_and_lets_no_failure_be_hidden(tmp_path):
    def merge(*shards):
        return command("merge", *shards, "-o", tmp_path / "whole")

    one, two = (with_tests(tmp_path / op, result(op)) for op in ("add", "mul"))
    assert (merge(one, two).exit_code, merge(one).exit_code) == (0, 1)
    failing = with_tests(tmp_path / "failing", result("mul", Status.FAIL))
    assert merge(one, failing).exit_code == 1
    assert "is pass in one and fail in the other" in merge(two, failing).output
    changed = with_tests(tmp_path / "changed", file=FILE.model_copy(update={"digest": "b"}))
    assert "test_ops.py differs in its source" in merge(one, changed).output


def test_diff_fails_on_a_test_that_got_worse(report, tmp_path):
    mended = with_tests(tmp_path / "b", result("add"), result("mul"), cases=FEW)
    better, worse = command("diff", report, mended), command("diff", mended, report)
    assert (better.exit_code, "Fixes (tests) (1)" in better.output) == (0, True)
    assert (worse.exit_code, "mul_sim_float32: passed -> failed: Bad" in worse.output) == (1, True)


def test_an_exception_joins_operators_into_one_cause_and_a_mismatch_does_not():
    failures = {
        "add": "RuntimeError: size 12 is too large",
        "sub": "RuntimeError: size 4096 is too large",
        "mul": "AssertionError: Tensor-likes are not close!",
        "div": "AssertionError: Tensor-likes are not close!",
        "var": "NotImplementedError: Could not run 'aten::sqrt' with arguments from 'SIM'",
        "std": "RuntimeError: \"sqrt_xpu\" not implemented for 'Half'",
    }
    causes = causes_of_tests(result(op, Status.FAIL, text) for op, text in failures.items())
    found = [[each.test.op for each in cause.results] for cause in causes]
    assert found == [["add", "sub"], ["std", "var"], ["div"], ["mul"]]


def test_a_resumed_run_starts_a_changed_file_afresh_and_keeps_the_files_it_was_not_given():
    earlier = TestReport(files=[FILE], results=[result("add"), result("mul", Status.ERROR)])
    assert earlier.carried_over([FILE]).results == [result("add")]
    assert earlier.carried_over([FILE.model_copy(update={"digest": "b"})]).results == []
    assert earlier.carried_over([TestFile(file="other.py", digest="c")]).results == earlier.results
