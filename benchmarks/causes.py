"""Plants 20 faults at once in the simulated device, and sees whether each gets a cause of its own.

    python benchmarks/causes.py OUT [SEED]

The seed draws the faults from the core level's eager ones. A cause belongs to a fault if its
example fails while only that fault is awake. The exit code is 1 if fewer than 18 faults have a
cause, or if there are more than 25 causes.
"""

import os
import random
import subprocess
import sys
from pathlib import Path

from faults import PROFILE, planted, shows

from conformance.certificate.rendering.cause_texts import cause_line
from conformance.certificate.verdict import read_report
from conformance.model import Case

FAULTS, LEAST_OWNED, MOST_CAUSES = 20, 18, 25


def main(out: Path, seed: int) -> int:
    worker, faults = planted("core")
    eager = [name for name, f in faults.items() if (f.level, f.mode) == ("core", "eager")]
    names = random.Random(seed).sample(eager, FAULTS)
    options = "--device=sim", f"--conformance-profile={PROFILE}", f"--conformance-out={out}"
    subprocess.run(
        [sys.executable, "-m", "pytest", *options, "-m", "eager", "-n", "auto"],
        cwd=out.parent,
        env=os.environ | {"SIM_FAULTS": ",".join(names)},
        stdout=subprocess.DEVNULL,
        check=False,
    )
    causes, owners = read_report(out).certificate.causes, set()
    for cause in causes:
        culprits = [name for name in names if shows(worker, name, Case.parse(cause.example))]
        owners.update([name for name in culprits if name not in owners][:1])
        print(f"{cause_line(cause)}\n    {', '.join(culprits)}")
    print(f"\nWithout a cause: {', '.join(sorted({*names} - owners)) or 'none'}")
    print(f"{len(owners)} of {FAULTS} faults have a cause of their own, among {len(causes)} causes")
    return 0 if len(owners) >= LEAST_OWNED and len(causes) <= MOST_CAUSES else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 0))
