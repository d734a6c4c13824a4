"""Checks where a case ran against the fallbacks that the profile allows, requires and forbids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from conformance.config.sections import KERNEL_PATHS
from conformance.judging.failures import CaseFailure
from conformance.judging.rules import Rules
from conformance.model import Fallback, Symptom

# These fail a case unless the profile declares them. Any other place is compiled, on the device.
_FORBIDDEN = {"cpu": "fell back to the CPU", "eager": "ran eagerly"}


class Placement:
    """Applies the profile's fallback rules to one case.

    `places` maps each place where some of the case ran (cpu, eager, aten, or the path of a
    generated kernel) to the evidence for it.
    """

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

    def allows(self, place: str) -> bool:
        return place in self._reasons

    def failures(self) -> Iterator[CaseFailure]:
        """Yield a failure for each forbidden place that was used, or required one that was not."""
        places, rules = self._places, self._rules
        for to, evidence in places.items():
            if to not in self._reasons and (to in rules or to in _FORBIDDEN):
                went = _FORBIDDEN.get(to, f"went to {to}")
                stance = "forbids" if to in rules else "does not declare under `fallbacks`"
                text = f"the call {went}, which the profile {stance}: {evidence}"
                yield CaseFailure(None, text, Symptom(kind="fallback", detail=to))
        # If only ATen kernels ran, nothing was generated, so no kernel path can be required.
        exempt = KERNEL_PATHS if set(places) == {"aten"} else ()
        for to, rule in rules.items():
            if rule.rule == "require" and to not in places and to not in exempt:
                seen = ", ".join(places) or "no fallback and no kernel path"
                text = f"the profile requires {to} ({rule.reason}), and the call showed {seen}"
                yield CaseFailure(None, text, Symptom(kind="no-fallback", detail=to))
