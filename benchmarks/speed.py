"""Measures what the kit costs, each figure as a ratio to a baseline that is timed in the same run.

    python benchmarks/speed.py [--device NAME] [--one-in N] [BENCHMARK...]

The exit code is 1 if a ratio misses its target.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from conformance.devices.torch_private import OPINFO
from conformance.model import PASSING
from conformance.system.machine import processors

HERE = Path(__file__).resolve().parent
TRIES = 3  # of what takes only seconds; the quickest counts
FUZZ_SECONDS = 600  # long enough for the programs that need shrinking to have their usual share
ONE_CORE = {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}
FULL = "--conformance-level=full"
# The compiler's, and those of the eager kernels that a GPU builds at their first use.
CACHES = ("TORCHINDUCTOR_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH", "CUDA_CACHE_PATH")


@dataclass(frozen=True)
class Harness:
    """Runs and times commands for one device, in a scratch folder with its own caches."""

    device: str
    one_in: int  # the share of the full level that is in a slice
    fuzz: tuple[str, ...]  # the options that say how long `conformance fuzz` runs, and on what
    folder: Path
    variables: dict[str, str] = field(default_factory=dict)
    cpu_seconds: list[float] = field(default_factory=list)  # of each run, with all its processes
    peaks: list[float] = field(default_factory=list)  # of the largest process of each run, in GiB

    def command(self, *arguments: object, cache: str = "cache") -> subprocess.Popen[str]:
        variables = {name: str(self.folder / cache / name.lower()) for name in CACHES}
        for folder in variables.values():
            Path(folder).mkdir(parents=True, exist_ok=True)
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.variables | variables,
            stdout=subprocess.PIPE,
            text=True,
        )

    def seconds(self, *arguments: object, cache: str = "cache") -> float:
        start = time.perf_counter()
        self.output(*arguments, cache=cache)
        seconds = time.perf_counter() - start
        print(f"    {seconds:.1f} s: python", *arguments, file=sys.stderr, flush=True)
        return seconds

    def output(self, *arguments: object, cache: str = "cache") -> str:
        process = self.command(*arguments, cache=cache)
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        self.cpu_seconds.append(usage.ru_utime + usage.ru_stime)
        has_findings = "fuzz" in arguments and os.waitstatus_to_exitcode(status) == 1
        if status and not has_findings:
            raise SystemExit(f"{output[-3000:]}\n{arguments} failed")
        if "pytest" in arguments:
            self.peaks.append(usage.ru_maxrss / 2**20)
        return output

    def loop(self, job: str, cache: str = "cache") -> Any:
        """What a job of loops.py reports."""
        return json.loads(self.output(HERE / "loops.py", self.device, job, cache=cache))

    def pytest(self, *options: object) -> tuple[object, ...]:
        return "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--device={self.device}", *options

    def slice(self, *options: object) -> tuple[object, ...]:
        return self.pytest(FULL, f"--conformance-shard=1/{self.one_in}", *options)

    def results(self) -> list[dict[str, Any]]:
        journal = self.folder / "conformance-report" / "results.jsonl"
        lines = journal.read_text().split("\n")[1:-1] if journal.exists() else []
        return [*map(json.loads, lines)]


def first_result(harness: Harness) -> tuple[float, float]:
    def once() -> float:
        with temporary(harness) as fresh:
            start, process = time.perf_counter(), fresh.command(*fresh.pytest())
            while not fresh.results():
                if process.poll() is not None:
                    raise SystemExit("the run ended without a result")
                time.sleep(0.02)
            seconds = time.perf_counter() - start
            process.terminate()
            process.communicate()
        return seconds

    return quickest(once, lambda: harness.seconds("-c", "import torch"))


def collecting(harness: Harness) -> tuple[float, float]:
    return quickest(
        lambda: harness.seconds(*harness.pytest(FULL, "--collect-only")),
        lambda: harness.seconds("-c", f"import torch, {OPINFO}"),
    )


def eager(harness: Harness) -> tuple[float, float]:
    """Both sides start the device and load the database. The kit writes its certificate too."""
    if harness.device != "cpu":  # so that neither side builds kernels
        harness.output(*harness.slice("-m", "eager", "-n", "auto"))
    kit = harness.seconds(*harness.slice("-m", "eager"))
    calls = {
        r["id"]: calls_made(r) for r in harness.results() if r.get("calls") or r.get("symptom")
    }
    (harness.folder / "calls").write_text(json.dumps(calls))
    return kit, harness.seconds(HERE / "loops.py", harness.device, "bare", "calls")


def calls_made(result: dict[str, Any]) -> int | None:
    """None for all. A waived case stops at its failure."""
    last = None if result["status"] in PASSING else result.get("symptom", {}).get("call")
    return None if last is None else last + 1


def shared_graphs(harness: Harness) -> tuple[float, float]:
    shared, graphs, statuses = harness.loop("shared", cache="shared")
    alone, cases, own = harness.loop("alone", cache="alone")
    if changed := [case for case in own if own[case] != statuses[case]]:
        raise SystemExit(f"sharing a graph changed the status of {', '.join(changed)}")
    # The two times give what a graph costs whatever is in it. No sharing saves the rest.
    each = (alone - shared) / (cases - graphs)
    limit = alone / (shared - each * (graphs - 1))
    print(f"    {cases} cases in {graphs} graphs; a graph itself costs {each:.2f} s,", end=" ")
    print(f"so one for all would be {limit:.2f} times as fast", flush=True)
    return shared, alone


def fuzzing(harness: Harness) -> tuple[float, float]:
    """In CPU seconds, on one core and from a cold cache. Only `fuzz` shrinks what goes wrong."""
    harness.variables.update(ONE_CORE)
    options = f"--device={harness.device}", *harness.fuzz, "--workers=1", "--out=fuzz"
    summary = harness.output("-m", "conformance", "fuzz", *options, cache="fuzz")
    print(textwrap.indent(summary.rpartition("Report:")[0], "    "), end="", flush=True)
    loop = HERE / "loops.py", harness.device, "programs-alone", "fuzz/results.jsonl"
    print(f"    {float(harness.output(*loop, cache='alone')):.0f} s: each alone", flush=True)
    ours, theirs = harness.cpu_seconds
    return ours, theirs


def warm_cache(harness: Harness) -> tuple[float, float]:
    cold, warm = (harness.seconds(*harness.pytest("-n", "auto")) for _ in range(2))
    return warm, cold


def workers(harness: Harness) -> tuple[float, float]:
    many, one = (harness.seconds(*harness.slice("-n", n), cache=f"cold-{n}") for n in (8, 1))
    return many, one


def reports(harness: Harness) -> tuple[float, float]:
    large, small = (float(harness.output(HERE / "reports.py", size)) for size in (500_000, 50_000))
    return large, small


def grouping(harness: Harness) -> tuple[float, float]:
    many, few = (float(harness.output(HERE / "grouping.py", size)) for size in (5000, 500))
    return many, few


def sweep(harness: Harness) -> tuple[float, float]:
    return harness.loop("sweep"), harness.loop("bare-sweep")


@dataclass(frozen=True)
class Row:
    measure: Callable[[Harness], tuple[float, float]]
    what: str
    against: str
    most: float | None = None  # times as long
    least: float | None = None  # times as fast
    cores: int = 1


ROWS = {
    "first": Row(first_result, "the first result of the core level", "import torch", most=2.5),
    "collect": Row(collecting, "collecting the full level", "importing OpInfo", most=1.5),
    "eager": Row(eager, "a slice of the full level's eager cases", "a bare loop", most=1.3),
    "graphs": Row(shared_graphs, "compiled cases in shared graphs", "a graph each", least=4),
    "fuzz": Row(fuzzing, "programs under `conformance fuzz`", "compiling each alone", least=1),
    "cache": Row(warm_cache, "the core level with a warm cache", "a cold one", least=3),
    "workers": Row(workers, "a slice of the full level with 8 workers", "one", least=5, cores=8),
    "reports": Row(reports, "rendering and verifying 500,000 results", "50,000", most=12),
    "causes": Row(grouping, "grouping 5,000 failures by cause", "500", most=15),
    "sweep": Row(sweep, "every float32 of exp", "a bare prefilter"),
}


def quickest(*sides: Callable[[], float]) -> tuple[float, float]:
    rounds = [[side() for side in sides] for _ in range(TRIES)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    return ours, theirs


@contextmanager
def temporary(harness: Harness) -> Iterator[Harness]:
    with tempfile.TemporaryDirectory() as folder:
        yield Harness(harness.device, harness.one_in, harness.fuzz, Path(folder))


def holds(row: Row, harness: Harness) -> bool:
    if processors() < row.cores:
        print(f"{row.what}: not measured, since it needs {row.cores} cores")
        return True
    with temporary(harness) as fresh:
        ours, theirs = row.measure(fresh)
    ratio = (
        f"{theirs / ours:.2f} times as fast" if row.least else f"{ours / theirs:.2f} times as long"
    )
    met = theirs / ours >= row.least if row.least else not row.most or ours / theirs <= row.most
    target = row.least or row.most
    verdict = f"; the target is {target:g}{'' if met else ', MISSED'}" if target else ""
    peak = f"; the largest process has {max(fresh.peaks):.2f} GiB" if fresh.peaks else ""
    print(f"{row.what}: {ours:.2f} s; {row.against}: {theirs:.2f} s", flush=True)
    print(f"    {ratio}{verdict}{peak}", flush=True)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("benchmarks", nargs="*", metavar="BENCHMARK", help=", ".join(ROWS))
    parser.add_argument("--device", default="cpu", help="a shipped profile")
    parser.add_argument("--one-in", type=int, default=10, metavar="N", help="the size of a slice")
    parser.add_argument("--fuzz-seconds", default=FUZZ_SECONDS, metavar="N")
    parser.add_argument("--fuzz-seed", default=0, metavar="N")
    options = parser.parse_args()
    if unknown := set(options.benchmarks) - set(ROWS):
        parser.error(f"no benchmark {min(unknown)!r}; there are {', '.join(ROWS)}")
    fuzz = f"--seconds={options.fuzz_seconds}", f"--seed={options.fuzz_seed}"
    harness = Harness(options.device, options.one_in, fuzz, Path())
    outcomes = [holds(ROWS[name], harness) for name in options.benchmarks or ROWS]
    return not all(outcomes)


if __name__ == "__main__":
    sys.exit(main())
