"""The certificate's findings in plain words, for a reader who does not know the kit."""

from __future__ import annotations

from collections import defaultdict

from conformance.certificate.model import (
    AreaVerdict,
    Certificate,
    CertificateException,
    Claim,
    CustomOperator,
    Measurement,
)
from conformance.certificate.networks import answer
from conformance.config.capabilities import CAPABILITIES
from conformance.config.conventions import CONVENTIONS
from conformance.model import Verdict, levels_within

__all__ = [
    "KINDS",
    "PLACES",
    "VERDICTS",
    "agreement",
    "area_counts",
    "badge_scope",
    "builds",
    "calls",
    "device",
    "facts",
    "headline",
    "meaning",
    "network_rows",
    "references",
    "scope_left",
]

SMOKE_CAVEAT = (
    "This is only a smoke test, of a few operators at a few shapes. It does not show that the "
    "device conforms."
)
VERDICTS = {
    Verdict.CONFORMANT: "Conformant",
    Verdict.WITH_EXCEPTIONS: "Conformant with exceptions",
    Verdict.INCOMPLETE: "Incomplete",
    Verdict.NOT_CONFORMANT: "Not conformant",
}
KINDS = {
    "deviation": "Deviation",
    "waiver": "Known PyTorch defect",
    "inherited": "Inherited defect",
    "fallback": "Fallback",
    "unsupported": "Not supported",
}
PLACES = {
    "cpu": "Ran on the CPU",
    "eager": "Ran eagerly, not compiled",
    "aten": "Called an eager kernel from compiled code",
}
_REFERENCES = {
    "formula": "the mathematics that PyTorch documents",
    "cpu": "PyTorch's own result on the CPU",
    "form": "only a dtype and a shape",
    "expectations": "what the check itself expects of the runtime",
}


def cases(count: int) -> str:
    """Write a number of cases for a reader, such as `1 case` or `2,810 cases`."""
    return "1 case" if count == 1 else f"{count:,} cases"


def device(certificate: Certificate) -> str:
    """Name what was tested. A vendor's profile may run on the CPU, and must not hide that."""
    environment = certificate.environment
    name = certificate.profile if environment.chip == "unknown" else environment.chip
    return f"The CPU ({name})" if environment.device_type == "cpu" else name


def meaning(certificate: Certificate) -> str:
    """Explain the verdict in a sentence or two."""
    caveat = f" {SMOKE_CAVEAT}" if certificate.level == "smoke" else ""
    return _outcome(certificate) + caveat


def _outcome(certificate: Certificate) -> str:
    if certificate.reasons:
        return " ".join(f"{reason}." for reason in certificate.reasons)
    scope, level = certificate.scope, certificate.level
    if scope.claimed == scope.cases:
        right = f"Every case of the {level} level matched its reference"
    else:
        right = f"{_share(scope)} of the {level} level was tested, and matched its reference"
    return f"{right}, apart from the exceptions below." if certificate.exceptions else f"{right}."


def scope_left(certificate: Certificate) -> list[str]:
    """List sentences on what the device does not claim. There are none if it claims everything."""
    scope, sentences = certificate.scope, []
    if scope.claimed < scope.cases:
        which = "cases with a result" if certificate.missing else "cases"
        share = f"{_share(scope)} of the {which} ({scope.claimed:,} of {scope.cases:,})"
        sentences.append(f"{share}; the others are unsupported.")
    lacking = {
        "Dtypes": scope.without_dtypes,
        "Modes": scope.without_modes,
        "Capabilities": scope.without_capabilities,
    }
    sentences += [f"{kind} not claimed: {', '.join(n)}." for kind, n in lacking.items() if n]
    return sentences


