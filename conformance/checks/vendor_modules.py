"""Imports the modules of checks that a profile names, and lists their cases."""

from __future__ import annotations

import importlib
import sys
import traceback
from pathlib import Path

from conformance import __version__
from conformance.certificate.minimum import minimum_cases
from conformance.certificate.release import load_release
from conformance.config.errors import ConfigError
from conformance.config.profile import Profile
from conformance.devices.launch import load_no_extensions
from conformance.execution.check import Check, custom_checks, registered_checks
from conformance.model import LEVELS, MODES, Case

_KIT = "conformance.checks."


def custom_catalogue(profile: Profile, folder: Path | None) -> dict[Case, Check]:
    """Map the cases of the profile's own checks to them. Raise a ConfigError for a bad module.

    `folder` is the profile's. Open the level first, so that its cases are settled by then.
    """
    if not profile.checks:
        return {}
    if folder is not None and str(folder) not in sys.path:
        sys.path.append(str(folder))
    load_no_extensions()
    for name in profile.checks:
        try:
            _load(name)
            _require_untouched()
        except ConfigError as error:
            raise ConfigError(f"the checks {name!r} of profile {profile.name!r}: {error}") from None
    checks = custom_checks()
    _require_new_names({case.op for case in checks}, profile)
    return {case: checks[case] for case in sorted(checks, key=lambda case: MODES.index(case.mode))}


def custom_groups(profile: Profile, folder: Path | None) -> dict[str, str]:
    """Map each custom case's id to its graph group, which it shares with no other."""
    return {case.id: case.id for case in custom_catalogue(profile, folder)}


def _load(name: str) -> None:
    before = len(custom_checks())
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        what = f"{type(error).__name__} ({' '.join(str(error).split())[:300]})"
        raise ConfigError(f"its import fails with {what}{_place(error, name)}") from None
    checks = custom_checks()
    if len(checks) == before and not any(check.declared_in == name for check in checks.values()):
        raise ConfigError(
            f"{getattr(module, '__file__', None) or name} declares no case with @sweep or @check; "
            "if that is not your file, give yours another name"
        )


def _place(error: BaseException, name: str) -> str:
    """Name the line of the module at which its import failed, or say where it was sought."""
    lines = [
        f", at {frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == name
    ]
    is_missing = isinstance(error, ModuleNotFoundError) and not lines
    return "; install it, or put it beside the profile" if is_missing else "".join(lines[-1:])


def _require_untouched() -> None:
    """Refuse a vendor's check that has joined one of the kit's families."""
    for check in registered_checks():
        if not check.body.__module__.startswith(_KIT):
            raise ConfigError(
                f"it registers {check.name}, but the kit's families are fixed; "
                "use `check` from conformance.testing"
            )


def _require_new_names(ops: set[str], profile: Profile) -> None:
    """Refuse the name of one of the suite's operators, which selectors and waivers would match."""
    cases = *load_release(__version__).cases, *minimum_cases(__version__, LEVELS[-1], "cpu")
    for name in sorted(ops & {case.op for case in cases}):
        raise ConfigError(
            f"the checks of profile {profile.name!r}: {name!r} is the name of one of the kit's "
            f"operators; give yours a prefix, as in 'acme.{name}'"
        )
