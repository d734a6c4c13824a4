"""The command `conformance explain`, which says what one case tests and how it is judged."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Annotated

import typer

from conformance.certificate.text import without_control_codes
from conformance.checks.levels import no_such_case, open_level
from conformance.cli.errors import usage_errors
from conformance.cli.profile_options import DeviceOption, ProfileOption, chosen_profile
from conformance.config.errors import ConfigError
from conformance.config.families import area_of, level_of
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
        typer.echo(without_control_codes("\n".join(_lines(case.plain, chosen.device_type))))


def _lines(case: Case, device_type: str) -> Iterator[str]:
    checks = open_level(level_of(case), device_type)
    if case not in checks:
        raise ConfigError(no_such_case(case.id, checks))
    check = checks[case]
    explanation = check.explain(case, device_type)
    yield case.id
    for label, text in {
        "claim": check.claim,
        "basis": explanation.basis,
        "reference": explanation.reference,
        "bound": explanation.bound,
        "level": f"{check.family.level}, in the area {area_of(case)}",
        "source": f"conformance/checks/{check.family.module.replace('.', '/')}.py",
    }.items():
        opening = f"{label}:".ljust(11)
        yield textwrap.fill(text, _WIDTH, initial_indent=opening, subsequent_indent=" " * 11)
    for call in explanation.calls:
        yield f"\n{call}"
