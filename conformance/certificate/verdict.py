"""Derives the certificate from a run's facts and its results, and from nothing else."""

from __future__ import annotations

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from conformance.certificate import custom
from conformance.certificate.causes import causes
from conformance.certificate.claim import LACKING, claim, dropped_calls, references
from conformance.certificate.coverage import coverage
from conformance.certificate.fallback_detection import describe_detection
from conformance.certificate.journal import digest, read_journal
from conformance.certificate.marks import SHORTFALLS, excusing_defects, marked
from conformance.certificate.model import (
    Accuracy,
    AreaVerdict,
    Certificate,
    CertificateException,
    Measurement,
    Report,
    Route,
)
from conformance.certificate.networks import networks
from conformance.certificate.supervised.results import read_tests
from conformance.certificate.text import short_list
from conformance.config.conventions import CONVENTIONS
from conformance.config.families import area_of, subject_of
from conformance.model import (
    DTYPE_NAMES,
    FAILING,
    INHERITED,
    MODE_NAMES,
    PASSING,
    Area,
    Case,
    Observation,
    Reason,
    Result,
    Run,
    Status,
    Verdict,
)

Key = TypeVar("Key", bound=Hashable)

_INHERITED = (
    "Stock PyTorch on the CPU gives the same wrong answer, and no release of the kit lists it."
)
_IN_PART = "Some calls need a dtype or a capability that the device lacks, and were not judged."
# The page shortens the list of known defects, so they come last.
_ORDER = ("deviation", "fallback", "unsupported", "inherited", "waiver")


def certify(run: Run, results: Iterable[Result]) -> Certificate:
    """Derive the certificate of a run. The order of the results does not matter."""
    ordered, vendors = custom.split(sorted(results, key=lambda result: result.id))
    counts = Counter(result.status for result in ordered)
    absent = set(run.required) - {result.id for result in ordered}
    missing = Counter(area_of(case) if case else None for case in map(Case.from_id, absent))
    conventions = list(_measurements([result for result in ordered if not result.waived]))
    exceptions = list(_exceptions(ordered))
    verdict, reasons = _verdict(ordered, missing.total(), bool(exceptions))
    return Certificate(
        verdict=verdict,
        **{fact: getattr(run, fact) for fact in ("level", "exact", "kit", "started", "profile")},
        environment=run.environment,
        counts={status: counts[status] for status in Status},
        missing=missing.total(),
        reasons=reasons,
        causes=causes(run, ordered),
        areas=list(_areas(ordered, missing)),
        networks=networks(run, ordered),
        conventions=conventions,
        fallbacks=list(_routes(ordered)),
        fallback_watch=describe_detection(run.environment, ordered),
        exceptions=exceptions,
        notes=[*_notes_on_habits(ordered), *_notes_on_dropped_calls(ordered), *_notes(ordered)],
        digests={
            "profile": run.profile_digest,
            "cases": _digest(sorted(run.required)),
            "results": _digest(map(digest, ordered)),
        },
        left_out=run.left_out,
        coverage=coverage(marked(run, ordered)),
        sweeps=list(_accuracies(ordered)),
        scope=claim(run.environment, ordered),
        references=references(ordered),
        calls=sum(result.calls for result in ordered),
        dropped=dropped_calls(ordered),
        custom=custom.summary(run, vendors),
    )


def report_of(run: Run, results: Sequence[Result]) -> Report:
    """Derive the certificate, and keep the vendor's own cases apart from the suite's."""
    suite, vendors = custom.split(results)
    return Report(run, suite, certify(run, results), vendors)


def _verdict(
    results: Sequence[Result], missing: int, has_exceptions: bool
) -> tuple[Verdict, list[str]]:
    """Give the verdict on some results, and the reasons why it is not a conformant one."""
    unwaived = Counter(result.status for result in results if not result.waived)
    failures = {f"ended as {status}, with no waiver": unwaived[status] for status in FAILING}
    failures["gave another result on a second try"] = sum(result.flaky for result in results)
    errors = sum(result.status is Status.ERROR for result in results)
    gaps = {
        "did not run": missing,
        "ended in an error that says nothing about the device": errors,
        "had to be skipped, with no waiver": unwaived[Status.SKIPPED],
    }
    if not missing:  # or else this only repeats that some cases did not run
        partial_graph = "ran in only a part of a shared graph; resume with no selection"
        gaps[partial_graph] = sum(result.provisional for result in results)
    reasons = [f"{cases(n)} {what}" for what, n in (failures | gaps).items() if n]
    if any(failures.values()):
        return Verdict.NOT_CONFORMANT, reasons
    if any(gaps.values()):
        return Verdict.INCOMPLETE, reasons
    return Verdict.WITH_EXCEPTIONS if has_exceptions else Verdict.CONFORMANT, reasons


