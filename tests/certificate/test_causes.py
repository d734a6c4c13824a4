"""Failures are grouped by the evidence in their results, ranked, and written for a reader."""

import pytest
from helpers.reports import HOSTILE, SCRIPT, SCRIPT_TEXT, command, failed, run_of, waived, write
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.certificate.causes import causes
from conformance.certificate.rendering.cause_texts import bug_report, cause_line
from conformance.certificate.verdict import certify
from conformance.model import (
    FLOAT_NAMES,
    Case,
    Condition,
    Diagnosis,
    ExpectedFailure,
    Observation,
    Result,
    Status,
    Symptom,
)

RUN = run_of()


def wrong(op, *conditions, check="extremes.nan_wins", dtype="float32", kernel=None, **more):
    mode = "compiled" if Condition.COMPILED in conditions else "eager"
    usual = {
        "symptom": Symptom(kind="value", writes=Condition.IN_PLACE in conditions),
        "diagnosis": Diagnosis(kernel=op if kernel is None else kernel, conditions=[*conditions]),
        "error": None,
    }
    return failed(Case(check, op, dtype, mode), **usual | more)


def raising(op, text, dtype="float32"):
    symptom = Symptom(kind="exception", detail=text)
    return failed(Case("opinfo.samples", op, dtype, "eager"), text, symptom=symptom)


def lines(*results):
    return [*map(cause_line, causes(RUN, results))]


def test_kernels_that_fail_alike_are_one_cause():
    results = [
        wrong(op, Condition.NAN, dtype=dtype)
        for op in ("amax", "amin", "argmax")
        for dtype in FLOAT_NAMES
    ]
    assert lines(*results) == [
        "amax, amin, argmax: wrong when an input holds NaN; every float type; 12 cases"
    ]


@pytest.mark.parametrize(("kind", "count"), [("form", 1), ("value", 2)])
def test_without_a_condition_only_a_wrong_form_joins_two_kernels(kind, count):
    assert len(lines(*(wrong(op, symptom=Symptom(kind=kind)) for op in ("amax", "amin")))) == count


def test_one_kernel_with_two_faults_is_two_causes():
    subnormal = wrong("amax", Condition.SUBNORMAL, check="extremes.subnormals")
    assert len(lines(wrong("amax", Condition.NAN), subnormal)) == 2


def test_a_weaker_condition_explains_a_stronger_one_only_in_its_own_dtypes():
    long = wrong("sum", Condition.LONG, check="totals.every_shape", repro=SCRIPT)
    further = Condition.STRIDED, Condition.LONG
    same, other = (wrong("sum", *further, dtype=dtype) for dtype in ("float32", "float16"))
    first, second = causes(RUN, [same, other, long])
    assert (first.ids, first.example, first.repro) == (sorted([long.id, same.id]), long.id, SCRIPT)
    assert second.ids == [other.id]


def test_an_eager_fault_does_not_explain_a_failure_that_needs_the_compiler():
    assert len(lines(wrong("sum"), wrong("sum", Condition.COMPILED, kernel=""))) == 2


def test_operators_that_share_a_kernel_share_its_cause():
    (cause,) = causes(RUN, [wrong("lerp"), wrong("optim.Adam", kernel="lerp")])
    assert (cause.title, cause.ops) == ("lerp: wrong", ["lerp", "optim.Adam"])


def test_a_failure_without_a_diagnosis_joins_a_cause_of_its_operator():
    known = wrong("var", Condition.LONG, kernel="var_mean")
    assert len(lines(known, wrong("var", check="welford.scales", diagnosis=None))) == 1


def test_causes_are_ranked_by_harm():
    crash = Result.of(Case("opinfo.samples", "zeta", "float32", "eager"), Status.CRASH, "SIGSEGV")
    results = [
        raising("fft.fft", "NotImplementedError: Could not run 'aten::_fft_r2c' with arguments"),
        raising("cat", "RuntimeError: launch failed"),
        wrong("exp", error=9.0, bound=2.0),
        wrong("polygamma"),
        wrong("softmax"),
        crash,
    ]
    harms = [cause.harm for cause in causes(RUN, results)]
    assert harms == ["damage", "wrong", "wrong-elsewhere", "accuracy", "raises", "missing"]


def test_missing_kernels_are_one_list_by_the_cases_that_each_blocks():
    sort = "NotImplementedError: Could not run 'aten::sort.values_stable' with arguments"
    results = [raising(op, sort) for op in ("sort", "argsort", "quantile")]
    results += [raising("cumsum", "RuntimeError: \"cumsum_out\" not implemented for 'Half'")]
    (cause,) = causes(RUN, results)
    assert [*cause.missing.items()] == [("sort", 3), ("cumsum_out", 1)]


