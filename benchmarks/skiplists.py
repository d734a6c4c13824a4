"""Loading and matching a skip-list at two sizes, and importing one. Linear growth gives 10.

python benchmarks/skiplists.py [DISABLED_TESTS.json]

Without a file, it imports a list that is made up in the shape and size of torch_npu's.
"""

from __future__ import annotations

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from conformance.checks.catalogue import catalogue
from conformance.config.skiplist import SkipLists, read_skiplist
from conformance.model import DTYPE_NAMES, Case, Environment, Result, Status, TestId

_FACTS = dict.fromkeys(("device_type", "chip", "backend", "cpu_capability", "os", "python"), "")
HOST = Environment(torch="2.13.0", **_FACTS)


def case_entry(number: int, case: Case) -> str:
    """One in ten has a glob of its own, which an index cannot simply look up."""
    op = f"[{case.op}, 'op{number}*']" if number % 10 == 0 else case.op
    return f"check: {case.check}, op: {op}, dtype: {case.dtype}, mode: {case.mode}"


def made_up_test(number: int) -> TestId:
    group, dtype = number // 600, DTYPE_NAMES[number % len(DTYPE_NAMES)]
    cls, method, op = f"Test{group // 4}x", f"test_m{group}", f"op{number % 600 // 12}"
    name = f"{method}_{op}_npu_{dtype}"
    return TestId(f"test_{group // 16}.py", cls, method, op, dtype, f"{cls}PRIVATEUSE1", name)


def entry_for(number: int, test: TestId) -> str:
    """The entries take turns at each way of selecting a test."""
    return (
        f"class: '{test.cls}*', stem: {test.name}",
        f"file: {test.file}, method: {test.method}, op: {test.op}, dtype: {test.dtype}",
        f"keyword: {test.name.removeprefix('test')}",
        f"name: '{test.name}*'",
    )[number % 4]


def loaded(folder: Path, entries: list[str]) -> tuple[SkipLists, float]:
    path = folder / "known.yaml"
    lines = (f"  - {{{keys}, reason: ticket {number}}}\n" for number, keys in enumerate(entries))
    path.write_text(f"schema: 1\nentries:\n{''.join(lines)}")
    start = time.process_time()
    return SkipLists(read_skiplist(path), HOST), time.process_time() - start


def for_cases(scale: int, folder: Path) -> tuple[float, float]:
    cases = list(catalogue())
    entries = list(map(case_entry, range(3_000 * scale), itertools.cycle(cases)))
    results = [Result.of(case, Status.FAIL) for case in cases]
    skiplists, loading = loaded(folder, entries)
    start = time.process_time()
    assert all(skiplists.attach_expectation(result).excused for result in results)
    assert not list(skiplists.unmatched(cases))
    return loading, time.process_time() - start


def for_tests(scale: int, folder: Path) -> tuple[float, float]:
    """Both the entries and the tests grow, so that trying every pair would give 100."""
    tests = list(map(made_up_test, range(20_000 * scale)))
    listed = tests[::5][: 3_200 * scale]
    skiplists, loading = loaded(folder, list(map(entry_for, itertools.count(), listed)))
    start = time.process_time()
    assert [test for test in tests if skiplists.for_supervised_test(test)] == listed
    return loading, time.process_time() - start


def importing(theirs: Path, folder: Path) -> None:
    """Time the whole command, and then a lookup of each listed test in what it wrote."""
    out = folder / "imported.yaml"
    start = time.perf_counter()
    command = [sys.executable, "-m", "conformance", "skiplist", "import", theirs, "-o", out]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    imported = time.perf_counter()
    skiplists = SkipLists(read_skiplist(out), HOST)
    read = time.perf_counter()
    keys = [key.rpartition(" (") for key in json.loads(theirs.read_bytes())]
    named = [(name, cls.rstrip(")").rpartition(".")[2]) for name, _, cls in keys]
    tests = [TestId("test.py", cls, name, "", "", cls, name) for name, cls in named]
    skipped = sum(bool(skiplists.for_supervised_test(test)) for test in tests)
    print(
        f"{theirs.name}: {len(keys):,} names, imported in {imported - start:.2f} s, loaded in "
        f"{read - imported:.2f} s, and matched in {time.perf_counter() - read:.2f} s; "
        f"{skipped:,} of them are skipped here"
    )


def made_up_list(folder: Path) -> Path:
    path, tests = folder / "made-up.json", map(made_up_test, range(0, 192_000, 6))
    keys = (f"{test.name} (__main__.{test.generated_class})" for test in tests)
    path.write_text(json.dumps({key: ["", [""]] for key in keys}))
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for subject, seconds in (("cases", for_cases), ("tests", for_tests)):
            small, large = (seconds(scale, folder) for scale in (1, 10))
            for step, few, many in zip(("loading", "matching"), small, large, strict=True):
                print(f"{subject}, {step}: {few:.2f} s and {many:.2f} s, ratio {many / few:.1f}")
        importing(Path(sys.argv[1]) if sys.argv[1:] else made_up_list(folder), folder)