def _areas(results: Sequence[Result], missing: Counter[Area | None]) -> Iterator[AreaVerdict]:
    by_area = _grouped(results, lambda result: [area_of(result.case)])
    for area in Area:
        own = by_area.get(area, [])
        if own or missing[area]:
            verdict, _ = _verdict(own, missing[area], any(_exceptions(own)))
            counts = Counter(result.status for result in own)
            yield AreaVerdict(
                area=area,
                verdict=verdict,
                counts={status: counts[status] for status in Status if counts[status]},
                missing=missing[area],
            )


def read_report(directory: Path) -> Report:
    """Read a directory's results.jsonl, and derive its certificate afresh."""
    return replace(report_of(*read_journal(directory)), tests=read_tests(directory))


def cases(count: int) -> str:
    """Write a number of cases in words, as `verify` expects it: `1 case`, `2810 cases`."""
    return "1 case" if count == 1 else f"{count} cases"


def share_of_bound(result: Result) -> float | None:
    """Return error / bound, or None if there is no finite error or no bound above 0."""
    if result.error is None or not result.bound:
        return None
    share = result.error / result.bound
    return share if math.isfinite(share) else None


def _exceptions(results: Sequence[Result]) -> Iterator[CertificateException]:
    # One defect can take several entries, and is still one exception.
    sources = defaultdict(set)
    for excuse in (result.excuse for result in results if result.waived and result.excuse):
        if not excuse.by_defects:
            sources[excuse.reason, excuse.issue].add(excuse.source)
    names = {defect: short_list(sorted(found)) for defect, found in sources.items()}

    def exceptions_of(result: Result) -> Iterator[tuple[str, str, str, str | None]]:
        """Yield the kind, name, summary and issue of each exception that the result needs."""
        if result.status is Status.DEVIATION:
            for seen in filter(_deviates, result.conventions):
                meaning = CONVENTIONS[seen.convention].values[seen.measured[0]]
                yield "deviation", f"{seen.convention}: {seen.measured[0]}", meaning, None
        for fallback in result.fallbacks:
            if fallback.to in SHORTFALLS and fallback.reason is not None:
                yield "fallback", SHORTFALLS[fallback.to], fallback.reason, None
        for met in excusing_defects(result):
            if met.inherited:
                yield "inherited", INHERITED, _INHERITED, None
            else:
                yield "waiver", met.defect, met.reason, met.issue
        if result.waived and result.excuse and not result.excuse.by_defects:
            defect = result.excuse.reason, result.excuse.issue
            yield "waiver", names[defect], *defect
        if result.status is Status.UNSUPPORTED:
            yield "unsupported", "disclaimed", result.message, None
        elif result.dropped.get(LACKING):
            yield "unsupported", "in part", _IN_PART, None

    grouped = _grouped(results, lambda result: set(exceptions_of(result)))
    for key in sorted(grouped, key=lambda key: (_ORDER.index(key[0]), *key[1:3], key[3] or "")):
        fields: dict[str, Any] = dict(zip(("kind", "name", "summary", "issue"), key, strict=True))
        yield CertificateException(**fields, **_scope(grouped[key]))


def _accuracies(results: Sequence[Result]) -> Iterator[Accuracy]:
    for result in results:
        if sweep := result.sweep:
            yield Accuracy(
                id=result.id,
                status=result.status,
                error=sweep.worst_error,
                bound=sweep.worst_bound,
                input=sweep.worst_input,
                screened_on=sweep.screened_on,
            )


def _routes(results: Sequence[Result]) -> Iterator[Route]:
    grouped = _grouped(results, lambda r: {(f.to, f.reason is not None) for f in r.fallbacks})
    for to, declared in sorted(grouped):
        yield Route(to=to, declared=declared, **_scope(grouped[to, declared]))


def _deviates(seen: Observation) -> bool:
    """Say whether the outputs fit a named deviation, and not the documented behaviour."""
    exact = CONVENTIONS[seen.convention].exact
    return exact is not None and bool(seen.measured) and exact not in seen.measured


