"""A vendor imports a list, finds the names that now pass, and ends with a green run."""

import json

from helpers.checkouts import GENERIC, checkout, recorded_tests
from helpers.reports import command

from conformance.config.skiplist import read_skiplist

FILE = "test/test_math.py"
BROKEN = {"EXPECTED_DEVICE": "sim", "SIM_TROUBLES": "raises@neg@float64,raises@abs@float64"}
THEIRS = {
    "test_agrees_neg_sim (__main__.TestMath)": ["https://example.com/1", []],
    "test_is_on_the_device_sim (__main__.TestMath)": ["", []],
}


def test_from_an_imported_list_to_a_green_run(kit):
    math_only = GENERIC.rpartition("instantiate_device_type_tests(TestTrouble")[0]
    math_only = math_only.replace("class TestTrouble(TestCase)", "class Trouble")
    cwd = checkout(kit, **{FILE: math_only, "theirs.json": json.dumps(THEIRS)})
    known = cwd / "known.yaml"
    assert command("skiplist", "import", cwd / "theirs.json", "-o", known).exit_code == 0

    first = kit.eager_sim(FILE, "--conformance-no-suite", cwd=cwd, env=BROKEN)
    assert first.code == 1, first.output
    checked = command("skiplist", "check", known, "--report", first.out).output
    assert "passes: test_is_on_the_device_sim\n" in checked
    assert "passes in part: test_agrees_neg_sim (1 of 2 tests" in checked
    assert command("skiplist", "update", first.out, "-o", known, "--prune-skips").exit_code == 0
    assert [x.entry.issue for x in read_skiplist(known)] == ["https://example.com/1", None]

    # Under xdist, the entries are sent to another process.
    options = "--conformance-no-suite", f"--conformance-skiplist={known}", "-n1"
    second = kit.eager_sim(FILE, *options, cwd=cwd, env=BROKEN)
    assert second.code == 0, second.output
    statuses = {name: line["status"] for name, line in recorded_tests(second.out).items()}
    assert statuses["test_agrees_neg_sim_float64"] == "skipped"
    assert statuses["test_agrees_neg_sim_float32"] == "pass"
    assert statuses["test_agrees_abs_sim_float64"] == "fail"
    assert statuses["test_is_on_the_device_sim"] == "pass"
