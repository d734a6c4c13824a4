"""Runs files of PyTorch's tests under plain pytest and under the kit, and compares the two.

    python benchmarks/pytorch_tests.py --device cuda -n 8 pytorch/test/test_reductions.py ...

It prints both wall times, their ratio, and each test whose outcome differs, and exits with 1 if one
does. Arguments that it does not know, such as -k, go to both runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

MOST_SHOWN = 200


def run(name: str, args: list[str], variables: dict[str, str], out: Path) -> tuple[float, dict]:
    """Run pytest, and return its wall time and each test's outcome and message."""
    junit, log = out / f"{name}.xml", out / f"{name}.log"
    junit.unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", "-q", f"--junitxml={junit}", *args]
    start = time.monotonic()
    with log.open("wb") as output, tempfile.TemporaryDirectory() as cache:
        # Some CUDA kernels are compiled on first use, and the second run must not find them ready.
        variables = variables | {"PYTORCH_KERNEL_CACHE_PATH": cache, "CUDA_CACHE_PATH": cache}
        subprocess.run(command, env=os.environ | variables, stdout=output, stderr=output)
    seconds = time.monotonic() - start
    outcomes = dict(
        map(outcome, ElementTree.parse(junit).iter("testcase") if junit.exists() else ())
    )
    if not outcomes:
        sys.exit(f"{name}: no test ran\n{log.read_text(errors='replace')[-3000:]}")
    counts = Counter(kind for kind, _ in outcomes.values())
    in_words = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
    print(f"{name}: {seconds:.1f} s; {in_words}", flush=True)
    return seconds, outcomes


def outcome(case: ElementTree.Element) -> tuple[str, tuple[str, str]]:
    test = f"{case.get('classname')}.{case.get('name')}"
    for tag, kind in {"failure": "failed", "error": "failed", "skipped": "skipped"}.items():
        if (found := case.find(tag)) is not None:
            is_xfail = found.get("type") == "pytest.xfail"
            message = found.get("message", "").partition("\n")[0][:160]
            return test, ("xfailed" if is_xfail else kind, message)
    return test, ("passed", "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--device", default="cpu", help="one that plain pytest finds by itself")
    parser.add_argument("--out", type=Path, help="keep the logs and the kit's report here")
    options, args = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        out = (options.out or Path(temporary)).resolve()
        out.mkdir(parents=True, exist_ok=True)
        only_there = {"PYTORCH_TESTING_DEVICE_ONLY_FOR": options.device}
        plain_seconds, plain = run("plain", ["-p", "no:torch-conformance", *args], only_there, out)
        # Plain pytest runs a file's other classes too, so the kit has to.
        flags = [f"--device={options.device}", "--conformance-no-suite", "--conformance-supervise"]
        kit_seconds, kit = run(
            "kit", [*flags, f"--conformance-out={out / 'report'}", *args], {}, out
        )
    print(f"kit / plain: {kit_seconds / plain_seconds:.2f}")
    absent, different = ("absent", ""), 0
    for test in sorted(plain.keys() | kit.keys()):
        theirs, ours = plain.get(test, absent), kit.get(test, absent)
        if theirs[0] != ours[0]:
            different += 1
            if different <= MOST_SHOWN:
                print(f"{test}\n  plain: {' '.join(theirs)}\n  kit:   {' '.join(ours)}")
    print(f"{different} of {len(plain.keys() | kit.keys())} outcomes differ")
    return int(different > 0)


if __name__ == "__main__":
    sys.exit(main())
