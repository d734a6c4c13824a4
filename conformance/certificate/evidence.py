"""Checks the known defects that a result claims against the release's record of them."""

from __future__ import annotations

from collections.abc import Iterator

from conformance.certificate.release import Release
from conformance.config.defects import Defect
from conformance.model import Encounter, Result, Run, Status


def flaws(result: Result, run: Run, release: Release) -> Iterator[str]:
    """Yield a complaint for each claim about a defect that its evidence does not support."""
    for met in result.defects:
        if flaw := _flaw(met, result, run, release):
            yield f"claims the defect {met.defect!r:.80}, {flaw}"
    excuse = result.excuse
    if excuse is None or not excuse.by_defects:
        return
    on_device = [met for met in result.defects if met.on == "device"]
    shown = result.symptom and (result.symptom.kind, result.symptom.call)
    if result.status is not Status.FAIL or excuse.source not in (m.defect for m in on_device):
        yield f"claims the waiver {excuse.source!r:.80}, and lists no evidence for it"
    elif shown not in (m.symptom and (m.symptom.kind, m.symptom.call) for m in on_device):
        yield "is waived, but its failure is none of those that its defects list"


def _flaw(met: Encounter, result: Result, run: Run, release: Release) -> str | None:
    """Say what is wrong with the claim to have met one defect, or return None."""
    if met.on == "device" and not run.waivers:
        return "in a run under --conformance-no-skiplist"
    if met.inherited:
        if run.environment.device_type == "cpu" or met.on != "device" or not release.defects:
            return "but nothing can be inherited in this run"
        return None if met.answer else "without the answer of the CPU"
    defect = next((each for each in release.defects if each.name == met.defect), None)
    if defect is None:
        return f"which release {run.kit} does not know"
    if met.on == "reference" and not defect.spoils_reference:
        return "which does not reach the CPU's reference"
    if met.on == "device" and not _is_in_scope(met, defect, result, run):
        return "whose scope does not have that call and that symptom"
    if defect.is_deterministic:
        is_live = met.answer is not None and defect.is_live(met.answer)
        return None if is_live else "but its witness did not give the recorded wrong answer"
    return (
        None
        if defect.name in release.nondeterministic_for(run)
        else "which this device is not listed for"
    )


def _is_in_scope(met: Encounter, defect: Defect, result: Result, run: Run) -> bool:
    """Say whether one of the defect's scopes covers the recorded call and symptom.

    A report has no tensors, so a scope's `if` and `where` cannot be evaluated again.
    """
    return met.symptom is not None and any(
        scope.applies(result.case, run.environment)
        and set(scope.calls) <= set(met.traits)
        and defect.shows_as(scope, met.symptom)
        for scope in defect.scope
    )
