"""Checks a report directory against its own results, and against what its release required."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from conformance import __version__
from conformance.certificate.evidence import flaws
from conformance.certificate.files import list_files, read_file, reproducer
from conformance.certificate.journal import RESULTS, Line, edits, read_lines
from conformance.certificate.minimum import minimum_cases
from conformance.certificate.model import Certificate, Report
from conformance.certificate.release import BEFORE_0_3, Release, ShippedProfile, load_release
from conformance.certificate.rendering.render import CERTIFICATE, RENDERINGS
from conformance.certificate.scripts import own_scripts
from conformance.certificate.supervised.results import flaws_of_tests, read_tests
from conformance.certificate.verdict import cases, report_of
from conformance.config.errors import ConfigError
from conformance.config.families import family_of, is_custom
from conformance.config.skiplist_entry import Entry
from conformance.model import (
    DTYPE_NAMES,
    FIXED_LEVELS,
    PASSING,
    Case,
    ExpectedFailure,
    Reason,
    Result,
    Run,
    Status,
    Verdict,
)

_MOST_NAMED = 10
_OLDER_MESSAGES = {
    "every call needs a dtype that the profile disclaims: ": Reason.LACKS_DTYPE,
    "the device has too little free memory: ": Reason.DEVICE_TOO_SMALL,
}
# The certificate's fields that every release derives alike. The wording of the rest may change.
_STABLE_FIELDS = (
    "verdict",
    "level",
    "exact",
    "kit",
    "started",
    "profile",
    "counts",
    "missing",
    "digests",
)


@dataclass(frozen=True)
class Verification:
    """What `verify` found. A problem makes the report invalid, and a note does not."""

    report: Report  # recomputed with the release's list of cases, and without invalid waivers
    problems: list[str]
    notes: list[str]

    @property
    def conformant(self) -> bool:
        good = Verdict.CONFORMANT, Verdict.WITH_EXCEPTIONS
        return not self.problems and self.report.certificate.verdict in good


def verify(directory: Path) -> Verification:
    """Check a report directory. Raise a ConfigError if it cannot be read as a report at all."""
    header, lines = read_lines(directory, Line)
    run = header.run
    release = load_release(run.kit)
    files = set(list_files(directory))
    as_written = replace(report_of(run, lines), tests=read_tests(directory))
    claims = _claims(directory)

    required = _required(run, release)
    unfounded = dict(_unfounded_waivers(run, lines, release))
    report = as_written
    if unfounded or required != set(run.required):
        corrected_run = run.model_copy(update={"required": sorted(required)})
        checked = [r.model_copy(update={"excuse": None}) if r.id in unfounded else r for r in lines]
        report = report_of(corrected_run, checked)

    counts = Counter(line.id for line in lines)
    listed = required.union(filter(is_custom, run.custom))
    absent = [f"{case_id} has no result" for case_id in sorted(required - set(counts))]
    admitted = claims.get("missing") == len(absent)  # as after -k, -x or a lost shard
    findings: list[Iterable[str]] = [
        (f"{name} was edited after the run" for name in edits(header, lines)),
        [] if admitted else absent,
        (f"{case_id} has {n} results" for case_id, n in counts.items() if n > 1),
        (f"{case_id} is not a case of this run" for case_id in sorted(set(counts) - listed)),
        _wrong_list(run, required, release),
        (f"{case_id} {complaint}" for case_id, complaint in unfounded.items()),
        _impossible_results(run, lines, release),
        _wrong_reproducers(directory, lines, files),
        _false_claims(claims, as_written.certificate),
        flaws_of_tests(directory, run),
    ]
    problems = [problem for found in findings for problem in _first_few(found)]
    # Once the results are in doubt, every page differs, and saying so would add nothing.
    problems = problems or list(_wrong_renderings(directory, as_written, files))
    notes = [
        *_unchecked_parts(run, release),
        *_unverifiable_claims(lines),
        *(_first_few(absent) if admitted else ()),
    ]
    return Verification(report, problems, notes)


def misstated_facts(directory: Path, run: Run) -> Iterator[str]:
    """Yield each fact about the run on which certificate.json and results.jsonl disagree."""
    claims, facts = _claims(directory), run.plain()
    stated = claims.get("environment")
    # An older certificate lacks the fields that came later.
    known = stated.keys() & facts["environment"].keys() if isinstance(stated, dict) else ()
    facts["environment"] = {name: facts["environment"][name] for name in sorted(known)}
    for key in ("level", "exact", "kit", "started", "profile", "environment"):
        yield from _differences(key, claims.get(key), facts[key])


def _release_cases(run: Run, release: Release) -> set[Case]:
    """Return the cases that the release requires at the run's level, on any torch."""
    core = () if run.level == "smoke" else release.cases
    return {*core, *minimum_cases(run.kit, run.level, run.environment.device_type)}


