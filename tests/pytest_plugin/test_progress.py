"""A run says how far it is: in lines in CI, and in place on a terminal."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from helpers.paths import SIM
from helpers.reports import RENORM, RENORM_16, failed

from conformance.model import Case, Result, Status
from conformance.pytest_plugin.progress import Progress

PROFILE = "{schema: 1, name: sim, extends: cpu, device_type: sim, setup: 'slow:start'}"
SLOW = """
import time
import simdevice

def start():
    simdevice.start()
    simdevice.replace("renorm", lambda call: time.sleep(0.1) or call())
"""


def slow_device(kit):
    cwd = kit.folder()
    (cwd / "slow.py").write_text(SLOW)

    (cwd / "sim.yaml").write_text(PROFILE)
    options = "--device=sim", "--conformance-profile=sim.yaml", RENORM.id
    return cwd, options, {"PYTHONPATH": str(SIM)}


def test_the_time_left_tells_eager_cases_from_compiled_ones():
    compiled = [Case(RENORM.check, "renorm", dtype, "compiled") for dtype in ("float32", "float16")]
    progress = Progress()
    progress.plan([RENORM, RENORM_16, *compiled])
    progress.start("", RENORM, now=1)
    progress.finish("", failed(RENORM), now=4)
    assert progress.headline(4) == "00:04 1 of 4 cases, 1 failed, at least 00:03 left"
    progress.start("", compiled[0], now=4)
    assert progress.activities(9) == [f"{compiled[0].id} for 00:05"]
    progress.finish("", Result.of(compiled[0], Status.PASS, seconds=60), now=124)
    assert progress.headline(124) == "02:04 2 of 4 cases, 1 failed, about 01:03 left"


def test_in_ci_lines_go_on_during_a_long_case_and_name_the_worker(kit):
    cwd, options, env = slow_device(kit)
    run = kit.run(*options, "--conformance-progress=0.5", "-n", "1", cwd=cwd, env=env)
    line = rf"Progress: [\d:]+ 0 of 1 cases, 0 failed; running gw0 {re.escape(RENORM.id)} for"
    assert len(re.findall(line, run.output)) > 1, run.output
    assert run.results[0]["seconds"] > 2


def test_a_terminal_shows_the_running_case_in_place(kit):
    cwd, options, env = slow_device(kit)
    ours, theirs = pty.openpty()
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")} | env
    env |= {"TERM": "xterm", "COLUMNS": "120"}
    command = sys.executable, "-m", "pytest", *options
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0, shown
    assert shown.count(f"{RENORM.id} for ".encode()) > 1
    assert b"Progress:" not in shown
    assert b"Verdict: " in shown


def test_a_bad_interval_is_a_usage_error(kit):
    run = kit.eager_sim("--conformance-progress=soon")
    assert (run.code, "--conformance-progress takes a number" in run.output) == (4, True)
