"""The certificate in a few lines of plain text."""

from __future__ import annotations

from collections.abc import Iterator

from conformance.certificate.fallback_detection import sees_silent_fallbacks
from conformance.certificate.model import Certificate
from conformance.certificate.rendering.cause_texts import cause_lines
from conformance.certificate.rendering.wording import (
    SMOKE_CAVEAT,
    area_counts,
    calls,
    network_rows,
    references,
    scope_left,
)
from conformance.certificate.text import one_line, short_list
from conformance.certificate.verdict import cases

_MOST_CAUSES = 30
_MOST_NOTES = 10
_MOST_EXCEPTIONS = 25


def closing_lines(certificate: Certificate) -> Iterator[str]:
    """Yield the summary that is printed at the end of a run, and by `merge` and `verify`."""
    return map(one_line, _lines(certificate))


def _lines(certificate: Certificate) -> Iterator[str]:
    if certificate.causes:
        yield "Causes, the worst first:"
        yield from cause_lines(certificate.causes[:_MOST_CAUSES])
        if further := certificate.causes[_MOST_CAUSES:]:
            yield f"     `conformance causes` has {len(further)} more."
        yield ""
    environment = certificate.environment
    chip = f"the CPU: {environment.chip}" if environment.device_type == "cpu" else environment.chip
    yield f"{certificate.profile} ({chip}), torch {environment.torch}"
    counts = ", ".join(f"{count} {status}" for status, count in certificate.counts.items() if count)
    yield f"Level {certificate.level}: {counts or 'no results'}"
    if certificate.level == "smoke":
        yield f"  {SMOKE_CAVEAT}"
    for area in certificate.areas:
        if area.counts:
            yield f"  {area.area}: {area.verdict} ({area_counts(area)})"
    for names, (_, runs), (_, trains) in network_rows(certificate):
        yield f"Networks: {names}. Run: {runs}. Train: {trains}."
    for number, sentence in enumerate(scope_left(certificate)):
        yield f"  {sentence}" if number else f"Scope: {sentence}"
    if certificate.calls:
        yield f"Calls: {calls(certificate)}. {references(certificate)}".strip()
    if certificate.exceptions:
        yield "Exceptions:"
    for exception in certificate.exceptions[:_MOST_EXCEPTIONS]:
        scope = f"{cases(exception.cases)} of {short_list(exception.ops)}"
        title = ", ".join(dict.fromkeys((exception.kind, exception.name)))
        yield f"  {title} ({scope})"
        yield f"    {exception.summary}"
    if rest := certificate.exceptions[_MOST_EXCEPTIONS:]:
        yield f"  The certificate has {len(rest)} more."
    if not sees_silent_fallbacks(environment):
        yield certificate.fallback_watch
    for note in certificate.notes[:_MOST_NOTES]:
        yield f"Note: {note.splitlines()[0]}"
    if len(certificate.notes) > _MOST_NOTES:
        yield f"The certificate has {len(certificate.notes) - _MOST_NOTES} more notes."
    yield from (f"{reason}." for reason in certificate.reasons)
    if custom := certificate.custom:
        yield "Custom operators, which do not count towards the verdict:"
        yield from (f"  {each.op}: {area_counts(each)}" for each in custom.operators)
        yield from cause_lines(custom.causes[:_MOST_CAUSES], start=len(certificate.causes) + 1)