def _required(run: Run, release: Release) -> set[str]:
    """Return the ids of the required cases. A run's own list can only add to the release's."""
    of_the_suite = itertools.filterfalse(is_custom, run.required)
    listed = [*filter(None, map(Case.from_id, of_the_suite))]
    plain = _release_cases(run, release)
    if run.level not in FIXED_LEVELS:  # above them, a version of torch may have more operators
        plain.update(case.plain for case in listed)
    if known := release.profile_of(run):
        repeats = [r for case in plain for r in known.settings.repeats(case, run.environment)]
    else:
        repeats = [case for case in listed if case.plain in plain]
    return {case.id for case in (*plain, *repeats)}


def _wrong_list(run: Run, required: set[str], release: Release) -> Iterator[str]:
    if run.level not in release.levels:
        yield f"release {run.kit} has no level {run.level!r}"
    for case_id in sorted(required - set(run.required)):
        yield f"{case_id} is required by release {run.kit}, and is not in the run's list of cases"
    for case_id in sorted(set(run.required) - required):
        yield f"{case_id} is in the run's list of cases, and is not one of release {run.kit}"


def _unfounded_waivers(
    run: Run, results: Sequence[Result], release: Release
) -> Iterator[tuple[str, str]]:
    """Yield a case's id and a complaint for each waiver that the release does not support."""
    waivers = release.waivers_for(run) if run.waivers else {}
    for result in results:
        yield from ((result.id, flaw) for flaw in itertools.islice(flaws(result, run, release), 1))
        if (excuse := result.excuse) and excuse.waiver and not excuse.by_defects:
            entries = waivers.get(excuse.source.rpartition(":")[0], [])
            if flaw := _flaw(excuse, entries, result.case, run):
                yield result.id, f"claims the waiver {excuse.source}, {flaw}"


def _flaw(excuse: ExpectedFailure, entries: Sequence[Entry], case: Case, run: Run) -> str | None:
    """Say why none of the shipped entries backs the claimed waiver, or return None."""
    quoted = excuse.reason, excuse.issue, excuse.expects
    tests = {
        f"which release {run.kit} does not ship for this run": (
            lambda entry: (entry.reason.strip(), entry.issue, entry.expects) == quoted
        ),
        "which does not select that case": lambda entry: entry.selects(case),
        "whose conditions do not hold here": lambda entry: entry.when.hold(run.environment),
        "which had expired": lambda entry: not _had_expired(entry, run),
    }
    for flaw, test in tests.items():
        if not (entries := [entry for entry in entries if test(entry)]):
            return flaw
    return None


def _had_expired(entry: Entry, run: Run) -> bool:
    """Say whether the entry had expired when the run started.

    One day is allowed, since the run used the local date and its start is recorded in UTC.
    """
    return entry.expires is not None and run.started[:10] > str(entry.expires + timedelta(days=1))


def _impossible_results(run: Run, results: Sequence[Result], release: Release) -> Iterator[str]:
    """Yield a complaint for each result that the kit could not have produced in this run."""
    known = release.profile_of(run)
    for result in results:
        if result.case.id != result.id:
            yield f"{result.id} has the fields of {result.case.id}"
        if run.exact and result.status is Status.DEVIATION:
            yield f"{result.id} is a deviation, which --conformance-exact does not accept"
        due, swept = family_of(result.case).swept_inputs, result.sweep and result.sweep.inputs
        if due and result.status in PASSING and swept != due:
            yield f"{result.id} passed without a sweep of every input"
        if result.status in PASSING and result.calls <= 0 and run.kit not in BEFORE_0_3:
            yield f"{result.id} passed with no call judged"
        if result.status_reason is Reason.RECORDED and family_of(result.case).is_binding:
            yield f"{result.id} has a difference that is only recorded, but its check is binding"
        if result.status is Status.UNSUPPORTED and (
            flaw := _wrongly_unsupported(result, run, known)
        ):
            yield f"{result.id} is unsupported, but {flaw}"


