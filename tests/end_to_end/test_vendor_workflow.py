"""From a first red run to a signed certificate, as a vendor with two faults goes through it."""

import re
import shutil

import pytest
from helpers.keys import make_keys
from helpers.scripts import run_script

TIES, END_POINT = "argmax_tie_goes_to_the_later_block", "lerp_misses_its_end_point"
ARGMAX, LERP = "extremes::ties[argmax-float32-eager]", "arithmetic::end_points[lerp-float32-eager]"
CASES = "-k", "ties[argmax-float32-eager] or end_points[lerp-float32-eager] or ties[min-int8-eager]"
KNOWN = "--conformance-skiplist=known.yaml"
REPORT = "conformance-report"


@pytest.mark.slow
def test_from_a_failing_run_to_a_signed_certificate(kit):
    cwd = kit.folder()
    known, report = cwd / "known.yaml", cwd / REPORT
    # Only the runs themselves get to import torch.
    (cwd / "laptop").mkdir()
    (cwd / "laptop" / "torch.py").write_text("raise ImportError('there is no torch here')")

    def run(*faults, options=()):
        return kit.sim(*CASES, *options, faults=faults, cwd=cwd)

    def command(*args):
        return kit.command(*args, cwd=cwd, env={"PYTHONPATH": str(cwd / "laptop")})

    red = run(TIES, END_POINT)
    assert (red.code, sorted(red.statuses.values())) == (1, ["fail", "fail", "pass"])
    script = re.search(r"reproduce: .*python (\S+argmax\S+)", red.output)[1]
    assert run_script(script, SIM_FAULTS=TIES)[0] == 1
    assert run_script(script)[0] == 0

    assert "2 added" in command("skiplist", "update", REPORT, "-o", known).output
    known.write_text(re.sub("reason: .*lerp.*", "reason: One-sided.  # for 2.0", known.read_text()))
    assert command("skiplist", "check", known).code == 0

    green = run(TIES, END_POINT, options=[KNOWN])
    assert (green.code, green.certificate["verdict"]) == (0, "not-conformant")
    shutil.copytree(report, cwd / "before")

    fixed = run(END_POINT, options=[KNOWN])
    assert (fixed.code, "this case now passes" in fixed.output) == (1, True)
    assert [path.name[:4] for path in (report / "repro").iterdir()] == ["lerp"]
    assert "1 pruned, 1 unchanged" in command("skiplist", "update", REPORT, "-o", known).output
    assert "argmax" not in known.read_text()
    assert "reason: One-sided.  # for 2.0" in known.read_text()

    progress, regression = command("diff", "before", REPORT), command("diff", REPORT, "before")
    assert (progress.code, regression.code) == (0, 1)
    assert ARGMAX in progress.output
    assert LERP not in progress.output

    private, public = make_keys(cwd)
    assert command("sign", REPORT, "--key", private).code == 0
    verified = command("verify", REPORT, "--key", public)
    assert "Every file is as it was" in verified.output
    assert verified.output.endswith("The report holds.\nVerdict: not-conformant\n")
    assert verified.code == 1
