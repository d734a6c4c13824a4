"""Prints the share of the simulated device's planted faults that the full level catches.

    python benchmarks/faults.py [NAME...]

One fault is awake at a time. It is caught if a case of its operator, dtype and mode fails with it,
and passes without it.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.model import PASSING, Case, Status
from conformance.worker.in_process import InProcessWorker

PROFILE = Path(__file__).parents[1] / "tests" / "sim" / "sim.yaml"
AIM = 0.9  # below this share, the exit code is 1


def main(names: list[str]) -> int:
    profile = load_profile("sim", PROFILE)
    setup = WorkerSettings(profile=profile, folder=profile.folder, level="full", supervised=False)
    worker = InProcessWorker(setup)
    from simdevice.faults.table import ASLEEP, FAULTS

    cells = defaultdict(list)
    for case in worker.info.cases:
        cells[case.op, case.dtype, case.mode].append(case)
    faults = [FAULTS[name] for name in names] or [f for f in FAULTS.values() if f.level == "full"]
    ASLEEP.update(FAULTS)
    for fault in faults:
        fault.plant()

    def shows(name: str, case: Case) -> bool:
        ASLEEP.remove(name)
        (faulty,) = worker.run([case])
        ASLEEP.add(name)
        return faulty.status is Status.FAIL and worker.run([case])[0].status in PASSING

    planted, caught = Counter(fault.kind for fault in faults), Counter()
    for fault in faults:
        cases = reversed(cells[fault.op, fault.dtype, fault.mode])  # the quick ones first
        catcher = next((case for case in cases if shows(fault.name, case)), None)
        caught[fault.kind] += catcher is not None
        print(f"{fault.name}: {catcher.id if catcher else 'MISSED'}", flush=True)
    print()
    for kind, count in planted.items():
        print(f"{kind}: {caught[kind]} of {count}")
    print(f"caught {caught.total()} of {len(faults)} ({caught.total() / len(faults):.0%})")
    return caught.total() < AIM * len(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
