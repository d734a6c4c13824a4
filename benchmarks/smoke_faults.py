"""Counts the planted faults in the smoke level's operators that the level catches.

    python benchmarks/smoke_faults.py

One fault is awake at a time. The exit code is 1 if fewer than half are caught.
"""

import sys

from faults import planted, shows

from conformance.model import Case


def main() -> int:
    worker, faults = planted("smoke")
    ops = {case.op for case in worker.info.cases}
    own = [fault for fault in faults.values() if fault.op in ops]
    caught = 0
    for fault in own:
        cell = fault.op, fault.dtype, fault.mode
        cases: list[Case] = [c for c in worker.info.cases if (c.op, c.dtype, c.mode) == cell]
        catcher = next((case for case in cases if shows(worker, fault.name, case)), None)
        caught += catcher is not None
        print(f"{fault.name} ({fault.dtype}, {fault.mode}): {catcher.id if catcher else 'MISSED'}")
    print(f"\ncaught {caught} of {len(own)}")
    return 0 if 2 * caught >= len(own) else 1


if __name__ == "__main__":
    sys.exit(main())
