"""`conformance list coverage` and `left-out`: of a report, or as a profile leads one to expect."""

from __future__ import annotations

import platform
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from conformance.certificate.coverage import WORDS, Coverage, by_dtype, by_reason, coverage
from conformance.certificate.marks import SHORTFALLS
from conformance.certificate.verdict import read_report
from conformance.config.conventions import CONVENTIONS
from conformance.config.profile import Profile
from conformance.config.selector import matches
from conformance.config.skiplist import SkipLists, read_waivers
from conformance.model import DTYPE_NAMES, Case, Environment
from conformance.probe.conventions import WITNESSES
from conformance.runner.levels import left_out_of, open_level

# Plain ASCII, so that any terminal shows them and grep finds them.
_SIGNS = dict(zip(WORDS, "+UDFW?X", strict=True))
_NO_CASE = "."
_SHORT = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_WIDTH = 100


@dataclass(frozen=True)
class Covered:
    title: str
    level: str
    table: Coverage
    left_out: dict[str, str]
    caveat: str = ""


def of_report(directory: Path) -> Covered:
    c = read_report(directory).certificate
    title = f"{c.profile} ({c.environment.chip}), torch {c.environment.torch}"
    return Covered(title, c.level, c.coverage, c.left_out)


def of_profile(profile: Profile, level: str) -> Covered:
    cases = open_level(level, profile.device_type)
    environment = _without_a_device(profile)
    waivers = SkipLists(read_waivers(profile), environment)
    marks = ((case, _expected(case, profile, waivers, environment)) for case in cases)
    caveat = (
        "Nothing was run: this is what the profile and the waivers declare, leaving aside what "
        "depends on the chip or its driver. --report DIR shows what a run found."
    )
    title = f"{profile.name}, torch {environment.torch}"
    return Covered(title, level, coverage(marks), left_out_of(level, profile.device_type), caveat)


def _without_a_device(profile: Profile) -> Environment:
    import torch  # the catalogue has loaded it

    return Environment(
        device_type=profile.device_type,
        chip="unknown",
        torch=str(torch.__version__),
        backend=profile.compile.backend if profile.compile else None,
        cpu_capability=torch.backends.cpu.get_cpu_capability(),
        os=platform.system().lower().replace("darwin", "macos"),
        python=platform.python_version(),
    )


def _expected(case: Case, profile: Profile, waivers: SkipLists, environment: Environment) -> str:
    if profile.disclaimer(case, environment):
        return "unsupported"
    if waivers.selects(case):
        return "waived"
    rules = profile.fallback_rules(case, environment)
    if any(to in SHORTFALLS and rule.rule != "forbid" for to, rule in rules.items()):
        return "fallback"
    # A declaration may select every case, and bears only on the checks that can show it.
    for name, checks in WITNESSES.items():
        convention = CONVENTIONS[name]
        is_shown = convention.exact and matches(case.check, [checks])
        if is_shown and set(profile.declared(convention, case, environment)) - {convention.exact}:
            return "deviation"
    return "passed"


def table_lines(covered: Covered) -> Iterator[str]:
    dtypes = [d for d in DTYPE_NAMES if any(d in row for row in covered.table.values())]
    width = max(map(len, ["falling-back (F)", *covered.table]))

    def line(name: str, cells: list[str]) -> str:
        return f"{name:{width}}{''.join(f'{cell:>5}' for cell in cells)}"

    header = [_abbreviated(dtype) for dtype in dtypes]
    yield line("operator", header)
    for op, row in covered.table.items():
        yield line(op, [_SIGNS[row[d]] if d in row else _NO_CASE for d in dtypes])
    yield from ("", line("operators", header))
    for word, counts in by_dtype(covered.table).items():
        yield line(f"{word} ({_SIGNS[word]})", [str(counts[d]) for d in dtypes])
    yield from ("", f"A {_NO_CASE!r} has no case.")
    yield from summary_lines(covered)
    yield from textwrap.wrap(covered.caveat, _WIDTH)


def summary_lines(covered: Covered) -> Iterator[str]:
    counts = Counter(word for row in covered.table.values() for word in row.values())
    parts = ", ".join(f"{counts[word]} {word}" for word in WORDS if counts[word])
    yield f"The {covered.level} level on {covered.title}: {len(covered.table)} operators."
    yield f"Of {counts.total()} pairs of operator and dtype: {parts or 'none'}."
    if covered.left_out:
        yield f"{len(covered.left_out)} operators, variants and dtypes are left out."


def left_out_lines(covered: Covered) -> Iterator[str]:
    for reason, things in by_reason(covered.left_out).items():
        yield from (reason, *(f"  {thing}" for thing in things), "")
    if covered.left_out:
        yield f"The {covered.level} level leaves these out on {covered.title}."
    else:
        yield f"The {covered.level} level lists nothing as left out; --level full does."


def _abbreviated(dtype: str) -> str:
    kind = dtype.rstrip("0123456789")
    return dtype.replace(kind, _SHORT.get(kind, kind))