def test_broken_ground_is_said_once_and_names_what_follows():
    ground = wrong("copy_", check="ground.writes_through_views", diagnosis=None)
    follower = wrong("lerp", Condition.IN_PLACE, Condition.STRIDED)
    unrelated = [wrong("sum", Condition.STRIDED), wrong("amax", Condition.NAN)]
    first, *others = causes(RUN, [follower, *unrelated, ground])
    assert (first.harm, first.example, first.follow) == ("ground", ground.id, [follower.id])
    assert len(others) == 2


def test_a_missing_kernel_is_broken_ground_only_in_a_check_of_the_ground():
    lacking = Symptom(kind="exception", detail="NotImplementedError: no", manner="strided")
    copies = wrong("to", check="ground.copies", symptom=lacking, diagnosis=None)
    views = wrong("view", check="ground.views", diagnosis=None)
    exp = wrong("exp", symptom=lacking, diagnosis=None)
    ground, missing = causes(RUN, [copies, views, exp, wrong("sum")])
    assert (ground.example, len(ground.follow), missing.ids) == (copies.id, 2, [exp.id])


def test_a_fallback_in_the_ground_explains_no_other_failure():
    fell_back = Symptom(kind="fallback", detail="cpu")
    copies = wrong("to", check="ground.copies", symptom=fell_back, diagnosis=None)
    assert [cause.harm for cause in causes(RUN, [copies, wrong("sum")])] == ["wrong", "other"]


def test_a_wrong_shape_is_no_inaccuracy():
    (cause,) = causes(RUN, [wrong("sum", symptom=Symptom(kind="form"), error=0.4, bound=2.0)])
    assert (cause.harm, cause.title) == ("wrong", "sum: gives a wrong dtype, shape or device")


def test_an_undeclared_convention_is_one_cause_for_all_its_operators():
    seen = [Observation(convention="subnormals", declared=[], measured=["flushed"])]
    (line,) = lines(*(wrong(op, conventions=seen, diagnosis=None) for op in ("div", "amax")))
    assert line.startswith("The profile does not declare subnormals: flushed")


def test_listed_failures_go_by_their_entry_and_waived_ones_have_no_cause():
    entry = ExpectedFailure(waiver=False, expects=Status.FAIL, reason="BUG-7", source="k.yaml:3")
    listed = [wrong(op, excuse=entry, diagnosis=None) for op in ("sum", "amax")]
    assert lines(*listed, waived()) == ["Known to the vendor: BUG-7; float32; 2 cases"]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    st.dictionaries(
        st.tuples(
            st.sampled_from(["sum", "amax", "lerp"]),
            st.sampled_from(["a.b", "a.c", "ground.views"]),
            st.sampled_from(FLOAT_NAMES[:2]),
        ),
        st.sets(st.sampled_from([Condition.NAN, Condition.LONG, Condition.STRIDED])),
    ),
    st.randoms(),
)
def test_each_failure_has_one_cause_whatever_their_order(table, random):
    results = [wrong(op, *has, check=check, dtype=t) for (op, check, t), has in table.items()]
    found = causes(RUN, results)
    assert sorted(i for cause in found for i in cause.ids) == sorted(r.id for r in results)
    assert causes(RUN, random.sample(results, len(results))) == found


def test_the_command_lists_causes_and_writes_a_bug_report(tmp_path):
    write(tmp_path, failed(repro=SCRIPT, symptom=Symptom(kind="value"), error=None))
    listed, report = command("causes", tmp_path), command("causes", tmp_path, "--report", "1")
    assert listed.exit_code == report.exit_code == 0
    assert "1. [Wrong, common] renorm: wrong; float32; 1 case" in listed.output
    assert all(part in report.output for part in ("Acme X1", "output 0 is wrong", SCRIPT_TEXT))


@pytest.mark.parametrize("number", ["0", "2", "first"])
def test_the_command_refuses_a_cause_that_is_not_there(tmp_path, number):
    write(tmp_path, failed())
    refused = command("causes", tmp_path, "--report", number)
    assert (refused.exit_code, "one of the 1 causes" in refused.output) == (4, True)


def test_a_devices_text_stays_text_in_a_cause(tmp_path):
    write(tmp_path, failed(message=HOSTILE, symptom=Symptom(kind="exception", detail=HOSTILE)))
    assert "\x1b" not in command("causes", tmp_path).output
    assert "\x1b" not in command("causes", tmp_path, "--report", "1").output
    for name in ("certificate.html", "summary.md"):
        assert "<img" not in (tmp_path / name).read_text()


def test_a_bug_report_names_both_the_commit_and_the_build_of_torch():
    run = run_of(environment={"torch_commit": "0123abcd", "builds": {"torch": "feed"}})
    certificate = certify(run, [result := wrong("sum")])
    text = bug_report(certificate.causes[0], result, certificate)
    assert all(fact in text for fact in ("torch: 2.13.0", "0123abcd", "feed"))
