"""Counts the runs in which the runtime's checks catch planted faults, and pass without them.

    python benchmarks/runtime_faults.py --device cuda [--profile FILE] [--runs N] [NAME...]
    python benchmarks/runtime_faults.py --device sim --profile tests/sim/runtime.yaml

The faults are in tests/sim/broken_runtime.py, and one is awake at a time. The exit code is 1 unless
each is caught in every run, and the clean device passes every run. A fault whose check the device
does not support is left out.
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from conformance.config.defects import NOTHING_KNOWN
from conformance.config.families import FAMILIES
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.model import FAILING, Area, Case, Result, Status
from conformance.worker.in_process import start_device

SIM = Path(__file__).parents[1] / "tests" / "sim"
Run = Callable[[Case], Result]


def open_broken(name: str, file: Path | None) -> Run:
    """Open the device with every fault planted and asleep, and return a way to run a case."""
    profile = load_profile(name, file)
    os.environ.update(BROKEN_DEVICE=profile.device_type, BROKEN_SETUP=profile.setup or "")
    sys.path.append(str(SIM))
    broken = profile.model_copy(update={"setup": "broken_runtime:start"})
    settings = WorkerSettings(profile=broken, folder=profile.folder, supervised=False)
    device = start_device(settings)
    from conformance.worker.executor import Executor

    executor = Executor(device, settings, heartbeat=lambda: None)
    return lambda case: executor.run([case], NOTHING_KNOWN)[0]


def clean_device_passes(run: Run, runs: int) -> bool:
    """Run the float32 cases of each binding family of scenarios, and print what was not plain."""
    from conformance.execution.check import checks_of

    families = [f for f in FAMILIES.values() if f.module.startswith(Area.RUNTIME) and f.is_binding]
    every = (case for family in families for check in checks_of(family) for case in check.cases())
    cases = [case for case in every if case.dtype == "float32"]
    passed, remarks = 0, Counter()
    for _ in range(runs):
        results = [r for r in map(run, cases) if r.status is not Status.UNSUPPORTED]
        passed += all(result.status is Status.PASS for result in results)
        remarks.update(f"{r.id}: {r.message or r.note}" for r in results if r.message or r.note)
    for remark, count in remarks.items():
        print(f"in {count} of {runs} runs, {remark}")
    print(f"the clean device passed {len(results)} cases in {passed} of {runs} runs\n", flush=True)
    return passed == runs


def faults_are_caught(run: Run, runs: int, names: list[str]) -> bool:
    """Run each fault's case while it is awake, and print how often that failed."""
    from broken_runtime import AWAKE, FAULTS

    always = tried = 0
    for name in names or FAULTS:
        case = Case.parse(FAULTS[name].case_id)
        if (clean := run(case)).status is not Status.PASS:
            print(f"{name}: left out, since its case is {clean.status} without it")
            continue
        AWAKE.add(name)
        results = [run(case) for _ in range(runs)]
        AWAKE.remove(name)
        # An exception would be the patch's doing, and would show nothing about the check.
        caught = sum(r.status in FAILING and r.symptom.kind == "value" for r in results)
        print(f"{name}: caught in {caught} of {runs} runs, by {case.id}", flush=True)
        always, tried = always + (caught == runs), tried + 1
    print(f"\n{always} of {tried} faults were caught in every run")
    return always == tried


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="only these faults, and not the clean device")
    parser.add_argument("--device", required=True)
    parser.add_argument("--profile", type=Path)
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    run = open_broken(options.device, options.profile)
    is_clean = bool(options.names) or clean_device_passes(run, options.runs)
    return 0 if faults_are_caught(run, options.runs, options.names) and is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
