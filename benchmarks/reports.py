"""Prints the seconds that it takes to write and verify a report: `reports.py RESULTS`."""

from __future__ import annotations

import itertools
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from conformance import __version__
from conformance.certificate.directory import ReportDirectory
from conformance.certificate.release import load_release
from conformance.certificate.verify import verify
from conformance.model import Case, Environment, Result, Run, Status

FAILING_EVERY = 10


def made_up_run(size: int) -> tuple[Run, list[Result]]:
    """The core cases, and then their repeats under as many configurations as it takes."""
    core = load_release(__version__).cases
    repeats = (replace(case, configuration=f"c{n}") for n in itertools.count() for case in core)
    cases = list(itertools.islice(itertools.chain(core, repeats), size))
    facts = dict.fromkeys(("device_type", "chip", "backend", "cpu_capability", "os"), "none")
    run = Run(
        kit=__version__,
        started="2026-01-01T00:00:00+00:00",
        level="core",
        exact=False,
        waivers=True,
        profile="benchmark",
        profile_digest="",
        environment=Environment(torch="2.13.0", python="3.12.0", **facts),
        required=[case.id for case in cases],
    )
    return run, [made_up_result(number, case) for number, case in enumerate(cases)]


def made_up_result(number: int, case: Case) -> Result:
    if number % FAILING_EVERY:
        return Result.of(case, Status.PASS, error=number % 97 / 50, bound=2.0)
    message = f"output 0 is wrong in {number} elements\n" + "a line of evidence\n" * 25
    return Result.of(case, Status.FAIL, message, error=3.0 + number % 97, bound=2.0)


def measure(size: int, path: Path) -> float:
    run, results = made_up_run(size)
    start = time.process_time()
    with closing(ReportDirectory(path)) as directory:
        directory.open()
        directory.begin(run, results)
        directory.finish(run, results)
    del results
    if problems := verify(path).problems:
        raise SystemExit(f"the report does not hold: {problems[0]}")
    return time.process_time() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(measure(int(sys.argv[1]), Path(folder)))
