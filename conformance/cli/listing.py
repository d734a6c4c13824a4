"""The command `conformance list`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from conformance.certificate.text import one_line, short_list
from conformance.checks.levels import open_level, parse_level
from conformance.checks.vendor_modules import custom_catalogue
from conformance.cli import coverage, forecast, kernels
from conformance.cli.errors import usage_errors
from conformance.cli.profile_options import DeviceOption, ProfileOption, chosen_profile
from conformance.config.capabilities import CAPABILITIES
from conformance.config.conventions import CONVENTIONS
from conformance.config.errors import ConfigError, suggestion
from conformance.config.profile import Profile, load_profile
from conformance.config.shipped import shipped
from conformance.model import LEVELS

_MOST_OPERATORS_NAMED = 10
_COVERAGE = {"coverage": coverage.table_lines, "left-out": coverage.left_out_lines}
_KINDS = ("profiles", "conventions", "capabilities", "checks", *_COVERAGE, "kernels")


def _profiles() -> Iterator[tuple[str, ...]]:
    yield "profile", "description"
    for name in shipped("device_profiles"):
        yield name, load_profile(name).description


def _conventions() -> Iterator[tuple[str, ...]]:
    yield "convention", "value", "meaning"
    for name, convention in CONVENTIONS.items():
        yield name, "", convention.summary
        for value, meaning in convention.values.items():
            is_deviation = convention.exact not in (None, value)
            yield "", value, f"deviation: {meaning}" if is_deviation else meaning


def _capabilities(profile: Profile) -> Iterator[tuple[str, ...]]:
    yield "capability", "meaning", f"disclaimed by {profile.name}"
    for name, capability in CAPABILITIES.items():
        reason = one_line(profile.unsupported_capabilities.get(name, ""))
        yield name, capability.meaning, reason


def _checks(level: str, device_type: str) -> Iterator[tuple[str, ...]]:
    yield "check", "level", "operators", "claim"
    checks = {check.name: check for check in open_level(level, device_type).values()}
    levels = {name: check.family.level for name, check in checks.items()}
    for name in sorted(checks, key=lambda name: (LEVELS.index(levels[name]), name)):
        ops = list(dict.fromkeys(case.op for case in checks[name].cases()))
        named = short_list(ops, len(ops) if len(ops) <= _MOST_OPERATORS_NAMED else 3)
        yield name, levels[name], named, checks[name].claim


def _custom_checks(profile: Profile) -> Iterator[tuple[str, ...]]:
    yield "custom check", "module", "operator", "claim"
    checks = custom_catalogue(profile, profile.folder).items()
    yield from sorted({(c.name, c.declared_in, case.op, c.claim) for case, c in checks})


def _show(rows: Iterable[tuple[str, ...]]) -> None:
    header, *body = rows
    table = Table(box=None, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(title, no_wrap=position == 0, overflow="fold")
    for row in body:
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table, "")


def _say(lines: Iterable[str]) -> None:
    typer.echo("\n".join(map(one_line, lines)))


def _highest_level() -> str:
    """Return the highest level, or `core` with a note if torch's OpInfo database fails to load."""
    try:
        open_level(LEVELS[-1], "cpu")
    except ConfigError as error:
        typer.echo(one_line(f"Note: {error}"), err=True)
        return "core"
    return LEVELS[-1]


def list_things(
    what: Annotated[str | None, typer.Argument(help=", ".join(_KINDS))] = None,
    device: DeviceOption = None,
    profile: ProfileOption = None,
    level: Annotated[
        str | None, typer.Option("--level", metavar="LEVEL", help=f"One of {', '.join(LEVELS)}.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Read `coverage`, `left-out` or `kernels` from it."),
    ] = None,
) -> None:
    """Show the kit's profiles, conventions, capabilities and checks, and what they cover."""
    with usage_errors():
        if what is not None and what not in _KINDS:
            raise ConfigError(f"cannot list {what!r}; {suggestion(what, _KINDS)}")
        has_other_options = device or profile or level
        if what == "kernels":
            if has_other_options:
                raise ConfigError("`list kernels` takes no option but --report")
            _say(kernels.lines(report))
            return
        if report is not None:
            if what not in _COVERAGE or has_other_options:
                raise ConfigError(
                    "--report takes `coverage`, `left-out` or `kernels`, and no other option"
                )
            _say(_COVERAGE[what](coverage.of_report(report)))
            return
        chosen = chosen_profile(device, profile)
        level = level and parse_level(level)
        if what in _COVERAGE:
            _say(_COVERAGE[what](forecast.of_profile(chosen, level or "full")))
            return
        tables = {
            "profiles": _profiles(),
            "conventions": _conventions(),
            "capabilities": _capabilities(chosen),
        }
        for kind, rows in tables.items():
            if what in (None, kind):
                _show(rows)
        if what in (None, "checks"):
            level = level or _highest_level()
            _show(_checks(level, chosen.device_type))
            if chosen.checks:
                _show(_custom_checks(chosen))
            if what is None:
                _say(coverage.summary_lines(forecast.of_profile(chosen, level)))
                _say(["`conformance list coverage` and `conformance list left-out` have the rest."])
