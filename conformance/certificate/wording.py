"""The certificate's findings in plain words, for a reader who does not know the kit."""

from __future__ import annotations

from conformance.certificate.model import Certificate, Exemption, Measurement
from conformance.config.conventions import CONVENTIONS
from conformance.model import Verdict

__all__ = ["KINDS", "PLACES", "VERDICTS", "agreement", "facts", "headline", "meaning"]

VERDICTS = {
    Verdict.CONFORMANT: "Conformant",
    Verdict.WITH_EXCEPTIONS: "Conformant with exceptions",
    Verdict.INCOMPLETE: "Incomplete",
    Verdict.NOT_CONFORMANT: "Not conformant",
}
KINDS = {
    "deviation": "Deviation",
    "waiver": "Known PyTorch defect",
    "fallback": "Fallback",
    "unsupported": "Not supported",
}
PLACES = {
    "cpu": "Ran on the CPU",
    "eager": "Ran eagerly, not compiled",
    "aten": "Called an eager kernel from compiled code",
}


def meaning(certificate: Certificate) -> str:
    if certificate.reasons:
        return " ".join(f"{reason}." for reason in certificate.reasons)
    right = f"Every case of the {certificate.level} level gave the numbers that PyTorch documents"
    return f"{right}, apart from the exceptions below." if certificate.exceptions else f"{right}."


def facts(certificate: Certificate) -> dict[str, str]:
    environment = certificate.environment
    return {
        "Level": certificate.level + ", no deviation accepted" * certificate.exact,
        "Profile": certificate.profile,
        "Device type": environment.device_type,
        "Compile backend": environment.backend or "disclaimed",
        "Host": f"{environment.os}, {environment.cpu_capability}",
        "Python": environment.python,
        "Run": certificate.started.replace("T", " ").replace("+00:00", " UTC"),
        "Kit": certificate.kit,
    }


def headline(exception: Exemption) -> str:
    """A sentence. The summary of a deviation lacks a subject, so its convention leads."""
    summary = exception.summary.rstrip(".")
    if exception.kind == "deviation":
        return f"{exception.name.partition(':')[0].replace('_', ' ').capitalize()}: {summary}."
    sentence = f"{exception.name}: {summary}" if exception.kind == "fallback" else summary
    return f"{sentence[:1].upper()}{sentence[1:]}."


def agreement(seen: Measurement) -> tuple[str, str]:
    """The mark and the words for how a measurement stands to its declaration."""
    exact = CONVENTIONS[seen.convention].exact
    if exact in seen.measured:
        return "passed", "exact"
    if set(seen.declared) & set(seen.measured):
        return "deviation" if exact else "passed", "as declared"
    if seen.measured and not (seen.declared or exact):
        return "passed", "left open"
    return "failed", "differs"
