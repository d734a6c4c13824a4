"""Measures what `conformance trace` adds to a script's time and memory, against the plain run.

    python benchmarks/trace_cost.py [--device NAME] [--weights hub|random] [--dtype NAME] [MODEL...]

It needs transformers and timm. The exit code is 1 if a target is missed, if the trace has a
finding, or if it changes the script's losses.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPS = 20
MOST_TIMES_ON_THE_CPU = 3
MOST_SECONDS_MORE = 60  # on an accelerator


def run(*arguments):
    """Return the seconds, the largest process's peak in GiB, and the lines with the results."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], cwd=folder, stdout=subprocess.PIPE, text=True
        )
        lines = [line for line in process.stdout if line.startswith(("loss", "tokens"))]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, arguments))} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, lines


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", default="hub")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("models", nargs="*", default=["gpt2", "resnet"])
    options = parser.parse_args()
    shared = [f"--{name}={vars(options)[name]}" for name in ("device", "weights", "dtype", "steps")]
    is_missed = False
    for model in options.models:
        script = [HERE / f"models/{model}.py", *shared]
        plain, plain_peak, results = run(*script)
        traced, peak, traced_results = run("-m", "conformance", "trace", shared[0], "--", *script)
        if options.device == "cpu":
            is_slow = traced > MOST_TIMES_ON_THE_CPU * plain
        else:
            is_slow = traced > plain + MOST_SECONDS_MORE
        is_missed |= is_slow or results != traced_results
        print(
            f"{model}, {options.steps} steps in {options.dtype}: {traced:.0f} s against "
            f"{plain:.0f} s, {traced / plain:.2f} times as long{', MISSED' * is_slow}; "
            f"{peak:.2f} GiB against {plain_peak:.2f} GiB; "
            f"{'the same' if results == traced_results else 'OTHER'} losses",
            flush=True,
        )
    return is_missed


if __name__ == "__main__":
    sys.exit(main())
