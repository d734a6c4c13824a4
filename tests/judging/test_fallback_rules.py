"""A fallback to the CPU or to eager mode is reported, and fails unless the profile allows it."""

import pytest
from helpers.paths import SIM

CASES = "eager and scales and (addcdiv or addcmul) and (float32 or float64)"


@pytest.fixture
def under(kit, tmp_path):
    def run(settings, *args, parent="eager.yaml", **env):
        profile = tmp_path / "own.yaml"
        profile.write_text(f"schema: 1\nname: own\nextends: {SIM / parent}\n{settings}\n")
        own = "--device=own", f"--conformance-profile={profile}", "--conformance-shrink-time=0"
        return kit.run(*own, *args, env={"PYTHONPATH": str(SIM)} | env)

    return run


def test_declared_fallback_is_listed_though_it_is_said_once_and_unnamed(under):
    rule = "fallbacks: {to: cpu, op: addcdiv, reason: no kernel yet}"
    run = under(rule, "-k", CASES, SIM_TROUBLES="warns_once@addcdiv")
    assert run.code == 0
    assert sorted((r["op"], r["ran_on"]) for r in run.results) == [
        *[("addcdiv", "cpu")] * 2,
        *[("addcmul", "device")] * 2,
    ]
    (exception,) = run.certificate["exceptions"]
    assert (exception["kind"], exception["summary"]) == ("fallback", "no kernel yet")
    assert "profiler" in run.certificate["fallback_watch"]


@pytest.mark.slow
def test_one_warning_that_names_an_operator_does_not_hide_the_next(under):
    troubles = "warns_once@addcmul,warns_once@addcdiv"
    run = under("", "-k", f"{CASES} and 32", SIM_TROUBLES=troubles, SIM_NAMING=" for aten::addcmul")
    assert [(r["status"], r["ran_on"]) for r in run.results] == [("fail", "cpu")] * 2


@pytest.mark.slow
def test_later_rules_win_and_a_required_fallback_must_happen(under):
    rules = """fallbacks:
      - {to: cpu}
      - {to: cpu, rule: forbid, op: addcdiv, dtype: float64}
      - {to: cpu, rule: require, op: addcmul, dtype: float64}
      - {to: cpu, rule: forbid, when: {torch: "<2"}}"""
    run = under(rules, "-k", CASES, SIM_TROUBLES="warns_once@addcdiv")
    failed = {r["op"]: r["message"] for r in run.results if r["status"] == "fail"}
    assert [r["status"] for r in run.results if r["dtype"] == "float32"] == ["pass", "pass"]
    assert "which the profile forbids" in failed["addcdiv"]
    assert "the profile requires cpu" in failed["addcmul"]


@pytest.mark.parametrize(
    ("rule", "status"), [("", "fail"), ("fallbacks: {to: eager}", "deviation")]
)
def test_compiled_case_with_no_graph_never_passes(under, rule, status):
    case = "arithmetic::scales[div-float32-compiled]"
    run = under(rule, case, "-n", "0", parent="sim.yaml", TORCHDYNAMO_DISABLE="1")
    assert {result["status"] for result in run.results} == {status}
    assert "captured no graph" in run.results[0]["message"]


@pytest.mark.slow
def test_handing_over_to_aten_is_recorded_from_a_warm_cache_too(kit):
    selection = "max_norm and epsilon and float32-compiled and not bag"
    for _ in range(2):
        run = kit.run("--device=cpu", "-k", selection)
        places = {r["op"]: [f["to"] for f in r["fallbacks"]] for r in run.results}
        assert (run.code, places) == (0, {"renorm": [], "nn.functional.embedding": ["aten"]})