def _measurements(results: Sequence[Result]) -> Iterator[Measurement]:
    def informative(result: Result) -> Iterator[tuple[str, tuple[str, ...], tuple[str, ...]]]:
        for seen in result.conventions:
            # A case in which a deviation is too small to show says nothing about it.
            if len(seen.measured) < 2 or not CONVENTIONS[seen.convention].exact:
                yield seen.convention, tuple(seen.declared), tuple(seen.measured)

    for (name, declared, measured), group in sorted(_grouped(results, informative).items()):
        details = Counter(
            seen.detail for r in group for seen in r.conventions if seen.convention == name
        )
        yield Measurement(
            convention=name,
            declared=list(declared),
            measured=list(measured),
            detail=next((detail for detail, _ in details.most_common() if detail), ""),
            **_scope(group),
        )


def _notes(results: Sequence[Result]) -> Iterator[str]:
    """Yield notes on declarations and waivers that are no longer needed, and each result's own."""
    needed, refuted = set(), set()
    for result in results:
        for seen in result.conventions:
            exact = CONVENTIONS[seen.convention].exact
            if not exact:
                continue
            for value in set(seen.declared) - {exact}:
                if _deviates(seen):
                    needed.add((seen.convention, value, result.op))
                elif seen.measured == [exact]:
                    refuted.add((seen.convention, value, result.op))
    stale = defaultdict(list)
    for convention, value, op in sorted(refuted - needed):
        stale[f"{convention}: {value}"].append(op)
    for declaration, ops in stale.items():
        yield f"stale declaration {declaration}; the device is exact for {', '.join(ops)}"

    def unneeded_waiver(result: Result) -> list[str]:
        excuse = result.excuse
        return [excuse.source] if excuse and excuse.waiver and result.status in PASSING else []

    for source, group in _grouped(results, unneeded_waiver).items():
        yield f"{cases(len(group))} passed that the waiver at {source} expects to fail"
    yield from (f"{result.id}: {result.note}" for result in results if result.note)


def _notes_on_habits(results: Sequence[Result]) -> Iterator[str]:
    """Yield a note for each check whose differences were only recorded."""
    grouped = _grouped(results, lambda r: [r.check] if r.status_reason is Reason.RECORDED else [])
    for check, group in sorted(grouped.items()):
        ops = short_list(sorted({result.op for result in group}))
        yield (
            f"in {cases(len(group))} of {check}, the device differs from PyTorch's own in what "
            f"PyTorch does not promise: {ops}"
        )


def _notes_on_dropped_calls(results: Sequence[Result]) -> Iterator[str]:
    """Yield notes on defects in the CPU reference, and on cases that dropped most calls."""

    def reference_defects(result: Result) -> set[tuple[str, str]]:
        return {(met.defect, met.reason) for met in result.defects if met.on == "reference"}

    for (defect, reason), group in sorted(_grouped(results, reference_defects).items()):
        ops = short_list(sorted({result.op for result in group}))
        yield (
            f"{cases(len(group))} of {ops} dropped calls, since the CPU's reference is wrong "
            f"there ({defect}): {reason}"
        )

    def chief_cause(result: Result) -> list[str]:
        mostly_dropped = 0 < result.calls < sum(result.dropped.values())
        return (
            [max(sorted(result.dropped), key=result.dropped.__getitem__)] if mostly_dropped else []
        )

    for cause, group in sorted(_grouped(results, chief_cause).items()):
        ids = short_list([result.id for result in group], 3)
        yield f"most calls were dropped in {cases(len(group))}, chiefly for {cause!r}: {ids}"


def _grouped(
    results: Iterable[Result], keys: Callable[[Result], Iterable[Key]]
) -> dict[Key, list[Result]]:
    """Group results by key. A result goes into the group of each key that `keys` gives for it."""
    groups = defaultdict(list)
    for result in results:
        for key in keys(result):
            groups[key].append(result)
    return groups


def _scope(results: Sequence[Result]) -> dict[str, Any]:
    dtypes, modes = {r.dtype for r in results}, {r.mode for r in results}
    return {
        "cases": len(results),
        "ops": sorted({subject_of(result.case) for result in results}),
        "dtypes": [dtype for dtype in DTYPE_NAMES if dtype in dtypes],
        "modes": [mode for mode in MODE_NAMES if mode in modes],
    }


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
