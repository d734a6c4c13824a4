"""`conformance skiplist update` and `check`, on reports of supervised tests."""

import itertools
import json
import random
from collections import Counter

import pytest
from helpers.reports import command, run_of, write

from conformance.certificate.supervised.results import TESTS, header_line, result_line
from conformance.config.skiplist import SkipLists, read_skiplist
from conformance.model import Attempt, Status, TestFile, TestId, TestResult

RUN = run_of(cases=[])
OPS = [f"op{number}" for number in range(30)]
ALL = [
    *(
        TestId("test_ops.py", cls, method, op, dtype, f"{cls}NPU", f"{method}_{op}_npu_{dtype}")
        for cls, method, op, dtype in itertools.product(
            ("TestUnary", "TestBinary"), ("test_out", "test_grad"), OPS, ("int8", "float64")
        )
    ),
    *(TestId("own.py", "", "test_f", "", "", "", f"test_f[{number}]") for number in range(3)),
    *(TestId("own.py", "TestA", f"test_{n}", "", "", "TestA", f"test_{n}") for n in ("t", "T")),
]


@pytest.fixture
def report(tmp_path):
    """Write a report in which the tests end as a function says. `None` leaves a test out."""
    numbers = itertools.count()

    def make(outcome, **fields):
        folder = tmp_path / f"report{next(numbers)}"
        write(folder, run=RUN)
        counts = Counter(test.file for test in ALL)
        files = [TestFile(file=file, digest="", tests=count) for file, count in counts.items()]
        results = [
            TestResult(test=test, status=outcome(test), message="No kernel\nat line 3", **fields)
            for test in ALL
            if outcome(test)
        ]
        (folder / TESTS).write_text(header_line(RUN, files) + "".join(map(result_line, results)))
        return folder

    return make


@pytest.fixture
def known(tmp_path):
    return tmp_path / "known.yaml"


def failing(condition):
    return lambda test: "fail" if condition(test) else "pass"


def expectations(path):
    skiplists = SkipLists(read_skiplist(path), RUN.environment)
    excuses = {test: skiplists.for_supervised_test(test) for test in ALL}
    return {test: excuse.expects for test, excuse in excuses.items() if excuse}


def test_two_rules_replace_a_hundred_names(report, known):
    outcome = failing(lambda test: test.dtype == "float64" or test.op in ("op1", "op2"))
    assert command("skiplist", "update", report(outcome), "-o", known).exit_code == 0
    fields = [x.entry.model_dump(exclude_defaults=True) for x in read_skiplist(known)]
    shared = {"file": ("test_ops.py",), "xfail": "fail", "reason": "No kernel"}
    assert fields == [
        shared | {"dtype": ("float64",)},
        shared | {"op": ("op1", "op2")},
    ]


@pytest.mark.parametrize("seed", range(4))
def test_after_each_update_the_list_expects_exactly_the_failures(report, known, seed):
    draw = random.Random(seed)
    for share in (0.9, 0.5, 0.05, 0):
        broken = draw.sample(OPS, int(share * len(OPS)))
        status = draw.choice([Status.FAIL, Status.CRASH])
        failures = {t: status for t in ALL if t.op in broken or draw.random() < share / 4}
        folder = report(lambda test, failures=failures: failures.get(test, "pass"))
        assert command("skiplist", "update", folder, "-o", known).exit_code == 0
        skiplists = SkipLists(read_skiplist(known), RUN.environment)
        assert set(expectations(known)) == set(failures)
        assert all(skiplists.for_supervised_test(t, status).expects is status for t in failures)
        text = known.read_text()
        command("skiplist", "update", folder, "-o", known)
        assert known.read_text() == text
    assert read_skiplist(known) == []


def test_a_partial_run_changes_nothing_for_the_tests_that_it_left_out(report, known):
    known.write_text("schema: 1\nentries:\n- {file: test_ops.py, op: op1, reason: Old}\n")
    before = expectations(known)
    mended = next(iter(before))
    broken = next(test for test in ALL if test.op == "op2")
    command("skiplist", "update", report({mended: "pass", broken: "fail"}.get), "-o", known)
    assert set(expectations(known)) == set(before) - {mended} | {broken}


def test_an_entry_for_every_file_outlasts_a_run_of_some(report, known):
    known.write_text("schema: 1\nentries:\n- {file: '*', dtype: float64, reason: No doubles}\n")
    command("skiplist", "update", report(lambda test: "pass"), "-o", known)
    elsewhere = TestId("test_nn.py", "TestNN", "test_x", "", "float64", "TestNNNPU", "test_x")
    assert not expectations(known)
    assert SkipLists(read_skiplist(known), RUN.environment).for_supervised_test(elsewhere)


def test_a_flaky_test_is_named_and_not_listed(report, known):
    folder = report({ALL[0]: "fail"}.get, flaky=True, retry=Attempt(status=Status.PASS))
    ran = command("skiplist", "update", folder, "-o", known)
    assert ran.exit_code == 1
    assert f"{ALL[0].id} is flaky" in ran.output
    assert not expectations(known)


def test_check_names_the_imported_skips_that_pass_and_update_prunes_them(report, known, tmp_path):
    names = ["test_out_op1_npu_int8", "test_out_op2_npu", "test_out_op3_npu_int8", "test_gone"]
    theirs = tmp_path / "theirs.json"
    theirs.write_text(json.dumps({f"{n} (m.TestUnaryPRIVATEUSE1)": ["", [""]] for n in names}))
    command("skiplist", "import", theirs, "-o", known)
    outcome = failing(lambda t: t.cls == "TestUnary" and t.name in (names[2], f"{names[1]}_int8"))
    folder, text = report(outcome), known.read_text()

    ran = command("skiplist", "check", known, "--report", folder)
    assert ran.exit_code == 1
    assert "known.yaml:5: passes: test_out_op1_npu_int8\n" in ran.output
    assert "passes in part: test_out_op2_npu (1 of 2 tests" in ran.output
    assert (
        "now pass: 1; pass in part: 1; still fail: 1; select no test of this run: 1" in ran.output
    )

    command("skiplist", "update", folder, "-o", known)
    assert known.read_text() == text
    command("skiplist", "update", folder, "-o", known, "--prune-skips")
    assert set(expectations(known)) == {test for test in ALL if outcome(test) == "fail"}
    assert read_skiplist(known)[0].entry.stem == tuple(names[1:])
    assert command("skiplist", "check", known, "--report", folder).exit_code == 0


def test_check_finds_repeated_and_unmatched_entries_for_tests(report, known):
    entries = ["class: TestA", "class: TestA", "file: own.py, method: test_z", "file: other.py"]
    known.write_text("schema: 1\nentries:\n" + "".join(f"- {{{e}, reason: x}}\n" for e in entries))
    ran = command("skiplist", "check", known, "--report", report(lambda test: "fail"))
    assert "known.yaml:4: shadowed: it repeats the entry on line 3" in ran.output
    assert "known.yaml:5: unmatched" in ran.output
    assert "2 of 4 entries need attention" in ran.output


def test_check_refuses_a_report_without_tests(report, known):
    known.write_text("")
    ran = command("skiplist", "check", known, "--report", report(lambda test: None))
    assert ran.exit_code == 4
    assert "no results of supervised tests" in ran.output
