"""Each case has an area: a marker, a field of its result, and a verdict on the certificate."""

import json

import pytest
from helpers.reports import run_of, write

from conformance.model import Case, Result, Status

EAGER, COMPILED, OPTIMIZER = CASES = [
    "max_norm::epsilon[renorm-float32-eager]",
    "max_norm::epsilon[renorm-float32-compiled]",
    "optimizers::foreach[optim.Adam-float32-eager]",
]


@pytest.mark.parametrize(
    ("area", "case"), [("operators", EAGER), ("compiler", COMPILED), ("training", OPTIMIZER)]
)
def test_a_marker_selects_an_area(kit, area, case):
    run = kit.run("--device=cpu", "--collect-only", "-q", "--strict-markers", "-m", area, *CASES)
    assert [each for each in CASES if each in run.output] == [case], run.output


def test_each_area_gets_the_verdict_of_its_own_cases(tmp_path):
    report = write(tmp_path, Result.of(Case.parse(COMPILED), Status.FAIL, "wrong"), run=run_of())
    areas = json.loads((report / "certificate.json").read_text())["areas"]
    verdicts = {each["area"]: each["verdict"] for each in areas}
    assert verdicts == {
        "operators": "conformant",
        "compiler": "not-conformant",
        "training": "conformant",
    }
    summary = (report / "summary.md").read_text().replace("\\", "")
    assert "| compiler | not-conformant | 1 failed, " in summary
    assert 'id="areas"' in (report / "certificate.html").read_text(encoding="utf-8")


def test_an_area_with_no_results_is_incomplete(kit):
    run = kit.eager_sim(EAGER)
    assert [result["area"] for result in run.results] == ["operators"]
    training = next(each for each in run.certificate["areas"] if each["area"] == "training")
    assert (training["verdict"], training["counts"]) == ("incomplete", {})
    assert training["missing"] > 0
