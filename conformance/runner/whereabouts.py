"""Holds where a case ran against what the profile allows, requires and forbids."""

from __future__ import annotations

from collections.abc import Mapping

from conformance.config.profile import Profile
from conformance.config.sections import KERNEL_PATHS
from conformance.model import PASSING, Environment, Fallback, Result, Status, Symptom

# The places that need a declaration. The others are on the device, and compiled.
_FORBIDDEN = {"cpu": "fell back to the CPU", "eager": "ran eagerly"}


def located(
    result: Result, places: Mapping[str, str], profile: Profile, environment: Environment
) -> Result:
    """`places` gives the evidence for each place where some of the case ran."""
    rules = profile.fallback_rules(result.case, environment)
    declared = {to: rule.reason for to, rule in rules.items() if rule.rule != "forbid"}
    required = [to for to, rule in rules.items() if rule.rule == "require"]
    forbidden = [to for to in places if to not in declared and (to in rules or to in _FORBIDDEN)]
    # ATen's kernels have no path, so a rule about generated ones does not bind them.
    excused = KERNEL_PATHS if set(places) == {"aten"} else ()
    missed = [to for to in required if to not in places and to not in excused]
    complaints = [
        f"the call {_FORBIDDEN.get(to, f'went to {to}')}, which the profile "
        f"{'forbids' if to in rules else 'does not declare under `fallbacks`'}: {places[to]}"
        for to in forbidden
    ]
    seen = ", ".join(places) or "no fallback and no kernel path"
    complaints += [
        f"the profile requires {to} ({declared[to]}), and the call showed {seen}" for to in missed
    ]
    watched = "unobserved" if environment.cpu_fallback == "unknown" else "device"
    changes: dict[str, object] = {
        "ran_on": "cpu" if "cpu" in places else watched,
        "fallbacks": [
            Fallback(to=to, detail=d, reason=declared.get(to)) for to, d in places.items()
        ],
    }
    if complaints and result.status in (*PASSING, Status.FAIL):
        wrong_values = [result.message] * (result.status is Status.FAIL)
        changes |= {"status": Status.FAIL, "message": "\n".join([*wrong_values, *complaints])}
        if not wrong_values:
            kind = "fallback" if forbidden else "no-fallback"
            changes["symptom"] = Symptom(kind=kind, detail=(forbidden or missed)[0])
    elif "eager" in places and result.status is Status.PASS:
        changes |= {"status": Status.DEVIATION, "message": f"not compiled: {places['eager']}"}
        changes["symptom"] = Symptom(kind="fallback", detail="eager")
    return result.model_copy(update=changes)
