"""Predicts the coverage of a run from a profile and its waivers, without a device."""

from __future__ import annotations

import platform

from conformance.certificate.coverage import coverage
from conformance.certificate.marks import SHORTFALLS
from conformance.checks.levels import left_out_of, open_level
from conformance.cli.coverage import Covered
from conformance.config.conventions import CONVENTIONS
from conformance.config.profile import Profile
from conformance.config.selector import matches
from conformance.config.skiplist import SkipLists, read_waivers
from conformance.model import Case, Environment
from conformance.probe.conventions import MEASURING_CHECKS


def of_profile(profile: Profile, level: str) -> Covered:
    cases = open_level(level, profile.device_type)
    environment = _without_a_device(profile)
    waivers = SkipLists(read_waivers(profile), environment)
    marks = ((case, _expected(case, profile, waivers, environment)) for case in cases)
    caveat = (
        "Nothing was run: this is what the profile declares, leaving aside known defects and what "
        "depends on the chip or its driver. --report DIR shows what a run found."
    )
    title = f"{profile.name}, torch {environment.torch}"
    return Covered(title, level, coverage(marks), left_out_of(level, profile.device_type), caveat)


def _without_a_device(profile: Profile) -> Environment:
    import torch  # the catalogue has loaded it

    return Environment(
        device_type=profile.device_type,
        chip="unknown",
        torch=str(torch.__version__),
        backend=profile.compile.backend if profile.compile else None,
        cpu_capability=torch.backends.cpu.get_cpu_capability(),
        os=platform.system().lower().replace("darwin", "macos"),
        python=platform.python_version(),
    )


def _expected(case: Case, profile: Profile, waivers: SkipLists, environment: Environment) -> str:
    """Predict the name of the case's mark."""
    if profile.unsupported_reason(case, environment):
        return "unsupported"
    # This finds only the defects that skip or crash a case. The others need a run on the device.
    if waivers.selects(case):
        return "waived"
    rules = profile.fallback_rules(case, environment)
    if any(to in SHORTFALLS and rule.rule != "forbid" for to, rule in rules.items()):
        return "fallback"
    # A declaration may select every case, but matters only in the checks that can detect it.
    for name, checks in MEASURING_CHECKS.items():
        convention = CONVENTIONS[name]
        is_shown = convention.exact and matches(case.check, [checks])
        if is_shown and set(profile.declared(convention, case, environment)) - {convention.exact}:
            return "deviation"
    return "passed"