def badge_scope(certificate: Certificate) -> str:
    """Say in a few words what narrows the verdict, leaving out untested capabilities."""
    scope, parts = certificate.scope, ["smoke test only"] if certificate.level == "smoke" else []
    if scope.claimed < scope.cases:
        parts.append(f"{_share(scope)} of cases")
    if scope.without_dtypes:
        parts.append(f"{len(scope.dtypes)} of {len(scope.dtypes + scope.without_dtypes)} dtypes")
    if scope.without_modes and scope.modes:
        parts.append(f"{' and '.join(scope.modes)} only")
    levels = ("", *levels_within(certificate.level))
    tested = [name for name, each in CAPABILITIES.items() if each.level in levels]
    lacking = [name for name in scope.without_capabilities if name in tested]
    if len(lacking) > 3:
        parts.append(f"{len(tested) - len(lacking)} of {len(tested)} capabilities")
    else:
        parts += [f"no {name.replace('_', ' ')}" for name in lacking]
    return ", ".join(parts)


def references(certificate: Certificate) -> str:
    """Say which references the cases were compared with, or return "" if that is not recorded."""
    parts = [f"{_REFERENCES[kind]} in {cases(n)}" for kind, n in certificate.references.items()]
    return f"The reference was {'; '.join(parts)}." if parts else ""


def calls(certificate: Certificate) -> str:
    dropped = sum(certificate.dropped.values())
    return f"{certificate.calls:,} judged" + (f", {dropped:,} dropped" if dropped else "")


def builds(certificate: Certificate) -> dict[str, str]:
    environment = certificate.environment
    commit = {"PyTorch's commit": environment.torch_commit} if environment.torch_commit else {}
    return commit | {f"Build of {name}": build for name, build in environment.builds.items()}


def _share(scope: Claim) -> str:
    """Format the claimed share of cases, rounded down so that only the whole reads as 100%."""
    percent = 100 * scope.claimed // scope.cases
    return "<1%" if scope.claimed and not percent else f"{percent}%"


def facts(certificate: Certificate) -> dict[str, str]:
    environment = certificate.environment
    return {
        "Level": certificate.level + (", no deviation accepted" if certificate.exact else ""),
        "Calls": calls(certificate),
        "Profile": certificate.profile,
        "Device type": environment.device_type,
        "Compile backend": environment.backend or "disclaimed",
        "Host": f"{environment.os}, {environment.cpu_capability}",
        "Python": environment.python,
        "Run": certificate.started.replace("T", " ").replace("+00:00", " UTC"),
        "Kit": certificate.kit,
    }


def headline(exception: CertificateException) -> str:
    """Describe an exception in one sentence. A deviation's starts with its convention's name."""
    summary = exception.summary.rstrip(".")
    if exception.kind == "deviation":
        return f"{exception.name.partition(':')[0].replace('_', ' ').capitalize()}: {summary}."
    sentence = f"{exception.name}: {summary}" if exception.kind == "fallback" else summary
    return f"{sentence[:1].upper()}{sentence[1:]}."


def agreement(seen: Measurement) -> tuple[str, str]:
    """Return a mark and a few words for how the measured values compare with the declared ones."""
    exact = CONVENTIONS[seen.convention].exact
    if exact in seen.measured:
        return "passed", "exact"
    if set(seen.declared) & set(seen.measured):
        return "deviation" if exact else "passed", "as declared"
    if seen.measured and not (seen.declared or exact):
        return "passed", "left open"
    return "failed", "differs"


def area_counts(area: AreaVerdict | CustomOperator) -> str:
    """Sum up some cases by status, such as `812 pass, 3 fail, 40 not run`."""
    counts = [f"{count} {status}" for status, count in area.counts.items()]
    if area.missing:
        counts.append(f"{area.missing} not run")
    return ", ".join(counts)


def network_rows(certificate: Certificate) -> list[tuple[str, tuple[str, str], tuple[str, str]]]:
    """List the networks that fare alike, with a mark and words for running and for training."""
    alike = defaultdict(list)
    for network in certificate.networks:
        alike[answer(network.runs), answer(network.trains)].append(network.name)
    rows = sorted(alike.items(), key=lambda row: -len(row[1]))
    return [(", ".join(names), *answers) for answers, names in rows]
