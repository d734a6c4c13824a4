"""`conformance merge` refuses shards that disagree, and keeps the result that says most."""

import pytest
from helpers.reports import FEW, FUSED_SGD, command, failed, run_of, waived, write

from conformance.model import Case, Result, Status


@pytest.mark.parametrize(
    ("facts", "named"),
    [
        ({"environment": {"chip": "Acme X2"}}, "chip"),
        ({"environment": {"torch": "2.14.0"}}, "torch"),
        ({"profile_digest": "9"}, "the profile's"),
        ({"kit": "0.2.0"}, "kit"),
    ],
)
def test_shards_that_disagree_are_refused(tmp_path, facts, named):
    one = write(tmp_path / "one", run=run_of(cases=FEW))
    other = write(tmp_path / "other", run=run_of(cases=FEW, **facts))
    merged = command("merge", one, other, "-o", tmp_path / "merged")
    assert merged.exit_code == 4
    assert f"the runs differ in {named}" in " ".join(merged.output.split())


@pytest.mark.parametrize("order", [1, -1])
def test_a_waived_failure_does_not_cover_an_unwaived_one_of_its_case(tmp_path, order):
    shards = [write(tmp_path / "a", waived()), write(tmp_path / "b", failed(FUSED_SGD))]
    merged = command("merge", *shards[::order], "-o", tmp_path / "merged")
    assert merged.exit_code == 4
    assert "a waived fail" in " ".join(merged.output.split())


@pytest.mark.parametrize("order", [1, -1])
def test_a_pass_in_part_of_a_graph_gives_way_to_the_result_of_the_whole(tmp_path, order):
    case = Case.parse("arithmetic::scales[addcmul-float32-compiled]")
    part = write(tmp_path / "part", Result.of(case, Status.PASS, partial_graph=True))
    alone = command("merge", part, "-o", tmp_path / "alone")
    assert (alone.exit_code, alone.output.splitlines()[-1]) == (1, "Verdict: incomplete")
    shards = [part, write(tmp_path / "whole", failed(case))]
    merged = command("merge", *shards[::order], "-o", tmp_path / "merged")
    assert merged.output.splitlines()[-1] == "Verdict: not-conformant"


def test_shards_merge_across_numbers_of_devices_but_not_across_builds(tmp_path):
    def shard(name, build, devices):
        environment = {"builds": {"torch": "2.13", "torch_acme": build}, "devices": devices}
        return write(tmp_path / name, run=run_of(cases=FEW, environment=environment))

    one, eight, other = shard("a", "1 a", 1), shard("b", "1 a", 8), shard("c", "1 b", 1)
    assert "Verdict: " in command("merge", one, eight, "-o", tmp_path / "ab").output
    refused = command("merge", one, other, "-o", tmp_path / "ac")
    assert refused.exit_code == 4
    assert "differ in the build of torch_acme ('1 a' and '1 b')" in refused.output
    assert "the build of torch_acme: 1 a -> 1 b" in command("diff", one, other).output
