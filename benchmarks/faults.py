"""Checks that the full level catches the simulated device's planted faults.

    python benchmarks/faults.py [NAME...]

One fault is awake at a time. It is caught if a case of its operator, dtype and mode fails with it,
and passes without it. The exit code is 1 unless the missed faults are exactly the `KNOWN_MISSES`.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.model import PASSING, Case, Status
from conformance.worker.in_process import InProcessWorker

PROFILE = Path(__file__).parents[1] / "tests" / "sim" / "sim.yaml"
# The faults that no case catches yet. Remove a name once a check catches it.
KNOWN_MISSES = {
    "baddbmm_stores_its_product_before_applying_alpha",
    "bmm_keeps_broadcasting_if_the_first_mat2_was_shared",
    "bucketize_puts_nan_in_the_first_bucket",
    "cdist_gradient_floors_the_distance_it_divides_by",
    "compiled_avg_pool_gradient_counts_the_overhang_of_the_last_window",
    "constant_pad_reuses_its_last_plan_with_the_old_value",
    "cosh_halves_an_exponential_that_has_overflowed",
    "count_nonzero_leaves_out_subnormals",
    "logaddexp_adds_one_before_the_log",
    "relu_gradient_multiplies_by_its_mask",
    "round_scales_by_its_decimals_in_float16",
    "sort_onto_its_input_finds_indices_after_the_values",
}


def planted(level: str) -> tuple[InProcessWorker, dict[str, Any]]:
    """Open the simulated device with every fault planted and asleep, and give them by name."""
    profile = load_profile("sim", PROFILE)
    settings = WorkerSettings(profile=profile, folder=profile.folder, level=level, supervised=False)
    worker = InProcessWorker(settings)
    from simdevice.faults.table import ASLEEP, FAULTS

    ASLEEP.update(FAULTS)
    for fault in FAULTS.values():
        fault.plant()
    return worker, FAULTS


def shows(worker: InProcessWorker, name: str, case: Case) -> bool:
    """Return whether the case fails while that fault is awake, and passes while it sleeps."""
    from simdevice.faults.table import ASLEEP

    ASLEEP.remove(name)
    (faulty,) = worker.run([case])
    ASLEEP.add(name)
    return faulty.status is Status.FAIL and worker.run([case])[0].status in PASSING


def main(names: list[str]) -> int:
    worker, by_name = planted("full")
    cells = defaultdict(list)
    for case in worker.info.cases:
        cells[case.op, case.dtype, case.mode].append(case)
    faults = [by_name[name] for name in names] or [f for f in by_name.values() if f.level == "full"]
    missed = set()
    for fault in faults:
        cases = reversed(cells[fault.op, fault.dtype, fault.mode])  # the quick ones first
        catcher = next((case for case in cases if shows(worker, fault.name, case)), None)
        if catcher is None:
            missed.add(fault.name)
        print(f"{fault.name}: {catcher.id if catcher else 'MISSED'}", flush=True)
    for field in ("kind", "cohort"):
        tried = Counter(getattr(fault, field) for fault in faults)
        lost = Counter(getattr(by_name[name], field) for name in missed)
        print(f"\nCaught, by {field}:")
        for value, count in tried.items():
            print(f"  {value}: {count - lost[value]} of {count}")
    print(f"\ncaught {len(faults) - len(missed)} of {len(faults)}")

    expected = KNOWN_MISSES & {fault.name for fault in faults}
    for name in sorted(missed - expected):
        print(f"ERROR: {name} is missed, and is not in KNOWN_MISSES")
    for name in sorted(expected - missed):
        print(f"ERROR: {name} is now caught; remove it from KNOWN_MISSES")
    return 0 if missed == expected else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
