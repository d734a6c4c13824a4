"""The certificate's list of failures, in a form that stays small when they are many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from conformance.certificate.files import reproducer
from conformance.certificate.marks import excusing_defects, is_inherited
from conformance.certificate.text import shortened, without_control_codes
from conformance.config.families import subject_of
from conformance.model import FAILING, Encounter, Result, Status

# The messages share a budget of characters. results.jsonl has each in full.
_BUDGET = 4_000_000
_LONGEST = 4000
_SHORTEST = 120


class Failure(NamedTuple):
    """One row of the list. failures.js reads the fields by position, so their order matters."""

    id: str
    op: str
    dtype: str
    mode: str
    status: str
    message: str
    excuse: str
    repro: str


def failures(results: Sequence[Result]) -> list[Failure]:
    """List the failed, flaky and skipped cases and the kit's errors, the unexpected ones first."""
    listed = (*FAILING, Status.ERROR, Status.SKIPPED)
    found = [result for result in results if result.status in listed or result.flaky]
    found.sort(
        key=lambda r: (r.waived, r.excused, not is_inherited(r), r.status not in FAILING, r.id)
    )
    max_length = min(max(_BUDGET // max(len(found), 1), _SHORTEST), _LONGEST)
    return [_failure(result, max_length) for result in found]


def _named(met: Encounter) -> str:
    return f"Inherited: {met.reason}" if met.inherited else f"Waived by {met.defect}: {met.reason}"


def _failure(result: Result, max_length: int) -> Failure:
    status = "waived" if result.waived else "flaky" if result.flaky else str(result.status)
    failure_text, excuse = result.failure_text, ""
    if defects := excusing_defects(result):
        status = "inherited" if is_inherited(result) else status
        excuse = " ".join(dict.fromkeys(map(_named, defects)))
    elif result.excuse and result.excused:
        kind = "Waived by" if result.waived else "Known to the vendor, in"
        excuse = f"{kind} {result.excuse.source}: {result.excuse.reason}"
    others = [met.defect for met in result.defects if met.on == "device" and not defects]
    if others:
        failure_text += f"\nthe case also met these defects of stock PyTorch: {', '.join(others)}"
    texts = (without_control_codes(shortened(text, max_length)) for text in (failure_text, excuse))
    names = result.id, subject_of(result.case), result.dtype, result.mode
    fields = map(without_control_codes, names)
    return Failure._make([*fields, status, *texts, reproducer(result) or ""])
