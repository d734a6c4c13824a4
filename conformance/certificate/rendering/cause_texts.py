"""Writes a certificate's causes for a terminal, and one cause for a bug report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from conformance.certificate.causes import dtypes_in_words
from conformance.certificate.model import Cause, Certificate, Harm
from conformance.certificate.rendering.wording import builds
from conformance.certificate.text import short_list, shortened, without_control_codes
from conformance.certificate.verdict import cases
from conformance.model import Case, Result

HARMS = {
    Harm.GROUND: "The ground",
    Harm.DAMAGE: "Damage or crash",
    Harm.WRONG: "Wrong, common",
    Harm.WRONG_ELSEWHERE: "Wrong",
    Harm.ACCURACY: "Accuracy",
    Harm.RAISES: "Raises",
    Harm.OTHER: "Other",
    Harm.MISSING: "Missing",
}
_MOST_MISSING = 12
_LONGEST_MESSAGE = 2000


def cause_line(cause: Cause) -> str:
    """Sum a cause up, as in `amax: wrong when an input holds NaN; every float type; 18 cases`."""
    return f"{cause.title}; {dtypes_in_words(cause)}; {cases(cause.cases)}"


def reach(cause: Cause, most: int = _MOST_MISSING) -> str:
    """Say what else a cause touches: the failures that follow from it, or the missing kernels."""
    if cause.missing:
        counted = [f"{kernel} ({count})" for kernel, count in cause.missing.items()]
        return f"by the cases that each blocks: {short_list(counted, most)}"
    if cause.follow:
        ops = sorted({case.op for case in map(Case.from_id, cause.follow) if case})
        return f"{len(cause.follow)} of these follow from it, in {short_list(ops, most)}"
    is_named = set(cause.ops) <= set(cause.title.partition(":")[0].split(", "))
    return "" if is_named else f"reached through {short_list(cause.ops, most)}"


def cause_lines(
    causes: Sequence[Cause], most: int = _MOST_MISSING, start: int = 1
) -> Iterator[str]:
    """Yield a numbered list of causes, each with a case and a script that show it."""
    for number, cause in enumerate(causes, start):
        yield f"{number:3}. [{HARMS[cause.harm]}] {cause_line(cause)}"
        if remark := reach(cause, most):
            yield f"     {remark}"
        yield f"     {'  '.join(filter(None, [cause.example, cause.repro]))}"


def bug_report(cause: Cause, example: Result, certificate: Certificate) -> str:
    """Write plain text to paste into a bug report. The reproducer goes with it as a file."""
    environment = certificate.environment
    facts = {
        "device": f"{environment.chip} ({environment.device_type})",
        "torch": environment.torch,
        **builds(certificate),
        **environment.details,
        "found by": f"torch-conformance {certificate.kit}, in {example.id}",
        "reproducer": cause.repro or "none was written",
    }
    paragraphs = [
        cause_line(cause),
        reach(cause),
        shortened(example.failure_text, _LONGEST_MESSAGE),
        "\n".join(f"{name}: {value}" for name, value in facts.items()),
    ]
    return without_control_codes("\n\n".join(filter(None, paragraphs)))
