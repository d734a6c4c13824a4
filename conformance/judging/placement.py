"""Holds where a case ran against what the profile allows, requires and forbids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from conformance.config.sections import KERNEL_PATHS
from conformance.judging.failures import CaseFailure
from conformance.judging.rules import Rules
from conformance.model import Fallback, Symptom

# The places that need a declaration. The others are on the device, and compiled.
_FORBIDDEN = {"cpu": "fell back to the CPU", "eager": "ran eagerly"}


class Placement:
    """`places` gives the evidence for each place where some of the case ran."""

    def __init__(self, rules: Rules, places: Mapping[str, str]) -> None:
        self._places = places
        self._rules = rules.device.profile.fallback_rules(rules.case, rules.device.environment)
        self._reasons = {to: r.reason for to, r in self._rules.items() if r.rule != "forbid"}

    @property
    def fallbacks(self) -> list[Fallback]:
        return [
            Fallback(to=to, detail=evidence, reason=self._reasons.get(to))
            for to, evidence in self._places.items()
        ]

    def failures(self) -> Iterator[CaseFailure]:
        places, rules = self._places, self._rules
        for to, evidence in places.items():
            if to not in self._reasons and (to in rules or to in _FORBIDDEN):
                went = _FORBIDDEN.get(to, f"went to {to}")
                stance = "forbids" if to in rules else "does not declare under `fallbacks`"
                text = f"the call {went}, which the profile {stance}: {evidence}"
                yield CaseFailure(None, text, Symptom(kind="fallback", detail=to))
        # ATen's kernels have no path, so a rule about generated ones does not bind them.
        exempt = KERNEL_PATHS if set(places) == {"aten"} else ()
        for to, rule in rules.items():
            if rule.rule == "require" and to not in places and to not in exempt:
                seen = ", ".join(places) or "no fallback and no kernel path"
                text = f"the profile requires {to} ({rule.reason}), and the call showed {seen}"
                yield CaseFailure(None, text, Symptom(kind="no-fallback", detail=to))
