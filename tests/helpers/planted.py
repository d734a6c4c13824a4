"""Runs cases of the full level on the simulated device, with faults that a test's source plants."""

from helpers.paths import SIM
from helpers.scripts import run_script

_START = """

def start():
    import os, simdevice

    simdevice.start()
    if os.environ.get("WRONG"):
        plant()
"""
_PROFILE = f"schema: 1\nname: acme\nextends: {SIM / 'eager.yaml'}\nsetup: acme:start\n"


def run_planted(kit, source, *args, wrong=True, settings=""):
    """`source` defines `plant()`, which is called if `wrong` is set. `settings` is more YAML."""
    cwd = kit.folder()
    (cwd / "acme.py").write_text(source + _START)
    (cwd / "acme.yaml").write_text(_PROFILE + settings)
    options = "--device=acme", "--conformance-profile=acme.yaml", "--conformance-level=full"
    env = {"WRONG": "1" if wrong else "", "PYTHONPATH": str(SIM)}
    return kit.run(*options, "--conformance-shrink-time=0", *args, cwd=cwd, env=env)


def result_of(run, case):
    return next(result for result in run.results if result["id"] == case)


def assert_script_shows_the_fault(run, case):
    script, folder = run.out / result_of(run, case)["repro"], run.out.parent
    code, output = run_script(script, folder, WRONG="1")
    assert code != 0, output
    code, output = run_script(script, folder, WRONG="")
    assert code == 0, output