def _wrongly_unsupported(result: Result, run: Run, known: ShippedProfile | None) -> str | None:
    """Say why the case may not be unsupported in this run, or return None if it may."""
    case, family = result.case, family_of(result.case)
    reason, lacks = _what_it_lacks(result)
    if reason is Reason.DEVICE_TOO_SMALL and family.fills_device:
        return None
    if reason is Reason.TOO_FEW_DEVICES:
        is_short = (run.environment.devices or 1) < family.ranks
        is_cpu = run.environment.device_type == "cpu"  # whose ranks need no device each
        return None if is_short and not is_cpu else "the run has enough devices for it"
    if reason is Reason.LACKS_CAPABILITY:
        is_lacking = run.environment.capabilities.get(lacks) is False
        return None if is_lacking else f"the run does not lack {lacks!r:.60}"
    dtype = "complex64" if lacks == "complex32" else lacks
    if reason is Reason.LACKS_DTYPE and family.mixes_dtypes and dtype in DTYPE_NAMES:
        case = replace(case, dtype=dtype)
    if reason is Reason.DISCLAIMED and family.subject and lacks:  # a step of a generated program
        op, _, dtype = lacks.partition(" in ")
        case = replace(case, op=op, dtype=dtype)
    if case.dtype == "float32" and not case.mode.is_compiled:
        return "eager float32 cannot be disclaimed"
    if known and not known.settings.unsupported_reason(case, run.environment):
        return "the kit's profile does not disclaim it"
    return None


def _what_it_lacks(result: Result) -> tuple[Reason | None, str]:
    """Give an unsupported result's reason and `lacks`. An old report has them only in `message`."""
    if result.status_reason is None:
        for opening, reason in _OLDER_MESSAGES.items():
            if result.message.startswith(opening):
                return reason, result.message.removeprefix(opening)
    return result.status_reason, result.lacks


def _wrong_reproducers(
    directory: Path, results: Sequence[Result], files: set[str]
) -> Iterator[str]:
    for result in results:
        if result.repro and reproducer(result) not in files:
            yield f"{result.id} names the reproducer {result.repro!r:.100}, which is not in repro/"
    named = files.intersection(map(reproducer, results))
    for name in sorted(named - set(own_scripts(directory))):
        yield f"{name} was edited after the run"


def _claims(directory: Path) -> dict[str, Any]:
    path = directory / CERTIFICATE
    try:
        claims = json.loads(read_file(path))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(claims, dict):
        raise ConfigError(f"{path}: not a certificate")
    return claims


def _false_claims(claims: dict[str, Any], certificate: Certificate) -> Iterator[str]:
    derived = certificate.plain()
    for key in derived if certificate.kit == __version__ else _STABLE_FIELDS:
        yield from _differences(key, claims.get(key), derived[key])


def _differences(key: str, claimed: Any, derived: Any) -> Iterator[str]:
    if isinstance(claimed, dict) and isinstance(derived, dict):
        for name in derived:
            yield from _differences(f"{key}.{name}", claimed.get(name), derived[name])
    elif claimed != derived and isinstance(derived, list | dict):
        yield f"{CERTIFICATE} has other {key} than {RESULTS} gives"
    elif claimed != derived:
        yield f"{CERTIFICATE} has {key} {claimed!r:.80}, but {RESULTS} gives {derived!r:.80}"


def _wrong_renderings(directory: Path, report: Report, files: set[str]) -> Iterator[str]:
    if report.run.kit != __version__:
        return
    for name, render in RENDERINGS.items():
        if name not in files:
            yield f"{name} is missing"
        elif read_file(directory / name) != render(report).encode():
            yield f"{name} does not match the results"


def _unchecked_parts(run: Run, release: Release) -> Iterator[str]:
    """Yield a note for each part of the report that could not be checked."""
    if run.kit != __version__:
        yield (
            f"release {run.kit} wrote the pages and the badge, so they were not compared with "
            "the results; that release compares them, and --key checks their digests"
        )
    if release.profile_of(run) is None:
        yield f"the profile {run.profile!r} is the vendor's own, not one that the kit ships"
    if run.level != "core" and (
        extra := {*run.required} - {c.id for c in _release_cases(run, release)}
    ):
        yield (
            f"{cases(len(extra))} beyond the least that release {run.kit} requires "
            "come only from the run's own list"
        )


def _unverifiable_claims(results: Sequence[Result]) -> Iterator[str]:
    if count := sum(any(met.inherited for met in result.defects) for result in results):
        yield (
            f"that stock PyTorch on the CPU shares the defects of {cases(count)} is taken on "
            "trust; their reproducers can show it"
        )


def _first_few(findings: Iterable[str]) -> list[str]:
    found = list(findings)
    more = len(found) - _MOST_NAMED
    return [*found[:_MOST_NAMED], f"and {more} more of that kind"] if more > 0 else found
