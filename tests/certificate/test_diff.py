"""`conformance diff`."""

import pytest
from helpers.reports import FEW, RENORM, command, failed, run_of, write

from conformance.model import Fallback, Observation, Result, Status


def result(status=Status.PASS, **more):
    return Result.of(RENORM, status, **{"error": 0.5, "bound": 2.0} | more)


def seen(*measured, declared=()):
    observation = Observation(convention="lerp_form", declared=declared, measured=measured)
    return result(conventions=[observation])


@pytest.fixture
def diff(tmp_path):
    def compare(old, new, *options):
        paths = (write(tmp_path / n, *r, cases=FEW) for n, r in (("old", old), ("new", new)))
        return command("diff", *paths, *options)

    return compare


@pytest.mark.parametrize(
    ("old", "new", "title", "words"),
    [
        (result(), failed(), "Regressions", "pass -> fail: output 0 is wrong"),
        (result(), result(Status.DEVIATION), "Regressions", "pass -> deviation"),
        (result(), result(Status.UNSUPPORTED), "Regressions", "pass -> unsupported"),
        (result(), result(flaky=True), "Regressions", "pass -> pass (flaky)"),
        (failed(), result(), "Fixes", "fail -> pass"),
        (result(Status.DEVIATION), result(), "Fixes", "deviation -> pass"),
        (failed(), result(Status.SKIPPED), "Other changes of status", "fail -> skipped"),
        (failed(), result(Status.CRASH), "Other changes of status", "fail -> crash"),
        (result(), result(error=1.5), "Errors that grew within their bound", "25% -> 75%"),
        (result(), result(fallbacks=[Fallback(to="cpu")]), "New fallbacks", "to cpu (1 case of"),
        (result(fallbacks=[Fallback(to="cpu")]), result(), "Fallbacks that are gone", "to cpu"),
        (
            seen("signed-fused"),
            seen("signed-unfused"),
            "Changed conventions",
            "lerp_form, measured: signed-fused -> signed-unfused",
        ),
        (seen(), seen(declared=["signed-fused"]), "Changed conventions", "nothing -> signed-fused"),
    ],
)
def test_each_change_is_in_its_section_and_only_a_regression_fails(diff, old, new, title, words):
    ran = diff([old], [new])
    heading, line, blank, *_ = ran.output.splitlines()
    assert (heading, blank) == (f"{title} (1):", "")
    assert words in line
    assert ran.exit_code == (title == "Regressions")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (failed(), failed(error=900.0)),
        (result(), result(error=0.55)),
        (seen("signed-fused", "signed-unfused"), seen("signed-fused")),
    ],
)
def test_noise_is_no_change(diff, old, new):
    ran = diff([old], [new])
    assert (ran.exit_code, ran.output.splitlines()[0]) == (0, "No case changed.")


def test_a_long_list_is_cut_unless_all_is_asked_for(diff):
    failures = [failed(case) for case in FEW]
    assert f"and {len(FEW) - 20} more" in diff([], failures).output
    assert diff([], failures, "--all").output.count("pass -> fail") == len(FEW)


def test_other_software_and_lost_cases_are_shown(tmp_path):
    old = write(tmp_path / "old", cases=FEW)
    new = write(tmp_path / "new", run=run_of(environment={"torch": "2.14.0"}), cases=FEW[1:])
    output = command("diff", old, new).output
    assert f"Only in the old report (1):\n  {FEW[0].id}" in output
    assert "torch: 2.13.0 -> 2.14.0" in output
    assert command("diff", old, tmp_path).exit_code == 4
