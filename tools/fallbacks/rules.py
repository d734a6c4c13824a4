"""Turns the cases that fall back in each release into a profile's rules."""

from __future__ import annotations

import json
import textwrap
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from packaging.version import Version

from conformance.config.selector import matches
from tools.fallbacks.backends import Backend
from tools.fallbacks.trace import Trace

# The trace has only some calls of each check, so a rule cannot name just the checks seen to fall
# back. It can be narrowed to one of these groups, whose kind of call no other check makes.
_KINDS_OF_CALL = (
    ("*.*gradient*", "*.*backward*"),
    ("*.forms", "*.layouts", "*.strided"),  # the out= and in-place forms
    ("optimizers.fused",),
)
_WIDTH = 100

Checks = tuple[str, ...]  # patterns; none for all checks


def rules(trace: Trace, backends: Mapping[str, Backend], package: str, reason: str) -> str:
    """Write a rule for each group of operators that fall back in the same checks and releases."""
    releases = sorted(backends, key=Version)
    affected: dict[tuple[str, Checks], list[str]] = defaultdict(list)
    for release in releases:
        for op, checks in _falling_back(trace, backends[release]).items():
            affected[op, _patterns(checks)].append(release)
    groups: dict[tuple[str, Checks], list[str]] = defaultdict(list)
    for (op, patterns), each in sorted(affected.items()):
        groups[version_range(each, releases), patterns].append(op)

    lines: list[str] = []
    for (versions, patterns), ops in sorted(groups.items()):
        if lines:
            lines += ["  - <<: *derived"]
        else:
            lines += ["  - <<: &derived", "      to: cpu", "      basis: source"]
            lines += [f"      reason: {json.dumps(reason)}"]
        if versions:
            condition = f'{package}: "{versions}"'
            condition = condition if package == "torch" else f"versions: {{{condition}}}"
            lines += [f"    when: {{{condition}}}"]
        if patterns:
            lines += [f"    check: {json.dumps(patterns)}"]
        lines += textwrap.wrap(
            f"[{', '.join(ops)}]", _WIDTH, initial_indent="    op: ", subsequent_indent=" " * 9
        )
    return "\n".join(lines)


def _falling_back(trace: Trace, backend: Backend) -> dict[str, set[str]]:
    """Find the checks in which each operator reaches a kernel that runs on the CPU."""
    found: dict[str, set[str]] = defaultdict(set)
    for (check, op), chains in trace.items():
        if any(map(backend.fallback_in, chains)):
            found[op].add(check)
    return found


def _patterns(checks: Collection[str]) -> Checks:
    return next((kind for kind in _KINDS_OF_CALL if all(matches(c, kind) for c in checks)), ())


def version_range(affected: Sequence[str], releases: Sequence[str]) -> str:
    """Return a version specifier that selects the affected ones among the sorted releases.

    The range is open below if the first release is affected, and open above if the last one is.
    """
    first, last = releases.index(affected[0]), releases.index(affected[-1])
    clauses = [f">={releases[first]}"] if first else []
    clauses += [f"<{release}" for release in releases[last + 1 : last + 2]]
    for release in releases[first:last]:
        if release not in affected:
            is_series = release.count(".") == 1
            clauses.append(f"!={release}.*" if is_series else f"!={release}")
    return ",".join(clauses)
