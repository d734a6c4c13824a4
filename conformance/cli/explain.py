"""The command `conformance explain`, which says what one case tests and how it is judged."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Annotated

import typer

from conformance.certificate.text import without_control_codes
from conformance.checks.levels import no_such_case, open_level
from conformance.checks.vendor_modules import custom_catalogue
from conformance.cli.errors import usage_errors
from conformance.cli.profile_options import DeviceOption, ProfileOption, chosen_profile
from conformance.config.errors import ConfigError
from conformance.config.families import area_of, is_custom, level_of
from conformance.config.profile import Profile
from conformance.model import Case

_EXAMPLE = "max_norm::epsilon[renorm-float32-eager]"
_WIDTH = 100


def explain(
    case_id: Annotated[str, typer.Argument(metavar="CASE", help="The id of a case, in quotes.")],
    device: DeviceOption = None,
    profile: ProfileOption = None,
) -> None:
    """Show a case's claim, basis, reference, bound and first calls. It needs no device."""
    with usage_errors():
        case = Case.from_id(case_id.strip())
        if case is None:
            raise ConfigError(f"{case_id!r:.200} is not the id of a case, such as {_EXAMPLE!r}")
        chosen = chosen_profile(device, profile)
        typer.echo(without_control_codes("\n".join(_lines(case.plain, chosen))))


def _lines(case: Case, profile: Profile) -> Iterator[str]:
    device_type = profile.device_type
    if not is_custom(case.id):
        checks = open_level(level_of(case), device_type)
    elif not (checks := custom_catalogue(profile, profile.folder)):
        raise ConfigError(f"for {case.id}, give --profile a profile that names its checks")
    if case not in checks:
        raise ConfigError(no_such_case(case.id, checks))
    check = checks[case]
    explanation = check.explain(case, device_type)
    level = f"{check.family.level}, in the area {area_of(case)}"
    source = f"conformance/checks/{check.family.module.replace('.', '/')}.py"
    if check.declared_in:
        level, source = "any; it does not count towards the verdict", check.declared_in
    yield case.id
    for label, text in {
        "claim": check.claim,
        "basis": explanation.basis,
        "reference": explanation.reference,
        "bound": explanation.bound,
        "level": level,
        "source": source,
    }.items():
        opening = f"{label}:".ljust(11)
        yield textwrap.fill(text, _WIDTH, initial_indent=opening, subsequent_indent=" " * 11)
    for call in explanation.calls:
        yield f"\n{call}"
