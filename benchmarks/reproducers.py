"""Checks every planted fault's reproducers: each must fail with the fault, and pass without.

python benchmarks/reproducers.py OUT [FAULT...]

The exit code is 1 if a script is wrong or missing, or if no fault was caught.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path[:0] = [str(TESTS), str(TESTS / "sim")]  # as pytest's `pythonpath` does for the tests
from helpers.fault_batches import batches, cell  # noqa: E402
from helpers.scripts import run_script  # noqa: E402
from simdevice.faults import CORE_FAULTS as FAULTS  # noqa: E402


def failures(batch, out: Path) -> list[dict]:
    command = [sys.executable, "-m", "pytest", "--device=sim", f"--conformance-out={out}"]
    command += [f"--conformance-profile={TESTS / 'sim' / 'sim.yaml'}", "-p", "no:cacheprovider"]
    faults = {"SIM_FAULTS": ",".join(fault.name for fault in batch)}
    selection = " or ".join(map(cell, batch))
    subprocess.run([*command, "-k", selection], env=os.environ | faults, capture_output=True)
    lines = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    return [line for line in lines if line.get("status") == "fail"]


def passes(script: Path, **environment: str) -> bool:
    return run_script(script, **environment)[0] == 0


def judgement(script: Path, fault: str) -> str:
    if passes(script, SIM_FAULTS=fault):
        return "passes with the fault"
    if not passes(script):
        return "fails without the fault"
    return "right" if passes(script, SIM_VARIANTS="reordered") else "fails on reordered kernels"


def main(out: str, *names: str) -> int:
    faults, cases, right, lengths = 0, 0, 0, []
    for number, batch in enumerate(batches([*FAULTS.values()])):
        chosen = [fault for fault in batch if fault.name in names or not names]
        report = Path(out, str(number))
        results = failures(chosen, report) if chosen else []
        for fault in chosen:
            own = [result for result in results if result["id"].endswith(cell(fault))]
            scripts = {result["repro"] for result in own}
            found = {s: judgement(report / s, fault.name) if s else "no script" for s in scripts}
            print(fault.name, len(own), found, flush=True)
            faults, cases = faults + bool(own), cases + len(own)
            right += set(found.values()) == {"right"}
            lengths += [len((report / s).read_text().splitlines()) for s in scripts if s]
    print(f"{right} of {faults} faults that were caught have only right scripts")
    print(f"{cases} failed cases share {len(lengths)} scripts")
    if lengths:
        print(f"lines: median {statistics.median(lengths)}, most {max(lengths)}")
    return 0 if faults and right == faults else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
